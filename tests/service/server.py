"""A real `julei serve` process, and the few calls that tests and benchmarks make of it."""

import io
import os
import re
import signal
import subprocess
import sys
import time

import httpx
import numpy as np
import psutil

from tests.postgres import database_setting

# Generous, because a first start compiles kernels, perhaps on a busy machine. No test relies on it.
PATIENCE = 300


def eventually(check, what="the condition"):
    """Poll until `check` returns something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Api:
    """Calls through `http`, a client that a subclass supplies."""

    def get(self, path, **query):
        reply = self.http.get(path, params=query)
        assert reply.status_code == 200, reply.text
        return reply

    def try_upload(self, content, filename="table.csv", **options):
        """`content` is text, bytes or an array, which is sent as .npy."""
        if isinstance(content, np.ndarray):
            np.save(buffer := io.BytesIO(), content)
            content, filename = buffer.getvalue(), "array.npy"
        return self.http.post("/v1/datasets", params={"filename": filename, **options}, content=content)

    def upload(self, content, filename="table.csv", **options):
        reply = self.try_upload(content, filename, **options)
        assert reply.status_code == 201, reply.text
        return reply.json()

    def try_job(self, dataset, /, algorithm, *, wait=60, **fields):
        spec = {"algorithm": algorithm, **({"dataset": dataset["id"]} if dataset else {}), **fields}
        return self.http.post("/v1/jobs", json=spec, headers={"Prefer": f"wait={wait}"})

    def submit(self, dataset, /, algorithm, *, wait=0, **fields):
        reply = self.try_job(dataset, algorithm, wait=wait, **fields)
        assert reply.status_code == 201, reply.text
        return reply.json()

    def job(self, job):
        return self.get(f"/v1/jobs/{job['id']}").json()

    def finish(self, job):
        """Wait for a job to end, in whatever state."""
        deadline = time.monotonic() + PATIENCE
        while job["state"] in ("queued", "running"):
            assert time.monotonic() < deadline, f"gave up waiting for {job}"
            job = self.http.get(f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=60"}).json()
        return job

    def run(self, dataset, /, algorithm, **fields):
        job = self.finish(self.submit(dataset, algorithm, wait=60, **fields))
        assert job["state"] == "succeeded", job["error"]
        return job

    def array(self, job, name, **query):
        return np.load(io.BytesIO(self.get(f"/v1/jobs/{job['id']}/arrays/{name}.npy", **query).content))

    def workers(self):
        return self.get("/v1/system").json()["workers"]


class Server(Api):
    """Use it as a context manager. Its data and log go under `folder`, and it takes a free port.

    `command` is how to run julei, `options` are added to `serve`, and `env` to the environment.
    """

    def __init__(self, folder, *options, command=(sys.executable, "-m", "julei"), env=None, cwd=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.data_dir, self.log_file = folder / "data", folder / "server.log"
        self.command = [*command, "serve", "--port", "0", "--data-dir", str(self.data_dir), *options]
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("JULEI_")}
        self.env |= database_setting(self.data_dir) | (env or {})
        self.cwd, self.process, self.http = cwd, None, None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *error):
        self.stop()

    def start(self, *, wait_until_ready=True):
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=self.env, cwd=self.cwd, start_new_session=True
            )
        self.url = self._wait_for(lambda: re.search(r"Listening on (\S+)", self.log), "the address")[1]
        self.token = (self.data_dir / "admin.token").read_text().strip()
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False)
        if wait_until_ready:
            self._wait_for(lambda: self.http.get("/readyz").is_success, "readiness")
        return self

    def stop(self, how=signal.SIGTERM, *, whole_group=False):
        """Signal the server, as a terminal does with `whole_group`, and return its exit status."""
        if self.http:
            self.http.close()
        if self.process.poll() is None:
            (os.killpg if whole_group else os.kill)(self.process.pid, how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    @property
    def log(self):
        return self.log_file.read_text()

    def processes(self):
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]

    def _wait_for(self, check, what):
        def check_while_alive():
            assert self.process.poll() is None, f"the server exited:\n{self.log}"
            assert "Worker cpu:0 is out of service" not in self.log, self.log
            return check()

        return eventually(check_while_alive, what)
