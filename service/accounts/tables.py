from datetime import datetime
from typing import Self

from sqlalchemy import BigInteger, ForeignKey, UniqueConstraint, false, select
from sqlalchemy.orm import Mapped, Session, mapped_column, relationship

from service.core.problems import ServiceError, quoted
from service.storage.database import Base, UtcTime, now
from service.storage.records import Owned


class User(Base):
    __tablename__ = "users"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    is_admin: Mapped[bool]
    created_at: Mapped[datetime] = mapped_column(UtcTime, default=now)
    disabled: Mapped[bool] = mapped_column(default=False, server_default=false())
    # In place of the settings `user_disk` and `user_jobs`.
    max_disk_bytes: Mapped[int | None] = mapped_column(BigInteger)
    max_jobs: Mapped[int | None]
    stored_bytes: Mapped[int] = mapped_column(BigInteger, server_default="0")  # See `jobs/disk_usage.py`.

    @classmethod
    def named(cls, session: Session, name: str) -> Self | None:
        return session.scalar(select(cls).where(cls.name == name)) if name.isprintable() else None

    @classmethod
    def require(cls, session: Session, name: str) -> Self:
        if user := cls.named(session, name):
            return user
        detail = f"There is no user {quoted(name)}. An admin can list the users with `julei users list`."
        raise ServiceError(404, "user_not_found", detail)


class Token(Base):
    __tablename__ = "tokens"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"))
    created_at: Mapped[datetime] = mapped_column(UtcTime, default=now)
    id: Mapped[str] = mapped_column(server_default="")
    name: Mapped[str] = mapped_column(server_default="")
    last_used_at: Mapped[datetime | None] = mapped_column(UtcTime)


class AdminIssuedToken(Base):
    """What a user is told of a token that an admin issued to them. It outlives the token and the admin."""

    __tablename__ = "admin_issued_tokens"

    id: Mapped[str] = mapped_column(primary_key=True)  # the token's
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    name: Mapped[str]
    issued_by: Mapped[str]  # the admin's name
    created_at: Mapped[datetime] = mapped_column(UtcTime)
    last_used_at: Mapped[datetime | None] = mapped_column(UtcTime)
    revoked_at: Mapped[datetime | None] = mapped_column(UtcTime)


class BrowserSession(Base):
    """It acts as the token that opened it, and is deleted with that token."""

    __tablename__ = "browser_sessions"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    token_sha256: Mapped[str] = mapped_column(ForeignKey("tokens.sha256", ondelete="CASCADE"), index=True)
    expires_at: Mapped[datetime] = mapped_column(UtcTime)


class GrantRecord(Owned):
    """A folder on the server from which its owner may import files."""

    __tablename__ = "grants"
    __table_args__ = (UniqueConstraint("owner_id", "path"),)
    noun = "grant"

    path: Mapped[str]  # with its links resolved when it was granted
    owner: Mapped[User] = relationship(lazy="joined")

    @classmethod
    def paths_of(cls, session: Session, owner_id: str) -> list[str]:
        return list(session.scalars(select(cls.path).where(cls.owner_id == owner_id)))
