"""Every declared kernel variant compiles for every supported architecture, without spilling registers."""

import os

import pytest

from gpu_kernels.backends.cuda.kernel import PACKAGE_DIR
from gpu_kernels.backends.cuda.toolkit import find_nvrtc
from tests.nvrtc import CompileError, compile_log, expressions_by_source, usages
from tests.programs import STRICT

TARGETS = [
    pytest.param(
        major, architecture, id=f"sm_{architecture}", marks=[pytest.mark.slow] * (architecture != 90)
    )
    for major, architecture in [(13, 75), (13, 80), (13, 89), (13, 90), (13, 120), (12, 60)]
]
SOURCES = expressions_by_source()


def require_nvrtc(major):
    stop = pytest.fail if os.environ.get(STRICT) else pytest.skip
    return find_nvrtc(major) or stop(f"NVRTC {major} is not installed")


@pytest.mark.parametrize(("major", "architecture"), TARGETS)
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: str(source.path.relative_to(PACKAGE_DIR)))
def test_compiles_without_spills(source, major, architecture):
    kernels = usages(compile_log(require_nvrtc(major), source.code, SOURCES[source], architecture))
    assert len(kernels) == len(SOURCES[source])
    assert [kernel for kernel in kernels if kernel.spill_bytes] == []


def test_every_cu_file_is_declared():
    assert {source.path for source in SOURCES} == set(PACKAGE_DIR.rglob("*.cu"))


def test_a_spill_is_noticed():
    code = """
    __global__ void __launch_bounds__(1024, 2) crowded(volatile float* values) {
      float held[64];
      for (int i = 0; i < 64; i++) held[i] = values[i];
      for (int i = 0; i < 64; i++) values[i] = held[63 - i];
    }"""
    [kernel] = usages(compile_log(require_nvrtc(13), code, ["crowded"], 90))
    assert kernel.spill_bytes > 0


def test_an_error_is_reported():
    with pytest.raises(CompileError, match="missing"):
        compile_log(require_nvrtc(13), "__global__ void broken() { missing(); }", ["broken"], 90)
