"""Each contender of the benchmark runs the best BLAS kernel that the processor allows."""

import os
from functools import partial

import numpy as np
import pytest

from benchmarks import blas
from benchmarks.harness import Processes, Workload, compare

AVX2 = "avx avx2 fma"
AVX512 = f"{AVX2} avx512f avx512cd avx512bw avx512dq avx512vl"


@pytest.mark.parametrize(
    ("flags", "kernel", "is_outdated"),
    [
        (AVX512, "Barcelona", True),
        (AVX512, "Zen", True),
        (AVX512, "SkylakeX", False),
        (AVX512, "Cooperlake", False),
        (AVX2, "Prescott", True),
        (AVX2, "Zen", False),
        (f"{AVX2} avx512f avx512cd", "Haswell", False),
        ("", "neoversen1", False),
    ],
)
def test_a_kernel_is_judged_by_the_processors_flags(monkeypatch, flags, kernel, is_outdated):
    monkeypatch.setattr(blas, "processor_flags", lambda: set(flags.split()))
    assert bool(blas.outdated([{"library": "openblas", "kernel": kernel}])) == is_outdated


def peer(choose_kernel):
    """Runs in the contender's process, which then reports one more library."""

    def set_up(rows):
        kernel = choose_kernel(os.environ.get(blas.CORETYPE))
        found = blas.threadpool_info()
        found.append(found[0] | {"filepath": "peer.libs/libopenblas.so", "architecture": kernel})
        blas.threadpool_info = lambda: found
        return lambda: os.environ.get(blas.CORETYPE)

    return set_up


def workload(name):
    kernels = {
        "new": lambda forced: forced or blas.best_kernels()[-1],
        "old": lambda forced: forced or "Barcelona",
        "fixed": lambda forced: "Barcelona",
    }
    return Workload(
        "", "", partial(np.zeros, 1), {name: peer(kernels[name])}, lambda rows, it: {"forced": it}
    )


@pytest.fixture
def run(monkeypatch):
    if not blas.best_kernels():
        pytest.skip("needs AVX")
    monkeypatch.setenv(blas.CORETYPE, "Prescott")  # What the shell sets must not reach a contender.
    processes = Processes()
    yield lambda name: compare(partial(workload, name), processes, 1, warm_together=False)[0]
    processes.stop(*list(processes))


@pytest.mark.parametrize(("name", "is_forced"), [("new", False), ("old", True)])
def test_only_a_library_that_chooses_badly_is_given_a_kernel(run, name, is_forced):
    timing, best = run(name), blas.best_kernels()
    assert timing.quality == {"forced": best[0] if is_forced else None}
    assert {each["owner"]: each["kernel"] for each in timing.blas}["peer"] == best[0 if is_forced else -1]


def test_a_kernel_that_stays_old_fails_the_run(run):
    with pytest.raises(SystemExit, match="peer Barcelona"):
        run("fixed")
