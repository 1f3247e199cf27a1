"""Files from plotly's wheel. The package itself is never imported."""

import gzip
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path


def package_data(name: str) -> bytes:
    return Path(str(distribution("plotly").locate_file(f"plotly/package_data/{name}"))).read_bytes()


def script() -> bytes:
    """plotly.js without its inline stylesheet for maps, which the page's policy would refuse."""
    return re.sub(rb"(?<=textContent=`)\.maplibregl-map[^`]*", b"", package_data("plotly.min.js"))


@cache
def compressed_script() -> bytes:
    return gzip.compress(script(), compresslevel=6)
