import csv
import io

import numpy as np

from tests.service.server import eventually

MEASUREMENTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
# A mixture that runs until it is stopped.
ENDLESS = {"k": 3, "max_iter": 10**9, "tol": 0}
# Large by its estimate, so it needs a worker, though on `blobs()` it converges at once.
SEEMS_LONG = ENDLESS | {"tol": 1e-14}


def blobs(n=90, d=3, seed=0):
    """Three groups, with row i in group i % 3."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) + 6 * np.eye(3, d)[np.arange(n) % 3] + 10


def as_csv(header, rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([header, *rows] if header else rows)
    return text.getvalue()


def read_csv(reply):
    return list(csv.reader(io.StringIO(reply.content.decode("utf-8-sig"), newline="")))


def refusal(reply, code, status=422):
    """Check that a reply is this problem, and return its detail."""
    assert reply.headers["content-type"] == "application/problem+json", reply.text
    problem = reply.json()
    assert (reply.status_code, problem["status"], problem["code"]) == (status, status, code), problem
    return problem["detail"]


def notes(record):
    return {note["code"]: note["message"] for note in record["notes"]}


def roles(dataset):
    return {column["name"]: column["role"] for column in dataset["columns"]}


def start_endless(server, dataset, **fields):
    job = server.submit(dataset, "gmm", **ENDLESS, **fields)
    eventually(lambda: server.job(job)["progress"]["stage"] == "iterate", "the job to iterate")
    return job


def cancel(server, job):
    reply = server.http.post(f"/v1/jobs/{job['id']}/cancel")
    assert reply.status_code == 200, reply.text
    return reply.json()


def wait_until_idle(server):
    eventually(lambda: all(worker["state"] == "idle" for worker in server.workers()), "idle workers")


def same_partition(found, expected):
    """Equal up to renaming, with the same noise."""
    pairs = set(zip(found, expected, strict=True))
    is_one_to_one = len(pairs) == len(set(found)) == len(set(expected))
    return is_one_to_one and all((a < 0) == (b < 0) for a, b in pairs)
