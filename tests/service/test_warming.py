"""Taking turns between jobs and the later stages of the self-test."""

import threading

import pytest

from service.workers import warming
from tests.service.server import PATIENCE, eventually


@pytest.fixture(autouse=True)
def _no_quiet_time(monkeypatch):
    monkeypatch.setattr(warming, "_QUIET_SECONDS", 0)


@pytest.mark.parametrize(
    ("is_exclusive", "expected"), [(True, ["a", "job", "b"]), (False, ["job", "a", "b"])]
)
def test_a_job_waits_for_one_stage_at_most(is_exclusive, expected):
    turns, events, began = warming.Warming(is_exclusive=is_exclusive), [], threading.Event()

    def run_stage(stage):
        began.set()
        if stage == "a":
            eventually(lambda: turns._has_job if is_exclusive else events)
        events.append(stage)

    turns.start("ab", run_stage)
    assert began.wait(PATIENCE)
    with turns.paused():
        events.append("job")
        eventually(lambda: not turns._has_stage)
        assert "b" not in events
    turns.outcome.result(PATIENCE)
    assert events == expected


def test_the_stages_that_a_job_needs_come_first(monkeypatch):
    monkeypatch.setattr(warming, "_QUIET_SECONDS", PATIENCE)
    turns, events = warming.Warming(is_exclusive=True), []
    turns.start("abcd", events.append)
    for needed in ("bd", "b", "abcd"):
        with turns.paused(needed):
            events.append("job")
    assert events == ["b", "d", "job", "job", "a", "c", "job"]
