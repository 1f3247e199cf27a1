"""Users, tokens, grants, datasets and jobs."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "users",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("is_admin", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("name", name="uq_users_name"),
    )
    op.create_table(
        "tokens",
        sa.Column("sha256", sa.String, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name="pk_tokens"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_tokens_user_id"),
    )
    _create_owned_table(
        "grants",
        sa.Column("path", sa.String, nullable=False),
        sa.UniqueConstraint("owner_id", "path", name="uq_grants_owner_id_path"),
    )
    _create_owned_table(
        "datasets",
        sa.Column("name", sa.String, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("n_rows", sa.BigInteger, nullable=False),
        sa.Column("dtype", sa.String, nullable=False),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        sa.Column("has_header", sa.Boolean, nullable=False),
        sa.Column("columns", sa.JSON, nullable=False),
        sa.Column("read", sa.JSON, nullable=False),
        sa.Column("notes", sa.JSON, nullable=False),
    )
    _create_owned_table(
        "jobs",
        sa.Column("state", sa.String, nullable=False),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.Column("estimate", sa.JSON, nullable=False),
        sa.Column("idempotency_key", sa.String),
        sa.Column("request_sha256", sa.String),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("device", sa.String),
        sa.Column("resident", sa.Boolean),
        sa.Column("timings", sa.JSON, nullable=False),
        sa.Column("notes", sa.JSON, nullable=False),
        sa.Column("error", sa.JSON),
        sa.Column("result", sa.JSON),
        sa.Column("arrays", sa.JSON, nullable=False),
        sa.Column("model", sa.JSON),
        sa.UniqueConstraint("owner_id", "idempotency_key", name="uq_jobs_owner_id_idempotency_key"),
    )
    op.create_index("ix_jobs_state", "jobs", ["state"])


def _create_owned_table(name: str, *items: SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("serial", sa.Integer, nullable=False),
        sa.Column("id", sa.String, nullable=False),
        sa.Column("owner_id", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        *items,
        sa.PrimaryKeyConstraint("serial", name=f"pk_{name}"),
        sa.UniqueConstraint("id", name=f"uq_{name}_id"),
        sa.ForeignKeyConstraint(["owner_id"], ["users.id"], name=f"fk_{name}_owner_id"),
    )
    op.create_index(f"ix_{name}_owner_id", name, ["owner_id"])
