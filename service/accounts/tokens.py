"""Bearer tokens. They are random and long, so a plain hash is enough to store them by."""

import hashlib
import secrets
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from service.accounts.tables import Token, User
from service.storage import new_id, write_secret

_ADMIN = "admin"


def find_user(session: Session, token: str) -> User | None:
    return session.scalar(select(User).join(Token).where(Token.sha256 == _digest(token)))


def ensure_admin(session: Session, token_file: Path) -> None:
    """Create the admin at the first start. If the file has lost its token, replace the token."""
    if token_file.exists() and find_user(session, token_file.read_text().strip()):
        return
    admin = session.scalar(select(User).where(User.name == _ADMIN))
    if admin is None:
        session.add(admin := User(id=new_id(), name=_ADMIN, is_admin=True))
    session.execute(delete(Token).where(Token.user_id == admin.id))
    token = f"julei_{secrets.token_urlsafe(32)}"
    session.add(Token(sha256=_digest(token), user_id=admin.id))
    write_secret(token_file, f"{token}\n".encode())


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
