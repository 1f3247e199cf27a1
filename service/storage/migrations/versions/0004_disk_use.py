"""What quotas and expiry need, and the id that ties a database to its data directory."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "result_sizes",
        sa.Column("job_id", sa.String, nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("job_id", name="pk_result_sizes"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_result_sizes_job_id", ondelete="CASCADE"),
    )
    op.create_table(
        "last_uses",
        sa.Column("record_id", sa.String, nullable=False),
        sa.Column("used_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("record_id", name="pk_last_uses"),
    )
    op.create_table(
        "pairing",
        sa.Column("id", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_pairing"),
    )
