"""Taking turns between jobs and the later stages of the self-test."""

import threading

import pytest

from gpu_kernels import open_cpu
from gpu_kernels.selftest import STAGES
from service.workers.worker import precompile, warmup
from tests.service.server import PATIENCE, eventually


@pytest.fixture(autouse=True)
def _no_quiet_time(monkeypatch):
    monkeypatch.setattr(warmup, "_IDLE_SECONDS", 0)


@pytest.mark.parametrize(
    ("is_exclusive", "expected"), [(True, ["a", "job", "b"]), (False, ["job", "a", "b"])]
)
def test_a_job_waits_for_one_stage_at_most(is_exclusive, expected):
    runner, events, began = warmup.Warmup(is_exclusive=is_exclusive), [], threading.Event()

    def run_stage(stage):
        began.set()
        if stage == "a":
            eventually(lambda: runner._has_job if is_exclusive else events)
        events.append(stage)

    runner.start("ab", run_stage)
    assert began.wait(PATIENCE)
    with runner.paused():
        events.append("job")
        eventually(lambda: not runner._has_stage)
        assert "b" not in events
    runner.outcome.result(PATIENCE)
    assert events == expected


def test_the_stages_that_a_job_needs_come_first(monkeypatch):
    monkeypatch.setattr(warmup, "_IDLE_SECONDS", PATIENCE)
    runner, events = warmup.Warmup(is_exclusive=True), []
    runner.start("abcd", events.append)
    for needed in ("bd", "b", "abcd"):
        with runner.paused(needed):
            events.append("job")
    assert events == ["b", "d", "job", "job", "a", "c", "job"]


def test_compiling_resumes_where_it_was_cut_short_and_a_full_cache_starts_no_process(tmp_path, monkeypatch):
    compiled, started = [], []

    def compile_stages(backend, stages):
        if compiled and not started:
            raise KeyboardInterrupt
        compiled.extend(stages)

    open_cpu(1)  # Importing the kernels fixes their cache, which must stay the usual one.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("gpu_kernels.selftest.self_test", compile_stages)
    monkeypatch.setattr("subprocess.Popen", lambda command, **options: started.append(command))
    with pytest.raises(KeyboardInterrupt):
        precompile._compile()
    precompile.start_precompiling(n_cores=3)
    assert len(started) == 2
    precompile._compile()
    assert sorted(compiled) == sorted(STAGES)
    precompile.start_precompiling(n_cores=3)
    assert len(started) == 2
