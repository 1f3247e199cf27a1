"""A pytest plugin that fails a full run of tests/numerics if a declared CUDA kernel was never launched.

It is a plugin, named in pyproject.toml, because pytest-xdist's controller loads no nested conftest.py.
"""

from functools import cache
from pathlib import Path

import pytest

NUMERICS = Path(__file__).parent / "numerics"
_TENSOR_ROUTE_FILES = ("tensor.cu", "tensor_sums.cu", "tensor_extents.cu", "fp16.cu", "worklist.cu")


@cache
def beyond(hardware):
    """The variants that a real card cannot run, and that therefore count as launched."""
    from gpu_kernels.backends.cuda.kernel import declared_variants
    from gpu_kernels.backends.cuda.kmeans.tensor import WIDE

    def is_beyond(variant):
        if not hardware.has_tensor_cores:
            return variant.source.path.name in _TENSOR_ROUTE_FILES
        is_wide = variant.template_arguments == tuple(map(str, WIDE))
        return is_wide and hardware.shared_memory_limit < WIDE.shared_bytes

    return set(filter(is_beyond, declared_variants()))


class KernelCoverage:
    def __init__(self):
        self.launched = set()  # The `make_cuda` fixture adds to this.
        self.is_full_run = False
        self.left_tests_out = False
        self.lacks_emulator = False
        self.missed = []

    def pytest_deselected(self, items):
        needed = (item for item in items if item.path.parent == NUMERICS)
        marks = ({mark.name for mark in item.iter_markers()} for item in needed)
        self.left_tests_out |= any(not names & {"large", "slow"} for names in marks)

    def pytest_runtest_logreport(self, report):
        self.lacks_emulator |= report.skipped and "g++ is not installed" in str(report.longrepr)

    def pytest_collection_finish(self, session):
        has_every_file = {item.path for item in session.items} >= set(NUMERICS.glob("test_*.py"))
        picks_tests = any("::" in argument for argument in session.config.args)
        self.is_full_run = has_every_file and not picks_tests and not self.left_tests_out

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        is_full_run, launched = getattr(node, "workeroutput", {}).get("kernel_coverage", (False, []))
        self.is_full_run |= is_full_run
        self.launched.update(launched)

    def pytest_sessionfinish(self, session):
        config = session.config
        self.is_full_run &= not self.lacks_emulator
        if hasattr(config, "workeroutput"):
            config.workeroutput["kernel_coverage"] = (self.is_full_run, sorted(self.launched))
        elif self.is_full_run and session.exitstatus == pytest.ExitCode.OK and not config.option.collectonly:
            from gpu_kernels.backends.cuda.kernel import declared_variants

            self.missed = [name for name in map(repr, declared_variants()) if name not in self.launched]
            if self.missed:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.missed:
            terminalreporter.section("FAILED: no test launched these CUDA kernels", red=True)
            terminalreporter.line("\n".join(self.missed))


def pytest_configure(config):
    config.pluginmanager.register(KernelCoverage(), "kernel-coverage")
