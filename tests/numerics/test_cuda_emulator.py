"""The emulator runs correct kernels correctly, and catches the bugs that it claims to."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpu_kernels.backends.cuda.kernel import Source
from tests import emulator
from tests.emulator import HOPPER, PASCAL, TURING, EmulatedGpu, KernelFault, Order
from tests.kernel_coverage import beyond

SPECIMENS = Source(emulator.__file__, "specimens.cu")
THREADS = SPECIMENS.constant("THREADS")


def reverse_runs(gpu, source):
    values = np.arange(1, 141, dtype=np.float32)
    out = gpu.empty(len(values), np.float32)
    gpu.launch(source.kernel("reverse_runs"), 1, THREADS, gpu.upload(values), len(values), out)
    expected = np.resize(np.append(values, np.zeros(52)), (3, THREADS))[:, ::-1].ravel()[: len(values)]
    return np.array_equal(gpu.download(out), expected)


def sum_and_count(gpu, source):
    values = np.arange(-50, 150, dtype=np.float32)
    total, n_positive = gpu.empty(1, np.float32), gpu.zeros(1, np.uint64)
    arguments = (gpu.upload(values), len(values), total, n_positive)
    gpu.launch(source.kernel("sum_and_count"), 1, THREADS, *arguments, shared_bytes=8)
    expected = values.sum(), (values.reshape(-1, 4).sum(axis=1) > 0).sum()
    return (gpu.download(total)[0], gpu.download(n_positive)[0]) == expected


def multiply(gpu, source):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 16, 16)).astype(np.float16)
    out = gpu.empty((16, 16), np.float32)
    gpu.launch(source.kernel("multiply"), 1, 32, gpu.upload(a), gpu.upload(b), out)
    return np.array_equal(gpu.download(out), a.astype(np.float32) @ b.T)


@pytest.mark.parametrize("order", Order)
@pytest.mark.parametrize("specimen", [reverse_runs, sum_and_count, multiply])
def test_correct_kernels_pass(make_cuda, specimen, order):
    """On a real GPU, this checks the twins' layouts against the hardware."""
    gpu = make_cuda(order).gpu
    if specimen is multiply and not gpu.hardware.has_tensor_cores:
        pytest.skip("this card has no tensor cores")
    assert specimen(gpu, SPECIMENS)


WRONG = "wrong answer"
BUGS = {
    "no barrier before reading": (reverse_runs, "__syncthreads();  // filled", "", WRONG),
    "no barrier before reuse": (reverse_runs, "__syncthreads();  // read", "", WRONG),
    "early exit": (reverse_runs, "run[threadIdx.x] =", "if (at >= n) return; run[threadIdx.x] =", "diverge"),
    "read past the end": (reverse_runs, "at < n ? values", "at <= n ? values", "out-of-bounds access"),
    "read before the start": (reverse_runs, "values[at] : 0", "values[at - 1] : 0", "out-of-bounds access"),
    "write past the end": (reverse_runs, "if (at < n) out", "if (at <= n) out", "out-of-bounds write"),
    "unwritten output": (reverse_runs, "if (at < n) out", "if (at < n && at != 139) out", WRONG),
    "shared index": (reverse_runs, "THREADS - 1 - threadIdx.x", "THREADS - threadIdx.x", "bad index"),
    "unset shared": (reverse_runs, "run[threadIdx.x] = at", "if (at) run[threadIdx.x] = at", WRONG),
    "overflow": (reverse_runs, "first + threadIdx.x", "first * (1 << 26) + threadIdx.x", "integer overflow"),
    "misaligned pack": (sum_and_count, "(values + at)", "(values + at + 1)", "misaligned"),
    "short dynamic shared": (
        sum_and_count,
        "per_warp[threadIdx.x / WARP]",
        "per_warp[threadIdx.x]",
        "bounds",
    ),
    "absent lane": (sum_and_count, "__ballot_sync(", "sum <= 0 ? 0 : __ballot_sync(", "never arrived"),
    "copy not awaited": (multiply, "cp_async_wait<0>();", "cp_async_wait<1>();", WRONG),
    "no warp barrier": (multiply, "__syncwarp();", "", WRONG),
    "wrong fragment": (
        multiply,
        "right[part], right[part + 2]",
        "right[2 * part], right[2 * part + 1]",
        WRONG,
    ),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(tmp_path, bug):
    specimen, right, wrong, symptom = BUGS[bug]
    text = SPECIMENS.path.read_text()
    assert text.count(right) == 1
    (tmp_path / "planted.cu").write_text(text.replace(right, wrong))
    outcomes = []
    for order in Order:
        try:
            is_right = specimen(EmulatedGpu(order), Source(tmp_path / "launcher.py", "planted.cu"))
            outcomes.append("passed" if is_right else WRONG)
        except KernelFault as fault:
            outcomes.append(str(fault))
    assert any(symptom in outcome for outcome in outcomes), outcomes
    assert specimen(EmulatedGpu(), SPECIMENS), "a fault must leave the emulator usable"


def test_half_precision_rounds_as_numpy_does(make_cuda):
    finite = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    midpoints = (finite + np.append(finite[1:], 65536)) / 2
    values = np.concatenate([finite, -midpoints, midpoints * (1 + 1e-9), midpoints * (1 - 1e-9)])
    gpu = make_cuda().gpu
    halves, widened = gpu.empty(len(values), np.float16), gpu.empty(len(values), np.float32)
    gpu.launch(SPECIMENS.kernel("convert"), len(values) // 128, 128, gpu.upload(values), halves, widened)
    with np.errstate(over="ignore"):
        expected = values.astype(np.float16)
    np.testing.assert_array_equal(gpu.download(halves), expected)
    np.testing.assert_array_equal(gpu.download(widened), expected)


def test_launches_are_checked():
    gpu, kernel = EmulatedGpu(), SPECIMENS.kernel("reverse_runs")
    floats, doubles = gpu.zeros(4, np.float32), gpu.zeros(4, np.float64)
    for arguments in [
        (floats, 4),
        (doubles, 4, floats),
        (np.zeros(4, np.float32), 4, floats),
        (floats, 4.0, floats),
    ]:
        with pytest.raises(TypeError):
            gpu.launch(kernel, 1, THREADS, *arguments)
    with pytest.raises(OverflowError):
        gpu.launch(kernel, 1, THREADS, floats, np.int64(2**31), floats)
    for grid, block in [(0, THREADS), ((1, 65_536), THREADS), (1, 1025)]:
        with pytest.raises(ValueError, match="cannot run"):
            gpu.launch(kernel, grid, block, floats, 4, floats)
    with pytest.raises(KernelFault, match="shared memory"):
        gpu.launch(kernel, 1, THREADS, floats, 4, floats, shared_bytes=gpu.hardware.shared_memory_limit)
    with pytest.raises(KeyError, match="not declared"):
        kernel[np.float32]


def run_pytest(*arguments, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    environment = {**os.environ, "JULEI_TEST_CUDA": "emulator", **environment}
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, check=False)


def test_the_portable_context_switch_works():
    result = run_pytest(f"{__file__}::test_correct_kernels_pass", EMULATOR_PORTABLE_FIBERS="1")
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(("options", "fails"), [([], True), (["-n", "2"], True), (["-k", "first"], False)])
def test_a_full_run_fails_if_a_kernel_was_never_launched(tmp_path, options, fails):
    if "-n" in options:
        pytest.importorskip("xdist")
    (tmp_path / "conftest.py").write_text(
        "import pathlib, tests.kernel_coverage\n"
        "tests.kernel_coverage.NUMERICS = pathlib.Path(__file__).parent\n"
    )
    (tmp_path / "test_all.py").write_text(
        "def test_first(pytestconfig):\n"
        "    coverage = pytestconfig.pluginmanager.get_plugin('kernel-coverage')\n"
        "    coverage.launched.add('summary.cu:summarize_columns<float>')\n"
        "def test_second(): pass\n"
    )
    result = run_pytest("-p", "tests.kernel_coverage", str(tmp_path), *options)
    assert result.returncode == fails, result.stdout
    assert ("summarize_columns<double>" in result.stdout) == fails
    assert "summarize_columns<float>" not in result.stdout


def test_a_card_is_excused_only_the_kernels_that_it_cannot_run():
    assert beyond(HOPPER) == set()
    assert [variant.expression for variant in beyond(TURING)] == ["find_nearest<4, 64, 3>"]
    assert {variant.name for variant in beyond(PASCAL)} == {
        *("split_rows", "store_euclidean", "to_fp16", "find_nearest", "collect_candidates"),
        *("rank_drifts", "list_unsettled", "settle_listed"),
        *("sum_euclidean_by_cluster", "find_euclidean_extents"),
    }
