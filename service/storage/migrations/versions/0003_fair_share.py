"""What the queue needs to share devices fairly, and to tell a job's crashes from the server's."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("crashes", sa.Integer, nullable=False, server_default="0"))
    op.create_index("ix_jobs_owner_id_state", "jobs", ["owner_id", "state"])
    op.create_table(
        "device_time",
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("user_id", name="pk_device_time"),
    )
