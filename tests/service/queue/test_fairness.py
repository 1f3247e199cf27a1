"""Several users on one worker: the order, what a queued job is told, the limits and the admin's view."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from tests.service.accounts.people import new_user, share
from tests.service.helpers import (
    ENDLESS,
    SEEMS_LONG,
    as_csv,
    blobs,
    cancel,
    notes,
    refusal,
    start_endless,
    wait_until_idle,
)


@pytest.fixture
def pair(server):
    users = new_user(server, "owner"), new_user(server, "stranger")
    for user in users:
        user.points = user.upload(blobs(), "private.csv")
    yield users
    wait_until_idle(server)


def start_of(job):
    return datetime.fromisoformat(job["created_at"]) + timedelta(seconds=job["timings"]["queued"])


def test_the_lighter_user_goes_first_though_the_other_deleted_their_jobs(pair):
    owner, stranger = pair
    blocker = start_endless(owner, owner.points)
    flood = [owner.submit(owner.points, "gmm", **SEEMS_LONG) for _ in range(4)]
    assert [job["queue"]["position"] for job in flood] == [1, 2, 3, 4]
    late = stranger.submit(stranger.points, "gmm", **SEEMS_LONG)
    assert (late["queue"]["position"], late["queue"]["reason"]) == (1, "workers_busy")
    behind = owner.job(flood[0])["queue"]
    assert (behind["position"], behind["reason"]) == (2, "turn")
    assert not any(secret in behind["message"] for secret in (late["id"], stranger.name))

    owner.http.delete(f"/v1/jobs/{blocker['id']}")
    ended = [stranger.finish(late), *map(owner.finish, flood)]
    assert sorted(ended, key=start_of) == ended
    assert [job["queue"] for job in ended] == [None] * 5


def test_short_jobs_run_beside_a_long_one_and_give_the_same_answer(pair):
    owner, _ = pair
    medium = SEEMS_LONG | {"max_iter": 100_000, "n_init": 1}
    expected = owner.run(owner.points, "gmm", **medium)
    assert (expected["estimate"]["is_small"], expected["estimate"]["is_short"]) == (False, True)
    blocker = start_endless(owner, owner.points)
    assert owner.run(owner.points, "gmm", **medium)["result"] == expected["result"]
    assert cancel(owner, blocker)["attempts"] == 1


def test_quick_jobs_of_any_kind_end_while_another_users_long_job_runs(pair):
    owner, stranger = pair
    rows = [[*row, "abc"[i % 3]] for i, row in enumerate(blobs(150, 4))]
    flowers = owner.upload(as_csv([*"wxyz", "kind"], rows))
    blocker = start_endless(stranger, stranger.points)
    try:
        for dataset, algorithm, fields in (
            (flowers, "svm", {"class_column": "kind"}),
            (flowers, "kmeans", {"k": list(range(2, 21))}),
            (owner.upload(blobs(100_000, 5)), "dbscan", {"eps": 0.2}),
            (owner.upload(blobs(1_000_000, 8)), "kmeans", {"k": 3}),
        ):
            job = owner.submit(dataset, algorithm, **fields)
            assert job["estimate"]["is_small"], job["spec"]
            assert owner.finish(job)["state"] == "succeeded"
        assert stranger.job(blocker)["state"] == "running"
    finally:
        cancel(stranger, blocker)


def test_a_job_beside_the_workers_reports_its_progress(pair):
    owner, _ = pair
    blocker = start_endless(owner, owner.points)
    job = owner.submit(owner.upload(blobs(20_000)), "gmm", k=10, max_iter=4000, n_init=1, tol=0)
    assert job["estimate"]["is_short"]
    while (job := owner.job(job))["progress"]["stage"] != "iterate" and job["state"] in ("queued", "running"):
        time.sleep(0.02)
    cancel(owner, job)
    cancel(owner, blocker)
    assert (job["state"], job["progress"]["stage"]) == ("running", "iterate")


def test_events_follow_a_job_up_the_queue(pair):
    owner, _ = pair
    blocker = start_endless(owner, owner.points)
    ahead, job = (owner.submit(owner.points, "gmm", **SEEMS_LONG) for _ in range(2))
    positions = []
    with owner.http.stream("GET", f"/v1/jobs/{job['id']}/events") as stream:
        for line in stream.iter_lines():
            if line.startswith("data:") and (queue := json.loads(line[5:])["queue"]):
                positions.append(queue["position"])
                cancel(owner, ahead if queue["position"] == 2 else blocker)
    assert positions[:2] == [2, 1]


def test_the_limit_on_jobs_holds_under_concurrency_and_spares_a_retry(server):
    user = new_user(server, max_jobs=3)
    spec = {"dataset": user.upload(blobs())["id"], "algorithm": "gmm", **ENDLESS}

    def post(key):
        return user.http.post("/v1/jobs", json=spec, headers={"Idempotency-Key": str(key)})

    with ThreadPoolExecutor(10) as threads:
        replies = list(threads.map(post, range(10)))
    accepted = {key: reply.json() for key, reply in enumerate(replies) if reply.is_success}
    assert len(accepted) == 3
    assert "JULEI_USER_JOBS" in refusal(post("another"), "too_many_jobs", 429)
    system = user.get("/v1/system").json()
    assert (system["limits"]["user_jobs"], system["usage"]["queued"], system["usage"]["running"]) == (3, 2, 1)
    for key, job in accepted.items():
        assert post(key).json()["id"] == job["id"]
    for job in accepted.values():
        cancel(user, job)
    wait_until_idle(server)


def test_an_admin_sees_and_cancels_a_job_without_its_data(server, pair):
    owner, stranger = pair
    running, queued = start_endless(owner, owner.points), stranger.submit(stranger.points, "gmm", **ENDLESS)
    reply = server.get("/v1/queue")
    assert [(job["id"], job["user"], job["state"], job["workers"]) for job in reply.json()["items"]] == [
        (running["id"], owner.name, "running", ["cpu:0"]),
        (queued["id"], stranger.name, "queued", []),
    ]
    assert owner.points["id"] not in reply.text
    assert [job["id"] for job in server.get("/v1/queue", user=stranger.name).json()["items"]] == [
        queued["id"]
    ]
    assert refusal(server.http.get(f"/v1/jobs/{running['id']}"), "job_not_found", 404)
    assert refusal(stranger.http.post(f"/v1/queue/{running['id']}/cancel"), "forbidden", 403)
    for user, job in ((stranger, queued), (owner, running)):
        assert server.http.post(f"/v1/queue/{job['id']}/cancel").status_code == 204
        assert (user.job(job)["state"], list(notes(user.job(job)))) == ("cancelled", ["cancelled_by_admin"])


def test_a_readers_job_does_not_hold_a_dataset_against_its_owner(pair):
    owner, stranger = pair
    share(owner, owner.points, stranger)
    job = start_endless(stranger, owner.points)
    assert owner.http.delete(f"/v1/datasets/{owner.points['id']}").status_code == 204
    assert (stranger.job(job)["state"], list(notes(stranger.job(job)))) == ("cancelled", ["input_deleted"])


def test_the_list_filters_and_names_datasets(pair):
    owner, _ = pair
    wide = owner.upload("\n".join(",".join(map(str, row)) for row in blobs(9, 60)), "wide.csv")
    done, other = owner.run(wide, "kmeans", k=2), owner.run(owner.points, "kmeans", k=2)
    cancelled = cancel(owner, owner.submit(owner.points, "gmm", **ENDLESS))

    def listed(**query):
        return owner.get("/v1/jobs", **query).json()["items"]

    assert listed(dataset=wide["id"]) == [done]
    assert listed(state="succeeded", dataset=owner.points["id"]) == [other]
    assert listed(state=["cancelled", "failed"]) == [cancelled]
    assert refusal(owner.http.get("/v1/jobs?state=done"), "invalid_request")
    [brief] = listed(dataset=wide["id"], brief=True)
    assert (done["spec"].keys() - brief["spec"].keys()) >= {"columns"}
    assert (brief["dataset_name"], brief["spec"]["k"], brief["result"]) == ("wide.csv", 2, done["result"])
    owner.http.delete(f"/v1/datasets/{wide['id']}")
    assert owner.job(done)["dataset_name"] is None
