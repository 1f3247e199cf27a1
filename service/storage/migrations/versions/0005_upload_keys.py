"""An upload may carry an idempotency key."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("idempotency_key", sa.String))
    op.add_column("datasets", sa.Column("request_sha256", sa.String))
    op.create_index(
        "ix_datasets_owner_id_idempotency_key", "datasets", ["owner_id", "idempotency_key"], unique=True
    )
