"""Data directories that earlier releases wrote. See `released/make.py`."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.service.accounts.people import acting_with
from tests.service.helpers import cancel, refusal, same_partition
from tests.service.maintenance.commands import SQLITE, unpack_release
from tests.service.server import Server

pytestmark = pytest.mark.slow

# A fit that was still queued runs under today's rules, and these algorithms' rules have changed.
REFITTED_OTHERWISE = ("gmm", "lvq", "svm")


@pytest.fixture(scope="module")
def release(request, tmp_path_factory):
    expected = unpack_release(folder := tmp_path_factory.mktemp("release"), request.param)
    token = (folder / "data" / "admin.token").read_text().strip()
    # 0.1.0 kept no times of use, so migrating must not make its records look unused.
    expiry = {"JULEI_EXPIRE_DAYS": "1"} if request.param == "0.1.0" else {}
    with Server(folder, "--device", "cpu", env=SQLITE | expiry) as server:
        assert server.token == token
        assert cancel(server, expected["endless"])["state"] == "cancelled"
        yield SimpleNamespace(server=server, **expected)
    assert not (server.data_dir / "unlisted").exists()
    assert "Traceback" not in server.log


def of_releases(*versions):
    return pytest.mark.parametrize("release", versions, indirect=True)


def includes(found, expected):
    """Later versions may add fields."""
    if isinstance(expected, dict):
        return all(name in found and includes(found[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(includes, found, expected))
    return found == expected


def assert_answers(user, answers):
    for path, answer in answers.items():
        reply = user.http.get(path).raise_for_status()
        assert includes(reply.text if path.endswith(".csv") else reply.json(), answer), path


@of_releases("0.2.0", "0.1.0")
def test_every_record_reads_as_it_did(release):
    assert_answers(release.server, release.answers)


@of_releases("0.2.0", "0.1.0")
def test_unfinished_jobs_end_as_their_twins_did(release):
    """They include `predict` and `cut`, from the release's stored models."""
    server = release.server
    assert len(release.unfinished) == 18
    for job_id, twin_id in release.unfinished.items():
        job, twin = server.finish(server.job({"id": job_id})), server.job({"id": twin_id})
        assert job["state"] == "succeeded", job
        if job["spec"]["algorithm"] in REFITTED_OTHERWISE:
            name = "predictions" if "predictions" in twin["arrays"] else "labels"
            assert same_partition(server.array(job, name), server.array(twin, name)), job["spec"]
            continue
        for name in twin["arrays"]:
            found, old = server.array(job, name), server.array(twin, name)
            np.testing.assert_allclose(found, old, 1e-6, 1e-9, err_msg=f"{name} of {job['spec']}")


@of_releases("0.2.0", "0.1.0")
def test_a_stored_dbscan_labels_its_own_rows_as_it_did(release):
    server = release.server
    jobs = (answer for answer in release.answers.values() if isinstance(answer, dict) and "spec" in answer)
    (fit,) = (job for job in jobs if job["spec"]["algorithm"] == "dbscan")
    placed = server.run(None, "predict", job=fit["id"])
    np.testing.assert_array_equal(server.array(placed, "labels"), server.array(fit, "labels"))


@of_releases("0.2.0")
def test_stored_models_predict_what_they_did(release):
    owner = acting_with(release.server, release.tokens["owner"])
    assert len(release.predictions) == 8
    for model, recorded in release.predictions.items():
        job = owner.run(None, **recorded["spec"])
        for name, old in recorded["arrays"].items():
            np.testing.assert_allclose(owner.array(job, name), old, 1e-9, 1e-12, err_msg=f"{name} of {model}")


@of_releases("0.2.0")
def test_users_tokens_and_shares_hold(release):
    for name, answers in release.seen_by.items():
        assert_answers(acting_with(release.server, release.tokens[name]), answers)
    disabled = acting_with(release.server, release.disabled_token)
    assert refusal(disabled.http.get("/v1/me"), "user_disabled", 401)


@of_releases("0.2.0")
def test_a_job_that_lost_most_rows_can_still_be_built_on(release):
    owner, tree = acting_with(release.server, release.tokens["owner"]), release.tree_of_few_rows
    for job in (owner.run(None, "cut", job=tree, cut={"k": 3}), owner.run(None, "evaluate", job=tree)):
        assert owner.array(job, "rows").tolist() == list(range(6))
