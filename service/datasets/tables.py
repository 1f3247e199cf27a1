from sqlalchemy import JSON, BigInteger, Index, String
from sqlalchemy.orm import Mapped, mapped_column

from service.core.problems import Note
from service.datasets.schemas import Column, Kind
from service.datasets.stored import StoredDataset
from service.storage.directory import DataDirectory
from service.storage.idempotency import Keyed


class DatasetRecord(Keyed):
    __tablename__ = "datasets"
    __table_args__ = (Index(None, "owner_id", "idempotency_key", unique=True),)
    noun = "dataset"

    name: Mapped[str]
    kind: Mapped[Kind] = mapped_column(String)
    n_rows: Mapped[int] = mapped_column(BigInteger)
    n_columns: Mapped[int] = mapped_column(BigInteger, server_default="0")
    dtype: Mapped[str]
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    has_header: Mapped[bool]
    columns: Mapped[list[Column]] = mapped_column(JSON)
    read: Mapped[dict[str, str | int | None]] = mapped_column(JSON)
    notes: Mapped[list[Note]] = mapped_column(JSON)

    def stored(self, directory: DataDirectory) -> StoredDataset:
        folder = directory.datasets / self.id
        return StoredDataset(
            self.id, folder, self.n_rows, self.dtype, self.has_header, self.columns, self.kind
        )
