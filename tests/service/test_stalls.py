"""A client that stands still does not hold the disk for ever."""

import socket

import httpx
import pytest

from tests.service.helpers import ENDLESS, blobs, cancel
from tests.service.server import PATIENCE, Server, eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    env = {"JULEI_STALL_SECONDS": "1"}
    with Server(tmp_path_factory.mktemp("impatient"), "--device", "cpu", env=env) as server:
        yield server
    assert "Traceback" not in server.log


def begin(server, request, rest="\r\n"):
    client = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), PATIENCE)
    headers = f"Host: localhost\r\nAuthorization: Bearer {server.token}\r\n"
    client.sendall(f"{request} HTTP/1.1\r\n{headers}{rest}".encode())
    return client


def staged(server):
    return set((server.data_dir / "staging").iterdir())


def test_a_stalled_download_lets_go_of_its_files(impatient):
    job = impatient.run(impatient.upload(blobs(400_000, 8)), "kmeans", k=2, max_iter=1, scores=False)
    before = staged(impatient)
    with begin(impatient, f"GET /v1/jobs/{job['id']}/table.csv") as client:
        assert client.recv(12) == b"HTTP/1.1 200"
        assert staged(impatient) > before
        eventually(lambda: staged(impatient) <= before, "the files to go")
        with pytest.raises(ConnectionResetError):  # A part must not pass for the whole.
            list(iter(lambda: client.recv(1 << 20), b""))


def test_a_stalled_upload_is_refused(impatient):
    before = staged(impatient)
    with begin(
        impatient, "POST /v1/datasets?filename=a.csv", "Content-Length: 99\r\n\r\na,b\n1,2\n"
    ) as client:
        assert client.recv(12) == b"HTTP/1.1 408"
    assert staged(impatient) <= before


def test_waiting_for_a_job_is_no_stall(impatient):
    job = impatient.submit(impatient.upload(blobs()), "gmm", wait=2, **ENDLESS)
    assert cancel(impatient, job)["state"] == "cancelled"
