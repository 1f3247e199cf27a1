"""Host, Origin and headers, and a server under a sub-path of a real nginx."""

import asyncio
import re
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from starlette.datastructures import Headers

from service.api.site import Site
from service.core.problems import ServiceError
from service.core.settings import Settings
from tests.programs import require
from tests.service.accounts.people import acting_with, client, new_user, path_of, share
from tests.service.helpers import ENDLESS, blobs, cancel, refusal
from tests.service.server import Server, eventually

pytestmark = pytest.mark.slow

PUBLIC = "https://lab.example.org"


@pytest.mark.parametrize(
    "host", ["localhost:9000", "LOCALHOST.", "[::1]:8000", "192.0.2.7", socket.gethostname()]
)
def test_the_usual_ways_in_need_no_setting(owner, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert owner.http.post("/v1/session", headers=headers).status_code == 201


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example:8000", "127.0.0.1.other.example", "["]
)
def test_another_name_is_refused(server, host):
    for path in ("/", "/healthz", "/v1/me"):
        reply = server.http.get(path, headers={"Host": host})
        assert "JULEI_ALLOWED_HOSTS" in refusal(reply, "host_not_allowed", 403)


def test_behind_a_proxy_tokens_work_under_any_name_but_browsers_need_the_setting(owner):
    headers = {"Host": "lab.example.org", "X-Forwarded-For": "192.0.2.7"}
    assert owner.http.get("/v1/me", headers=headers).status_code == 200
    assert refusal(owner.http.post("/v1/session", headers=headers), "host_not_allowed", 403)


def test_on_the_network_too_only_browsers_need_the_setting():
    """Without a server, which would have to listen beyond loopback."""
    site, headers = Site(Settings(host="0.0.0.0")), Headers({"Host": "gpu.lab.example:8000"})
    asyncio.run(site.require_host(headers, for_session=False))
    with pytest.raises(ServiceError, match="JULEI_ALLOWED_HOSTS"):
        asyncio.run(site.require_host(headers, for_session=True))


@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:1", "null"])
def test_another_sites_page_is_refused(owner, origin):
    base = owner.http.post("/v1/session").json()["base"]
    for path in ("/v1/session", f"{base}/v1/session"):
        reply = owner.http.delete(path, headers={"Origin": origin, "Sec-Fetch-Site": "same-site"})
        assert "JULEI_PUBLIC_URL" in refusal(reply, "origin_not_allowed", 403)
    assert owner.get(f"{base}/v1/me")


def test_answers_are_not_cached_sniffed_framed_or_run(server):
    for reply in (server.get("/v1/me"), server.http.get("/v1/jobs/none"), client(server).get("/v1/me")):
        assert reply.headers["Cache-Control"] == "no-store"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert reply.headers["X-Frame-Options"] == "DENY"
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none';")


@pytest.fixture(scope="module")
def behind(tmp_path_factory):
    env = {"JULEI_PUBLIC_URL": f"{PUBLIC}/julei/", "JULEI_ALLOWED_HOSTS": "alias.example, *.lab.example"}
    with Server(tmp_path_factory.mktemp("behind"), "--device", "cpu", env=env) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture(params=["documented", "stripping"])
def proxied(request, behind, tmp_path):
    """The server as seen through nginx: set up as the docs say, or so as to strip the path and the Host."""
    nginx = require("nginx")
    location = re.search(
        r"```nginx\n(.*?)```", (Path(__file__).parents[3] / "docs/api.md").read_text(), re.S
    )[1]
    location = location.replace("http://127.0.0.1:8000", behind.url)
    if request.param == "stripping":
        location = f"location /julei/ {{ proxy_pass {behind.url}/; }}"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    folders = "".join(
        f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port};\n{location} }} }}"
    )
    nginx = subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"])
    view = acting_with(behind, behind.token)
    view.http.base_url = f"http://127.0.0.1:{port}/julei"
    view.http.headers.update({"Host": "lab.example.org", "Origin": PUBLIC})

    def answers():
        assert nginx.poll() is None
        with suppress(httpx.ConnectError):
            return view.http.get("/healthz").is_success

    try:
        eventually(answers, "nginx")
        yield view
    finally:
        nginx.terminate()
        nginx.wait()


def test_everything_works_under_a_proxys_sub_path(proxied):
    def follow(link, **options):
        assert link.startswith("/julei/")
        return proxied.http.get(link.removeprefix("/julei"), **options)

    uploaded = proxied.try_upload(blobs())
    assert follow(uploaded.headers["Location"]).json() == uploaded.json()
    assert proxied.http.get("/v1/jobs/?limit=1").headers["Location"] == "/julei/v1/jobs?limit=1"
    assert proxied.get("/openapi.json").json()["servers"] == [{"url": "/julei"}]
    links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", proxied.get("/docs").text)
    assert len(links) >= 3
    assert all(follow(link).status_code == 200 for link in links)
    assert proxied.http.get("/").status_code < 400

    job = proxied.submit(uploaded.json(), "gmm", **ENDLESS)
    with proxied.http.stream("GET", f"{path_of(job)}/events") as stream:
        lines = stream.iter_lines()
        assert "event: progress" in lines  # It arrives while the job runs, so it was not buffered.
        cancel(proxied, job)
        assert "event: end" in lines

    signed_in = proxied.http.post("/v1/session")
    cookie, *attributes = signed_in.headers["Set-Cookie"].split("; ")
    assert {"Secure", f"Path={signed_in.json()['base']}"} <= set(attributes)
    del proxied.http.headers["Authorization"]
    assert follow(f"{signed_in.json()['base']}/v1/me", headers={"Cookie": cookie}).json()["name"] == "admin"


def test_stated_names_are_the_only_further_ones(behind):
    assert f"open {PUBLIC}/julei/ " in behind.log
    assert behind.http.get("/julei").headers["Location"] == "/julei/"
    for host, status in (("alias.example:81", 200), ("gpu.lab.example", 200), ("other.example", 403)):
        headers = {"Host": host, "X-Forwarded-For": "192.0.2.7"}
        assert behind.http.get("/v1/me", headers=headers).status_code == status
    assert (
        "Secure" not in behind.http.post("/v1/session", headers={"Origin": behind.url}).headers["Set-Cookie"]
    )


def test_accounts_outlast_a_restart_and_the_admins_token_can_be_replaced(behind):
    """Here because it needs a server of its own."""
    owner, reader, old_token = new_user(behind), new_user(behind), behind.token
    share(owner, dataset := owner.upload(blobs()), reader)
    job = reader.submit(dataset, "gmm", **ENDLESS)
    signed_in = reader.http.post("/v1/session", headers={"Origin": behind.url})
    assert behind.http.delete("/v1/users/admin/tokens/admin-token").status_code == 204
    assert refusal(behind.http.get("/v1/me"), "unauthorized", 401)
    new_token = (behind.data_dir / "admin.token").read_text().strip()
    assert acting_with(behind, new_token).get("/v1/me").json()["name"] == "admin"

    behind.stop()
    behind.start()
    assert old_token != behind.token == new_token
    assert client(behind, cookies=signed_in.cookies).get(f"{signed_in.json()['base']}/v1/me").is_success
    reader = acting_with(behind, reader.token)
    eventually(lambda: reader.job(job)["state"] == "running", "the job on shared data to resume")
    cancel(reader, job)
