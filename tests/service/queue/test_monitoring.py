"""The metrics and the log."""

import json
import logging
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from service.core.log_formats import JsonFormatter, TextFormatter
from tests.service.server import eventually

FORGERY = "x\n2027-01-01 00:00:00 INFO    forged\r\x1b[2J\u2028\x85\udc80"


def samples(server):
    families = text_string_to_metric_families(server.get("/metrics").text)
    return {
        (each.name, *sorted(each.labels.values())): each.value
        for family in families
        for each in family.samples
    }


def test_metrics_count_jobs_and_take_no_label_from_a_request(server, points):
    before = samples(server)
    job = server.run(points, "kmeans", k=3)
    server.job(job)
    server.http.get("/v1/made-up")
    server.http.request("PURGE", "/v1/jobs")
    after = samples(server)
    for series in (
        ("julei_jobs_ended_total", "kmeans", "succeeded"),
        ("julei_attempts_total", "success"),
        ("julei_request_seconds_count", "/v1/jobs/{job_id}", "200", "GET"),
    ):
        assert after[series] == before.get(series, 0) + 1
    assert after["julei_jobs", "running"] == 0
    assert not any(text in str(after) for text in (job["id"], "made-up", "PURGE"))


def test_the_log_follows_a_job(server, points):
    job = server.run(points, "kmeans", k=3)
    for event in ("(kmeans) was accepted", "started on", "succeeded after"):
        eventually(lambda event=event: f"Job {job['id']} {event}" in server.log)


@pytest.fixture
def hostile_record(server):
    try:
        raise ValueError(FORGERY)
    except ValueError:
        arguments = FORGERY, server.token
        record = logging.LogRecord("service", logging.ERROR, "", 0, "%s %s", arguments, sys.exc_info())
    record.job = "abc"
    return record


def test_text_cannot_forge_an_entry_or_show_a_token(server, hostile_record):
    entry, *rest = lines = TextFormatter().format(hostile_record).splitlines()
    assert (server.token in entry, "forged" in entry) == (False, True)
    assert rest
    assert all(line.startswith("  | ") for line in rest)
    assert all(line.isprintable() for line in lines)


def test_json_is_one_line_with_the_job(server, hostile_record):
    [line] = JsonFormatter().format(hostile_record).splitlines()
    entry = json.loads(line)
    assert (entry["job"], entry["level"], entry["message"]) == ("abc", "error", f"{FORGERY} julei_[hidden]")
    assert "ValueError" in entry["traceback"]
