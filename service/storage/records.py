"""Records that belong to a user, and who may reach them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, ClassVar, Self

from sqlalchemy import ColumnElement, Connection, ForeignKey, delete, event, select
from sqlalchemy.orm import Mapped, QueryableAttribute, Session, defer, mapped_column

from service.core.problems import ServiceError, quoted
from service.storage.database import Base, UtcTime, note_use, now


class Share(Base):
    """Lets one more user read a dataset or a job. Ids are random and never reused, so one column serves."""

    __tablename__ = "shares"

    record_id: Mapped[str] = mapped_column(primary_key=True)
    reader_id: Mapped[str] = mapped_column(
        ForeignKey("users.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    shared_by: Mapped[str] = mapped_column(ForeignKey("users.name", ondelete="CASCADE"))
    created_at: Mapped[datetime] = mapped_column(UtcTime, default=now)


class Owned(Base):
    """A record that belongs to one user. To anyone else it does not exist, unless it is shared with them."""

    __abstract__ = True
    __allow_unmapped__ = True
    noun: ClassVar[str]

    serial: Mapped[int] = mapped_column(primary_key=True)  # orders lists and the queue
    id: Mapped[str] = mapped_column(unique=True)
    owner_id: Mapped[str] = mapped_column(ForeignKey("users.id"), index=True)
    created_at: Mapped[datetime] = mapped_column(UtcTime, default=now)
    shared_by: str | None = None  # Not stored: the owner's name, on a record that was reached by a share.

    @classmethod
    def with_id(cls, session: Session, record_id: str) -> Self | None:
        """Whoever owns it. A NUL or a lone surrogate is in no id, and would fail the query."""
        return session.scalar(select(cls).where(cls.id == record_id)) if record_id.isprintable() else None

    @classmethod
    def find_readable(cls, session: Session, reader_id: str, record_id: str) -> Self | None:
        record = cls.with_id(session, record_id)
        if record is None or record.owner_id == reader_id:
            return record
        share = session.get(Share, (record_id, reader_id))
        return record._reached_by(share) if share else None

    @classmethod
    def require(cls, session: Session, owner_id: str, record_id: str) -> Self:
        record = cls.require_readable(session, owner_id, record_id)
        if record.owner_id != owner_id:
            detail = f"This {cls.noun} is shared with you read-only. Only {record.shared_by} may do this."
            raise ServiceError(403, "read_only", detail)
        return record

    @classmethod
    def require_readable(cls, session: Session, reader_id: str, record_id: str) -> Self:
        if record := cls.find_readable(session, reader_id, record_id):
            note_use(session, record.id)
            return record
        raise cls.not_found(record_id)

    @classmethod
    def not_found(cls, record_id: str) -> ServiceError:
        detail = (
            f"You have no {cls.noun} {quoted(record_id)}, and none such is shared with you. "
            f"GET /v1/{cls.noun}s lists yours."
        )
        return ServiceError(404, f"{cls.noun}_not_found", detail)

    @classmethod
    def newest(
        cls,
        session: Session,
        user_id: str,
        before: int | None,
        limit: int,
        *conditions: ColumnElement[bool],
        shared: bool = False,
        unread: Sequence[QueryableAttribute[Any]] = (),
    ) -> list[Self]:
        """The user's own records, or those shared with them. The `unread` columns are not loaded."""
        query = select(cls).where(*conditions).order_by(cls.serial.desc()).limit(limit)
        query = query.options(*(defer(column, raiseload=True) for column in unread))
        if before is not None:
            query = query.where(cls.serial < before)
        if not shared:
            return list(session.scalars(query.where(cls.owner_id == user_id)))
        with_shares = query.add_columns(Share).where(Share.record_id == cls.id, Share.reader_id == user_id)
        return [record._reached_by(share) for record, share in session.execute(with_shares)]

    @classmethod
    def delete(cls, session: Session, owner_id: str, record_id: str) -> None:
        session.delete(cls.require(session, owner_id, record_id))

    def _reached_by(self, share: Share) -> Self:
        self.shared_by = share.shared_by
        return self


@event.listens_for(Owned, "after_delete", propagate=True)
def _delete_shares(_mapper: object, connection: Connection, record: Owned) -> None:
    connection.execute(delete(Share).where(Share.record_id == record.id))
