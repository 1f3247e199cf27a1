"""Where compiled kernels are kept.

Numba and CuPy both miss edits to what a kernel imports or includes, and would run old code after an
upgrade. So the folder's name is a hash of all the backend's sources.
"""

import hashlib
import os
from pathlib import Path


def compile_cache_dir(sources: Path) -> Path:
    """Create and return the cache folder for the kernels under `sources`."""
    digest = hashlib.sha256()
    for path in sorted(sources.rglob("*")):
        if path.suffix in (".py", ".cu", ".cuh"):
            digest.update(path.read_bytes())
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = user_cache / "julei" / f"{sources.name}-{digest.hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
