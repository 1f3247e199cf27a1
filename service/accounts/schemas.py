import re
import unicodedata
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from service.core.validation import RequestModel

_USER_NAME = re.compile(r"\w[\w.@-]*")


def _plain_name(name: str) -> str:
    """Names go into paths, logs and terminals, and no two may look alike by their encoding alone."""
    if not _USER_NAME.fullmatch(name) or not unicodedata.is_normalized("NFKC", name):
        raise ValueError("must start with a letter or a digit, and hold only those and . _ - @")
    return name


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must be one line of printable text")
    return text


class UserChange(RequestModel):
    """Fields that are left out stay as they are."""

    is_admin: bool = False
    disabled: bool = Field(
        default=False, description="The user's tokens and sessions are refused. Their data stays."
    )
    max_disk_bytes: int | None = Field(
        default=None, gt=0, lt=2**63, description="Null means JULEI_USER_DISK."
    )
    max_jobs: int | None = Field(default=None, gt=0, lt=2**31, description="Null means JULEI_USER_JOBS.")


class UserRequest(UserChange):
    """A new user."""

    name: Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_plain_name)]


class Account(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    name: str
    is_admin: bool
    disabled: bool
    max_disk_bytes: int | None = Field(description="The user's own limit, in place of the server's.")
    max_jobs: int | None = Field(description="Likewise, of unfinished jobs.")
    created_at: datetime


class AccountInUse(Account):
    used_disk_bytes: int = Field(description="Datasets, results, and what unfinished jobs will write.")


class NewAccount(Account):
    token: str = Field(description="Shown only this once.")


class TokenRequest(RequestModel):
    name: Annotated[
        str, Field(min_length=1, max_length=100, description="What it is for."), AfterValidator(_printable)
    ]


class TokenInfo(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    name: str
    created_at: datetime
    last_used_at: datetime | None = Field(description="To the minute.")


class AdminIssuedTokenInfo(TokenInfo):
    issued_by: str = Field(description="The admin's name.")
    revoked_at: datetime | None


class TokenList(BaseModel):
    items: list[TokenInfo] = Field(description="The tokens that are valid now.")
    next: str | None = None
    issued_by_admins: list[AdminIssuedTokenInfo] = Field(
        description="Every token that an admin has issued to this user, revoked ones too."
    )


class NewToken(TokenInfo):
    token: str = Field(description="Shown only this once.")
