"""A lasting record of each token that an admin issues to another user."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "admin_issued_tokens",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("issued_by", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_used_at", sa.DateTime(timezone=True)),
        sa.Column("revoked_at", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("id", name="pk_admin_issued_tokens"),
        sa.ForeignKeyConstraint(
            ["user_id"], ["users.id"], name="fk_admin_issued_tokens_user_id", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_admin_issued_tokens_user_id", "admin_issued_tokens", ["user_id"])
