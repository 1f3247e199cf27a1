"""`Idempotency-Key`: a retried request gets the record that its first try made."""

from typing import Self

from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session

from service.core.problems import ServiceError
from service.storage.records import Owned


class Keyed(Owned):
    __abstract__ = True

    idempotency_key: Mapped[str | None]
    request_sha256: Mapped[str | None]

    @classmethod
    def with_key(cls, session: Session, owner_id: str, key: str) -> Self | None:
        return session.scalar(select(cls).where(cls.owner_id == owner_id, cls.idempotency_key == key))

    @classmethod
    def earlier(
        cls, session: Session, owner_id: str, key: str | None, request_sha256: str | None
    ) -> Self | None:
        """The record that this request already made, if it is a retry."""
        record = cls.with_key(session, owner_id, key) if key else None
        if record:
            record.require_request(request_sha256)
        return record

    def require_request(self, request_sha256: str | None) -> None:
        if self.request_sha256 != request_sha256:
            detail = f"This Idempotency-Key made {self.noun} {self.id}, from a different request."
            raise ServiceError(422, "idempotency_key_reused", f"{detail} Use a new key.")

    @classmethod
    def add_once(cls, session: Session, record: Self) -> Self:
        if earlier := cls.earlier(session, record.owner_id, record.idempotency_key, record.request_sha256):
            return earlier
        session.add(record)
        return record
