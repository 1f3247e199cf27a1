"""What brief lists and quotas read in place of whole records. Start-up fills it in for jobs and users."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.drop_table("result_sizes")
    op.add_column("users", _count("stored_bytes"))
    _add_before("datasets", ["columns"], _count("n_columns"))
    op.execute('UPDATE datasets SET n_columns = json_array_length("columns")')
    _add_before(
        "jobs",
        ["result", "spec", "model"],
        sa.Column("dataset_id", sa.String),
        sa.Column("brief_spec", sa.JSON),
        sa.Column("brief_result", sa.JSON),
        _count("size_bytes"),
        _count("linked_bytes"),
    )
    columns = ["dataset_id", "owner_id", "linked_bytes"]
    op.create_index("ix_jobs_dataset_id_owner_id_linked_bytes", "jobs", columns)


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default="0")


def _add_before(table: str, large: list[str], *columns: sa.Column) -> None:  # type: ignore[type-arg]
    """SQLite reads through a row to reach a column, so there the large ones must come last."""
    for column in columns:
        op.add_column(table, column)
    if (connection := op.get_bind()).dialect.name == "sqlite":
        names = [column["name"] for column in sa.inspect(connection).get_columns(table)]
        order = (*(name for name in names if name not in large), *large)
        with op.batch_alter_table(table, recreate="always", partial_reordering=[order]):
            pass
