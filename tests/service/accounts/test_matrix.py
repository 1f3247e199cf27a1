"""Every route, as the owner, the reader of a share, a stranger, an admin and nobody.

A route is classed by what its OpenAPI entry says, so a new one is covered without an edit. One that fits no
class fails `test_every_route_has_a_class`.
"""

import json
import re
from types import SimpleNamespace

import pytest
from fastapi.routing import iter_route_contexts

from service.analyses.sources import References
from service.server.app import create_app
from tests.service.accounts.people import client, new_user, share
from tests.service.helpers import refusal
from tests.service.openapi import example_bodies, example_url, operations_of

PUBLIC = re.compile(r"/(healthz|readyz|openapi\.json|docs(/.*)?|assets(/.*)?)?")
ON_RECORD = re.compile(r"/v1/(dataset|job)s/\{\1_id\}")
FOR_ADMINS = re.compile(r"(?:^|\. |\n)For admins\.|[Aa]dmins? only")


def class_of(method, path, operation):
    if "security" not in operation:
        return "public" if PUBLIC.fullmatch(path) and method == "get" else None
    if ON_RECORD.match(path):
        if len(re.findall(r"_id\}", path)) > 1:
            return None
        return "read" if method == "get" and "/shares" not in path else "change"
    if FOR_ADMINS.search(operation.get("description", "")):
        return "admin"
    if path.startswith("/v1/users/{user}"):
        return "account"
    return None if "{" in path else "own"


@pytest.fixture(scope="module")
def routes(server):
    """By class."""
    classes = {}
    for route in operations_of(server):
        classes.setdefault(class_of(*route), []).append(route)
    return classes


@pytest.fixture(scope="module")
def lab(server, table):
    owner, reader, stranger = (new_user(server, role) for role in ("owner", "reader", "stranger"))
    return SimpleNamespace(owner=owner, reader=reader, stranger=stranger, ids=records(owner, table, reader))


def records(user, table, reader=None):
    """Ids for the examples' placeholders."""
    dataset = user.upload(table)
    job = user.run(dataset, "hierarchical", cut={"k": 2})
    for record in (dataset, job) if reader else ():
        share(user, record, reader)
    return {"DATASET_ID": dataset["id"], "JOB_ID": job["id"]}


def call(http, route, ids, body=None, **options):
    method, path, operation = route
    text = json.dumps([example_url(path, operation), body or example_bodies(operation)[0]])
    for placeholder, value in ids.items():
        text = text.replace(placeholder, value)
    url, body = json.loads(text)
    return http.request(method, url, json=body, **options)


def assert_hidden(reply, route):
    assert reply.status_code == 404, (route[:2], reply.text)
    assert reply.json()["code"] in ("dataset_not_found", "job_not_found"), (route[:2], reply.text)


def test_every_route_has_a_class(routes):
    assert [route[:2] for route in routes.get(None, [])] == []
    assert set(routes) == {"public", "read", "change", "admin", "account", "own"}


def test_only_public_routes_are_left_out_of_the_document(routes):
    documented = {path for members in routes.values() for _, path, _ in members}
    served = {route.path_format for route in iter_route_contexts(create_app(None).routes)}
    assert documented <= served
    assert [path for path in served - documented if not PUBLIC.fullmatch(path)] == []


def test_nobody_reaches_only_the_public_routes(server, routes, lab):
    with client(server) as nobody:
        for kind, members in routes.items():
            for route in members:
                for header in ("", "Bearer wrong", f"Basic {server.token}"):
                    reply = call(nobody, route, lab.ids, headers={"Authorization": header})
                    if kind == "public":
                        assert reply.status_code == 200, route[:2]
                    else:
                        assert refusal(reply, "unauthorized", 401)
                        assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_a_record_is_read_by_its_owner_and_readers_alone(server, routes, lab):
    for route in routes["read"]:
        for outsider in (lab.stranger, server):
            assert_hidden(call(outsider.http, route, lab.ids), route)
        for insider in (lab.owner, lab.reader):
            reply = call(insider.http, route, lab.ids)
            assert reply.status_code == 200, (route[:2], reply.text)


def test_a_record_is_changed_by_its_owner_alone(server, routes, lab, table):
    for route in routes["change"]:
        ids = records(lab.owner, table, lab.reader) | {"user1": lab.reader.name}
        for outsider in (lab.stranger, server):
            assert_hidden(call(outsider.http, route, ids), route)
        assert refusal(call(lab.reader.http, route, ids), "read_only", 403)
        reply = call(lab.owner.http, route, ids)
        assert reply.is_success or "x-precondition" in route[2], (route[:2], reply.text)


def test_admins_routes_refuse_everyone_else(server, routes, lab):
    for route in routes["admin"]:
        assert refusal(call(lab.owner.http, route, {"user1": lab.owner.name}), "forbidden", 403)
        if route[0] == "get":
            assert call(server.http, route, {"user1": lab.owner.name}).status_code == 200, route[:2]


def test_an_account_is_reached_by_its_user_and_by_admins(server, routes, lab):
    tokens = f"/v1/users/{lab.owner.name}/tokens"
    for route in routes["account"]:
        for user in (lab.owner, server):
            ids = {
                "user1": lab.owner.name,
                "TOKEN_ID": user.http.post(tokens, json={"name": "a"}).json()["id"],
            }
            assert refusal(call(lab.stranger.http, route, ids), "forbidden", 403)
            assert call(user.http, route, ids).is_success, route[:2]


def test_no_other_route_shows_or_takes_someone_elses_record(server, routes, lab):
    for outsider in (lab.stranger, new_user(server, "admin", is_admin=True)):
        for route in routes["own"]:
            for body in example_bodies(route[2]):
                reply = call(outsider.http, route, lab.ids, body)
                if "_ID" in json.dumps(body):
                    assert_hidden(reply, route)
                else:
                    assert reply.is_success or "x-precondition" in route[2], (route[:2], reply.text)
                    assert not any(secret in reply.text for secret in (*lab.ids.values(), lab.owner.name))


def test_a_record_named_in_a_query_is_checked(routes, lab, table):
    own = records(lab.stranger, table)
    for method, path, operation in routes["read"] + routes["own"]:
        for parameter in operation.get("parameters", []):
            if parameter["in"] == "query" and (noun := re.search("job|dataset", parameter["name"])):
                # Of the figures, only the heat map takes one.
                route = method, path.replace("{kind}", "heatmap"), operation
                query = {parameter["name"]: lab.ids[f"{noun[0].upper()}_ID"]}
                reply = call(lab.stranger.http, route, own, params=query)
                if reply.json().get("items") != []:  # A list may just find nothing.
                    assert_hidden(reply, route)


def test_every_reference_in_a_spec_is_checked(lab, table):
    owner, reader = lab.owner, lab.reader
    dataset = {"id": lab.ids["DATASET_ID"]}
    share(owner, fit := owner.run(dataset, "kmeans", k=3), reader)
    specs = {
        "dataset": {"algorithm": "distances", "dataset": dataset["id"]},
        "against": {"algorithm": "distances", "against": dataset["id"]},
        "job": {"algorithm": "predict", "job": fit["id"]},
        "split": {"algorithm": "distances", "rows": {"job": lab.ids["JOB_ID"], "cluster": 0}},
        "merged": {"algorithm": "hierarchical", "centers_of": fit["id"], "dataset": None},
    }
    assert set(specs) == set(References._fields)
    strangers_own, readers_own = lab.stranger.upload(table), reader.upload(table)
    for name, spec in specs.items():
        for query in ({}, {"dry_run": True}):
            reply = lab.stranger.http.post(
                "/v1/jobs", json={"dataset": strangers_own["id"]} | spec, params=query
            )
            assert_hidden(reply, [name])
        assert reader.run(readers_own, **spec)["state"] == "succeeded"
