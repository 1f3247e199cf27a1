from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from service.storage.database import Base, UtcTime


class LastUse(Base):
    """When a dataset or a job was last read. Expiry counts from here."""

    __tablename__ = "last_uses"

    record_id: Mapped[str] = mapped_column(primary_key=True)
    used_at: Mapped[datetime] = mapped_column(UtcTime)


class StorageId(Base):
    """One row. The data directory holds the same id, which shows that the two belong together."""

    __tablename__ = "pairing"

    id: Mapped[str] = mapped_column(primary_key=True)
