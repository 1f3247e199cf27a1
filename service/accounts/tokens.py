"""Bearer tokens. They are random and long, so a plain hash is enough to store them by."""

import hashlib
import secrets
from pathlib import Path

from sqlalchemy import delete
from sqlalchemy.orm import Session

from service.accounts.tables import Token, User
from service.storage.directory import new_id, write_secret

# This user always exists, is an admin, and has a token in the data directory: nobody can be locked out.
ADMIN = "admin"
ADMIN_TOKEN_ID = "admin-token"


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(session: Session, user: User, name: str, token_id: str | None = None) -> tuple[Token, str]:
    """The record, and the token itself, which is kept nowhere."""
    secret = f"julei_{secrets.token_urlsafe(32)}"
    session.add(record := Token(sha256=digest(secret), user_id=user.id, id=token_id or new_id(), name=name))
    session.flush()
    return record, secret


def ensure_admin(session: Session, token_file: Path) -> None:
    """Create the admin at the first start. If the file's token is lost or revoked, replace it."""
    written = token_file.read_text(errors="replace").strip() if token_file.exists() else ""
    if session.get(Token, digest(written)):
        return
    if (admin := User.named(session, ADMIN)) is None:
        session.add(admin := User(id=new_id(), name=ADMIN, is_admin=True))
    session.execute(delete(Token).where(Token.id == ADMIN_TOKEN_ID))
    _, secret = issue(session, admin, token_file.name, ADMIN_TOKEN_ID)
    write_secret(token_file, f"{secret}\n".encode())
