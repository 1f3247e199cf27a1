from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from service.storage.database import Base, UtcTime


class ResultSize(Base):
    """What a finished job's folder takes on the disk."""

    __tablename__ = "result_sizes"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    size_bytes: Mapped[int] = mapped_column(BigInteger)


class LastUse(Base):
    """When a dataset or a job was last read. Expiry counts from here."""

    __tablename__ = "last_uses"

    record_id: Mapped[str] = mapped_column(primary_key=True)
    used_at: Mapped[datetime] = mapped_column(UtcTime)


class StorageId(Base):
    """One row, which the data directory repeats: the two belong together."""

    __tablename__ = "pairing"

    id: Mapped[str] = mapped_column(primary_key=True)
