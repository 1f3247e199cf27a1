"""What the parts share: one warm server, its datasets, and how a row is measured and printed."""

import re
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import csv

from benchmarks.data import overlapping_clusters
from service.storage import npy
from tests.service.server import Server

MB = 1e6
HEADING = (
    "| Work | Time | The server's CPU time | Its peak growth | Details | Target |\n|---|---|---|---|---|---|"
)
BAND_ROWS = 50_000
_IDLE_SECONDS, _IDLE_CPU_SECONDS = 1.0, 0.1


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float | None = None
    growth: int | None = None  # in bytes, mapped files included
    value: Any = None


def report(work, measured, details="", target=""):
    cpu = "" if measured.cpu_seconds is None else duration(measured.cpu_seconds)
    growth = "" if measured.growth is None else f"{measured.growth / MB:,.0f} MB"
    print(f"| {work} | {duration(measured.seconds)} | {cpu} | {growth} | {details} | {target} |", flush=True)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1e3 * seconds:.{int(seconds < 0.1)}f} ms"


def timed(call):
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def measure(server, call, *arguments, **keywords):
    """One call's time, and what it costs the server's processes. Their peaks are added up."""
    peaks = _of_each(server, _reset_peak)
    spent = _of_each(server, _cpu_seconds)
    seconds, value = timed(lambda: call(*arguments, **keywords))
    return Measured(seconds, _rise(server, _cpu_seconds, spent), _rise(server, _peak, peaks), value)


def best(runs):
    """The fastest, with the highest peak of any."""
    runs = list(runs)
    return min(runs, key=lambda run: run.seconds)._replace(growth=max(run.growth for run in runs))


def wait_until_idle(server):
    """Kernels and helpers go on warming up behind `/readyz`."""
    while measure(server, time.sleep, _IDLE_SECONDS).cpu_seconds > _IDLE_CPU_SECONDS:
        pass


def _of_each(server, read):
    found = {}
    for process in server.processes():
        with suppress(psutil.NoSuchProcess, OSError):
            found[process.pid] = read(process)
    return found


def _rise(server, read, before):
    return sum(value - before.get(pid, 0) for pid, value in _of_each(server, read).items())


def _cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def _reset_peak(process):
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return _peak(process)


def _peak(process):
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def upload(server, path):
    """Send a file over a connection of its own, and return the dataset."""
    with (
        path.open("rb") as file,
        httpx.Client(headers=server.http.headers, timeout=600, trust_env=False) as http,
    ):
        blocks = iter(lambda: file.read(1 << 20), b"")
        url, headers = f"{server.url}/v1/datasets", {"Content-Length": str(path.stat().st_size)}
        reply = http.post(url, params={"filename": path.name}, content=blocks, headers=headers)
    return reply.raise_for_status().json()


def delete(server, dataset):
    server.http.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()


def write_array(path, n_rows, band):
    """An `.npy` file of these rows over and over, so that it may be larger than memory."""
    with path.open("wb") as file:
        file.write(npy.header((n_rows, band.shape[1]), band.dtype))
        for start in range(0, n_rows, len(band)):
            file.write(band[: n_rows - start].data)


class Repeating(threading.Thread):
    """Collects what `measure` returns, again and again, for as long as a `with` block lasts."""

    def __init__(self, measure, pause):
        super().__init__()
        self.measure, self.pause, self.values, self.done = measure, pause, [], threading.Event()

    def run(self):
        while not self.done.wait(self.pause):
            self.values.append(self.measure())

    def __enter__(self):
        self.start()
        return self.values

    def __exit__(self, *error):
        self.done.set()
        self.join()


class Bench(ExitStack):
    """Each thing is made when a part first asks for it."""

    def __init__(self, folder, device):
        super().__init__()
        self.folder, self.device = folder, device

    def new_server(self, name, *options, env=None):
        return Server(self.folder / name, "--device", self.device, *options, env=env)

    @cached_property
    def server(self):
        server = self.enter_context(self.new_server("server"))
        wait_until_idle(server)
        return server

    @cached_property
    def large_rows(self):
        return overlapping_clusters(1_000_000, 10, 8).round(6)

    @cached_property
    def large_npy(self):
        np.save(path := self.folder / "large.npy", self.large_rows)
        return path

    @cached_property
    def large_csv(self):
        """The large rows, and a column of text."""
        table = pd.DataFrame(self.large_rows).add_prefix("x")
        table["group"] = np.random.default_rng(0).choice(["control", "treated"], len(table))
        options = csv.WriteOptions(quoting_style="none")
        csv.write_csv(pa.table(table), path := self.folder / "large.csv", options)
        return path

    @cached_property
    def large_table(self):
        return upload(self.server, self.large_csv)

    @contextmanager
    def dataset(self, rows):
        dataset = self.server.upload(rows)
        yield dataset
        delete(self.server, dataset)

    def job(self, dataset, algorithm, **fields):
        """From submit to result."""
        return measure(self.server, self.server.run, dataset, algorithm, **fields)
