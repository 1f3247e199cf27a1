"""Where compiled kernels are kept.

Numba misses edits to what a kernel imports, and would run old code after an upgrade. So a module's folder is
named by a hash of it and its imports. CuPy needs no such help: it hashes each source, headers pasted in.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from gpu_kernels.common import Array

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
# Matching text is far faster than parsing it, and this runs whenever a worker starts.
_IMPORT = re.compile(r"^ *from gpu_kernels([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def compile_cache_dir(compiler: str) -> Path:
    """A folder that an edit to any source replaces, for records of what has been compiled."""
    return cache_dir(f"{compiler}-{_hash_of_package()}")


def cached_njit(function: Function, **options: Any) -> Function:
    """Compile with Numba on first use. The function releases the GIL, and its code is kept on disk."""
    import numba

    folder = cache_dir(f"numba/{_hash_with_imports(Path(function.__code__.co_filename))}")
    # Numba reads this setting once, here; other users of Numba in the process keep their own.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))
    finally:
        numba.config.CACHE_DIR = usual


def read_only(array: Array) -> Array:
    """A view for a kernel, which Numba would otherwise compile once more for a memory-mapped file."""
    view = np.asarray(array).view()
    view.setflags(write=False)
    return view


def cache_dir(name: str) -> Path:
    """Create and return a folder in Julei's cache."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "julei" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def _hash_of_package() -> str:
    return _hash_of(path for path in _PACKAGE.rglob("*") if path.suffix in (".py", ".cu", ".cuh"))


@cache
def _hash_with_imports(source: Path) -> str:
    """Of one module and all that it imports from this package, directly or not."""
    found, unread = {source}, [source]
    while unread:
        new = _imported_by(unread.pop()) - found
        found |= new
        unread += new
    return _hash_of(found)


@cache
def _imported_by(source: Path) -> set[Path]:
    imported = set()
    for module, names in _IMPORT.findall(source.read_text("utf-8")):
        stem = _PACKAGE.joinpath(*module.split("."))
        for name in re.findall(r"(\w+)(?: as \w+)?", names.partition("#")[0]):
            # A name is a submodule, or else something that the module defines.
            imported.add(_source_of(stem / name) or _source_of(stem) or source)
    return imported


def _source_of(stem: Path) -> Path | None:
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


def _hash_of(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
