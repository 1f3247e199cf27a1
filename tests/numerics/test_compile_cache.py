"""Which edits make a kernel compile again. Each run is a new process on a toy copy of the package."""

import os
import shutil
import subprocess
import sys

import pytest

from gpu_kernels import common, compile_cache

MODULES = {
    "__init__.py": "",
    "numbers/__init__.py": "",
    "numbers/base.py": "BASE = 1\n",
    "offset.py": "from gpu_kernels.numbers import base\n\nOFFSET = base.BASE + 10\n",
    "unrelated.py": "OTHER = 1\n",
    "kernel.py": (
        "from gpu_kernels.compile_cache import cached_njit\n"
        "from gpu_kernels.offset import (\n    OFFSET,\n)\n\n"
        "@cached_njit\ndef answer():\n    return OFFSET\n"
    ),
}
RUN_KERNEL = "from gpu_kernels.kernel import answer; print(answer(), len(answer.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "gpu_kernels"
    (folder / "numbers").mkdir(parents=True)
    for name, text in MODULES.items():
        (folder / name).write_text(text)
    for module in common, compile_cache:
        shutil.copy(module.__file__, folder)
    return folder


def run_kernel(package):
    """The kernel's answer, and whether it came from the cache."""
    environment = os.environ | {"XDG_CACHE_HOME": str(package.parent / "cache")}
    command = [sys.executable, "-B", "-c", RUN_KERNEL]
    answer, n_hits = subprocess.check_output(command, cwd=package.parent, env=environment).split()
    return int(answer), int(n_hits) > 0


def test_only_an_edit_to_what_a_kernel_imports_compiles_it_again(package):
    assert run_kernel(package) == (11, False)
    (package / "unrelated.py").write_text("OTHER = 2\n")
    assert run_kernel(package) == (11, True)
    (package / "numbers/base.py").write_text("BASE = 2\n")
    assert run_kernel(package) == (12, False)


def test_the_package_imports_itself_only_in_the_form_that_the_cache_follows():
    for path in compile_cache._PACKAGE.rglob("*.py"):
        lines = [line.strip() for line in path.read_text("utf-8").splitlines()]
        assert not [line for line in lines if line.startswith(("import gpu_kernels", "from ."))], path
