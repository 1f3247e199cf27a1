"""Column types that hold the same values in SQLite and in PostgreSQL."""

import json
import re
from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import DateTime, Dialect, MetaData, String, TypeDecorator
from sqlalchemy.orm import DeclarativeBase

_ESCAPE = "\ufdd0"  # Unicode sets it aside for a program's own use.
_AWKWARD_IN_JSON = re.compile(r"\\\\|\\u(0000|fdd0|d[89a-f]..)")
_ESCAPED_IN_JSON = re.compile(r"\\\\|\\ufdd0(....)")
_STRING_OR_NONFINITE = re.compile(r'"(?:[^"\\]|\\.)*"|Infinity|NaN')


def now() -> datetime:
    return datetime.now(UTC)


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets the time zone, and PostgreSQL answers in its own."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class AnyText(TypeDecorator[str]):
    """PostgreSQL's text cannot hold NUL, so there it is escaped."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or dialect.name == "sqlite":
            return value
        return value.replace(_ESCAPE, f"{_ESCAPE}1").replace("\0", f"{_ESCAPE}0")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or dialect.name == "sqlite":
            return value
        return value.replace(f"{_ESCAPE}0", "\0").replace(f"{_ESCAPE}1", _ESCAPE)


def strict_json(value: object) -> str:
    """PostgreSQL refuses Python's `NaN` and `Infinity`. A huge number reads back as infinite."""
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:
        spellings = {"Infinity": "1e999", "NaN": "null"}
        return _STRING_OR_NONFINITE.sub(lambda found: spellings.get(found[0], found[0]), json.dumps(value))


def postgres_json(value: object) -> str:
    """PostgreSQL cannot look into a document that holds NUL or a lone surrogate, so those are escaped."""
    return _AWKWARD_IN_JSON.sub(
        lambda found: rf"\ufdd0{found[1]}" if found[1] else found[0], strict_json(value)
    )


def from_postgres_json(stored: str | bytes) -> Any:
    text = stored if isinstance(stored, str) else stored.decode()
    return json.loads(_ESCAPED_IN_JSON.sub(lambda found: rf"\u{found[1]}" if found[1] else found[0], text))


class Base(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {str: AnyText}
    # SQLite migrations can only alter a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
