"""Schemathesis draws valid and invalid requests for every route, and none may get a 5xx.

For a longer search with fresh draws, set JULEI_TEST_FUZZ to the number of requests per route.
"""

import json
import os

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies
from hypothesis.configuration import set_hypothesis_home_dir

from service.api.examples import UPLOAD_BODY
from tests.service.accounts.people import new_user
from tests.service.server import Server

pytestmark = pytest.mark.slow

LONG_SEARCH = int(os.environ.get("JULEI_TEST_FUZZ", 0))
# Whatever is drawn stays small. Removing its user stops a job that would not end.
LIMITS = {"JULEI_MEMORY_BUDGET": "1GB", "JULEI_MAX_CELLS": "100000"}
TABLE = UPLOAD_BODY["content"]["application/json"]["examples"]["table"]["value"]


def with_real_ids(case, ids):
    """Drawn ids name nothing, and would stop every request at its first lookup."""
    for values in (case.path_parameters, case.query, case.body):
        for name in values.keys() & ids.keys() if isinstance(values, dict) else ():
            if isinstance(values[name], str):
                values[name] = ids[name]
    if isinstance(case.body, dict) and "algorithm" in case.body:
        case.body.setdefault("dataset", ids["dataset"])


def search(operation, user, ids):
    """The requests that got a 5xx."""
    found = []

    @hypothesis.settings(
        max_examples=LONG_SEARCH or 6,
        derandomize=not LONG_SEARCH,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        deadline=None,
        database=None,
    )
    @hypothesis.given(
        strategies.one_of([operation.as_strategy(mode) for mode in schemathesis.GenerationMode]),
        strategies.integers(0, 4),
    )
    def send(case, turn):
        if turn < 4:
            with_real_ids(case, ids)
        reply = case.call(headers={"Authorization": f"Bearer {user.token}"}, allow_redirects=False)
        if reply.status_code >= 500:
            found.append((operation.label, reply.request.url, reply.request.body, reply.text))

    send()
    return found


def test_no_request_gets_a_5xx(tmp_path, monkeypatch):
    set_hypothesis_home_dir(tmp_path / "hypothesis")
    monkeypatch.setenv("no_proxy", "*")
    found = []
    with Server(tmp_path, "--device", "cpu", env=LIMITS) as server:
        schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
        admin = new_user(server, is_admin=True)
        for result in schema.get_all_operations():
            operation, user = result.ok(), new_user(server)
            dataset = user.http.post("/v1/datasets", json=TABLE).json()["id"]
            job = user.run({"id": dataset}, "hierarchical", cut={"k": 2})["id"]
            ids = dict.fromkeys(("dataset", "dataset_id", "against"), dataset) | {"user": user.name}
            ids |= dict.fromkeys(("job", "job_id", "centers_of", "column_job"), job)
            is_for_admins = "For admins." in operation.definition.raw.get("description", "")
            found += search(operation, admin if is_for_admins else user, ids)
            assert server.http.delete(f"/v1/users/{user.name}").status_code in (204, 404)
    assert not found, json.dumps(found, indent=1, default=repr)
    assert "Traceback" not in server.log, server.log
