"""Time a real server over loopback: `python -m benchmarks.service`."""

import argparse
import statistics
import tempfile
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from benchmarks.data import overlapping_clusters
from tests.service.server import Server, eventually

MB = 1e6
REPEATS = 3


def report(work, measured, target):
    print(f"| {work} | {measured} | {target} |", flush=True)


def timed(call):
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def start_up(folder, options):
    """The first start has an empty compile cache of its own, which the second finds warm."""
    env = {"XDG_CACHE_HOME": str(folder / "cache")}
    for work, target in (("first start", "30 s"), ("caches warm", "8 s")):
        server = Server(folder / "start-up", *options, env=env)
        try:
            seconds, _ = timed(server.start)
        finally:
            server.stop()
        report(f"`julei serve` to `/readyz`, {work}", f"{seconds:.1f} s", target)


def small_job(server):
    dataset = server.upload(overlapping_clusters(150, 4, 3))
    runs = [timed(lambda: server.run(dataset, "kmeans", k=3)) for _ in range(220)][20:]
    seconds = statistics.median(seconds for seconds, _ in runs)
    compute = statistics.median(job["timings"]["compute"] for _, job in runs)
    measured = f"{1e3 * seconds:.1f} ms, of which {1e3 * compute:.1f} ms compute"
    report("A 150-row k-means, submit to result, median", measured, "25 ms")


def overhead(server):
    dataset = server.upload(overlapping_clusters(1_000_000, 8, 16))
    timings = [server.run(dataset, "kmeans", k=16, max_iter=20, tol=0)["timings"] for _ in range(8)][1:]
    extra = statistics.median(timing["total"] - timing["compute"] for timing in timings)
    write = statistics.median(timing["write"] for timing in timings)
    measured = f"{1e3 * extra:.1f} ms, of which {1e3 * write:.1f} ms writing"
    report("`total` minus `compute`, 1M×8 cached, median", measured, "30 ms plus writing")


def upload(server, path):
    """Upload a file over a connection of its own and delete the dataset. Returns the upload's seconds."""
    with (
        path.open("rb") as file,
        httpx.Client(headers=server.http.headers, timeout=600, trust_env=False) as http,
    ):
        blocks = iter(lambda: file.read(1 << 20), b"")
        url, headers = f"{server.url}/v1/datasets", {"Content-Length": str(path.stat().st_size)}
        seconds, reply = timed(
            lambda: http.post(url, params={"filename": path.name}, content=blocks, headers=headers)
        )
        http.delete(f"{url}/{reply.raise_for_status().json()['id']}").raise_for_status()
    return seconds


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


def reads_under_load(server, csv_path):
    dataset = server.upload(overlapping_clusters(200_000, 16, 16))
    endless = {"k": 16, "max_iter": 10**9, "tol": 0}
    jobs = [
        server.submit(dataset, "gmm", device="cpu" if worker["device"] == "cpu" else "gpu", **endless)
        for worker in server.workers()
    ]
    eventually(lambda: all(worker["state"] == "busy" for worker in server.workers()))
    with Repeating(lambda: timed(lambda: server.job(jobs[0]))[0], pause=0.005) as seconds:
        for _ in range(REPEATS):
            upload(server, csv_path)
    for job in jobs:
        server.http.delete(f"/v1/jobs/{job['id']}").raise_for_status()
    measured = f"{1e3 * np.percentile(seconds, 99):.0f} ms over {len(seconds)} requests"
    report("`GET /v1/jobs/{id}`, every worker busy and a CSV being parsed, p99", measured, "100 ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto")
    parser.add_argument("--folder", help="where to put the data directory; default: the temporary folder")
    arguments = parser.parse_args()
    options = ("--device", arguments.device)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder = Path(name)
        table = pd.DataFrame(overlapping_clusters(1_000_000, 10, 8).round(6)).add_prefix("x")
        table["group"] = np.random.default_rng(0).choice(["control", "treated"], len(table))
        table.to_csv(folder / "table.csv", index=False)

        print("| Work | Measured | Target |\n|---|---|---|")
        start_up(folder, options)
        with Server(folder / "server", *options) as server:
            warm = server.upload(overlapping_clusters(150, 4, 3))
            for algorithm, fields in (("gmm", {"k": 3}), ("distances", {})):  # Compiling is over after these.
                server.run(warm, algorithm, **fields)
            small_job(server)
            overhead(server)
            reads_under_load(server, folder / "table.csv")


if __name__ == "__main__":
    main()
