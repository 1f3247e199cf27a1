"""A helper imports the module of what it runs, so this is kept apart from `delivery.py` and FastAPI."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO


def fill(path: Path, write: Callable[[BinaryIO], None]) -> None:
    with path.open("r+b") as file:  # Never creates: the request may have ended, and deleted the file.
        write(file)
