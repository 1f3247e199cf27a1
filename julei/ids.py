"""Ids and names, as users pass them."""

import re
from pathlib import Path
from urllib.parse import quote


def is_dataset_id(text: str) -> bool:
    """Whether `text` is a dataset id rather than a file's path."""
    return bool(re.fullmatch("[0-9a-f]{20}", text)) and not Path(text).exists()


def segment(text: str) -> str:
    """Percent-encode text as one URL path segment, including its slashes and dots."""
    if not text:
        raise ValueError("An id or a name cannot be empty.")
    return quote(text, safe="").replace(".", "%2E")
