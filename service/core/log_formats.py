"""The log's two formats. In both, no text that a user sent can pass for a line, and no token is shown."""

import json
import logging
import re
from datetime import UTC, datetime

# What `extra=` may add to a JSON line.
_FIELDS = ("job", "user", "state")
# A token that gets into a message, as when it is pasted in place of a name.
_TOKEN = re.compile(r"julei_[\w-]{43}", re.ASCII)


class TextFormatter(logging.Formatter):
    """Only an entry starts at the margin: the lines of its traceback are indented."""

    def format(self, record: logging.LogRecord) -> str:
        entry = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname:<7} {record.getMessage()}"
        traceback = self.formatException(record.exc_info).split("\n") if record.exc_info else []
        return _without_tokens("\n  | ".join(map(_printable, [entry, *traceback])))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: getattr(record, name) for name in _FIELDS if hasattr(record, name)},
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return _without_tokens(json.dumps(entry))


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _without_tokens(line: str) -> str:
    return _TOKEN.sub("julei_[hidden]", line)
