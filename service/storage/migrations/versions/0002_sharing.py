"""Shares, browser sessions, token details and each user's own limits."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("users", sa.Column("disabled", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("users", sa.Column("max_disk_bytes", sa.BigInteger))
    op.add_column("users", sa.Column("max_jobs", sa.Integer))
    op.add_column("tokens", sa.Column("id", sa.String, nullable=False, server_default=""))
    op.add_column("tokens", sa.Column("name", sa.String, nullable=False, server_default=""))
    op.add_column("tokens", sa.Column("last_used_at", sa.DateTime(timezone=True)))
    # The only token so far is the one in the file.
    op.execute("UPDATE tokens SET id = 'admin-token', name = 'admin.token'")
    op.create_table(
        "browser_sessions",
        sa.Column("sha256", sa.String, nullable=False),
        sa.Column("token_sha256", sa.String, nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name="pk_browser_sessions"),
        sa.ForeignKeyConstraint(
            ["token_sha256"], ["tokens.sha256"], name="fk_browser_sessions_token_sha256", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_browser_sessions_token_sha256", "browser_sessions", ["token_sha256"])
    op.create_table(
        "shares",
        sa.Column("record_id", sa.String, nullable=False),
        sa.Column("reader_id", sa.String, nullable=False),
        sa.Column("shared_by", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("record_id", "reader_id", name="pk_shares"),
        sa.ForeignKeyConstraint(["reader_id"], ["users.id"], name="fk_shares_reader_id", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["shared_by"], ["users.name"], name="fk_shares_shared_by", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_shares_reader_id", "shares", ["reader_id"])
