"""Time Julei beside its peers, interleaved, and print the quality of each answer."""

import argparse
import json
import os
import subprocess
from dataclasses import asdict
from fnmatch import fnmatch
from functools import partial
from importlib import metadata
from pathlib import Path

import psutil

from benchmarks import blas
from benchmarks.harness import ONE_THREAD, Processes, closest_race, compare
from benchmarks.workloads import all_workloads, find_workload

_PACKAGES = (
    "numba numpy scipy scikit-learn scikit-learn-intelex faiss-cpu superkmeans numkong "
    "bkmeans fastcluster quitefastmst kmedoids dbscan fast-hdbscan "
    "cupy-cuda12x cupy-cuda13x torch flashlib torchgmm rapids-singlecell-cu13 cuml-cu13 cuhc"
)


def describe_hardware(device):
    if device == "gpu":
        from gpu_kernels.backends.cuda import find_devices

        search = find_devices()
        if not search.devices:
            raise SystemExit(search.problem or "There is no GPU here.")
        return search.devices[0].name
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in lines if line.startswith("model name")), "CPU")
    return f"{model}, {len(os.sched_getaffinity(0))} cores"


def installed_versions():
    installed = {package.name.lower().replace("_", "-"): package for package in metadata.distributions()}
    return {name: installed[name].version for name in _PACKAGES.split() if name in installed}


def current_commit():
    return subprocess.run(
        ["git", "rev-parse", "--short", "HEAD"], capture_output=True, text=True
    ).stdout.strip()


def report(workload, timings):
    """Print one workload's table, and return its row for the results file."""
    print(f"\n{workload.name}: {workload.title}")
    seconds = {timing.contender: timing.seconds for timing in timings}
    for timing in timings:
        if not timing.seconds:
            print(f"  {timing.contender:36} {timing.failure}")
            continue
        quality = "  ".join(f"{measure} {value:.8g}" for measure, value in timing.quality.items())
        versus = f"  ({seconds[timing.matches] / timing.seconds:.1f}x)" if timing.matches else ""
        print(f"  {timing.contender:36} {timing.seconds:9.4f} s {timing.peak_mb:6} MB  {quality}{versus}")
    libraries = {(each["owner"], each["kernel"]): each for timing in timings for each in timing.blas}
    print(f"  BLAS kernels: {blas.describe(libraries.values())}")
    ours, peer = closest_race(workload, timings)
    ratio = peer and peer.seconds / ours.seconds
    print(f"  => {ratio:.1f}x {peer.contender}" if ratio else "  => no ratio", flush=True)
    return {
        "workload": workload.name,
        "work": workload.title,
        "seconds": ours and ours.seconds,
        "peer": peer and peer.contender,
        "peer_seconds": peer and peer.seconds,
        "ratio": ratio,
        "timings": [asdict(timing) for timing in timings],
    }


def save(results, path):
    """The file keeps its rows for other workloads, if they are from this hardware."""
    earlier = json.loads(path.read_text()) if path.exists() else {}
    kept = earlier["rows"] if earlier.get("device") == results["device"] else []
    rows = {row["workload"]: row for row in kept}
    rows |= {row["workload"]: row | {"commit": results["commit"]} for row in results["rows"]}
    path.write_text(json.dumps(results | {"rows": list(rows.values())}, indent=1) + "\n")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="workload names; * is a wildcard")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--rounds", type=int, default=4, help="timed calls of each contender")
    parser.add_argument("--output", type=Path, help="also add the results to this JSON file")
    parser.add_argument("--only-ours", action="store_true", help="leave the peers out")
    parser.add_argument(
        "--one-thread", action="store_true", help="hold everyone to one core, and count CPU time"
    )
    parser.add_argument("--list", action="store_true", help="name the workloads and stop")
    parser.add_argument("--hardware", action="store_true", help="name the device and stop")
    options = parser.parse_args()
    if options.hardware:
        print(describe_hardware(options.device))
        return

    available = all_workloads(options.device)
    chosen = [each for each in available if any(fnmatch(each.name, name) for name in options.patterns)]
    if not chosen:
        parser.error(f"no such workload; there are: {', '.join(each.name for each in available)}")
    if options.list:
        print("\n".join(f"{each.name:48}{each.title}" for each in chosen))
        return

    if options.one_thread:
        os.sched_setaffinity(0, [psutil.Process().cpu_num()])
        os.environ[ONE_THREAD] = "1"
    results = {"device": describe_hardware(options.device), "commit": current_commit()}
    results |= {"versions": installed_versions(), "rows": []}
    print(results["device"], results["versions"])
    processes, on_gpu = Processes(), options.device == "gpu"
    try:
        for workload in chosen:
            # On a GPU, each process would keep its pool of device memory.
            processes.stop(*(list(processes) if on_gpu else ()))
            find = partial(find_workload, options.device, workload.name)
            timings = compare(
                find, processes, options.rounds, warm_together=on_gpu, only_ours=options.only_ours
            )
            results["rows"].append(report(workload, timings))
            if options.output:
                save(results, options.output)
    finally:
        processes.stop(*list(processes))


if __name__ == "__main__":
    main()
