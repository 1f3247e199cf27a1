"""Everything that needs a GPU, in parts of under ten minutes: `python scripts/prove_gpu.py [PART ...]`.

Each part's log and results go to the output folder. Only `service` needs the server's dependencies.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

PART_SECONDS = 570
ON_THE_GPU = "not cpu and not test_cuda_compile and not planted"


def commands(output):
    pytest = [sys.executable, "-m", "pytest", "-q"]
    numerics = [*pytest, "tests/numerics", "-n", str(min(os.cpu_count(), 10)), "-k", ON_THE_GPU]
    benchmark = [sys.executable, "-m", "benchmarks", "--device", "gpu", "--rounds", "3"]
    results = ["--output", str(output / "gpu.json")]

    def sanitized(tool):
        sanitizer = [
            "compute-sanitizer",
            "--tool",
            tool,
            "--target-processes",
            "all",
            "--error-exitcode",
            "9",
        ]
        return [*sanitizer, *numerics, "-m", "not large"]

    return {
        "tests": numerics,
        "large": [*pytest, "tests/large", "-k", "cuda"],
        "memcheck": sanitized("memcheck"),
        "racecheck": sanitized("racecheck"),
        "service": [*pytest, "tests/service/test_one_gpu.py", "-k", "real"],
        "headline": [*benchmark, *results, "kmeans-*", "gmm-*", "distances-*"],
        "others": [
            *benchmark,
            *results,
            "tree-*",
            "*dbscan*",
            "knn",
            "kmedoids",
            "silhouette",
            "svm",
            "dunn",
        ],
        "crossover": [*benchmark, "--output", str(output / "crossover.json"), "crossover/*"],
    }


def run(command, log):
    """`timeout` also ends the processes that the command started."""
    with log.open("w") as file:
        limited = ["timeout", "--kill-after", "10", str(PART_SECONDS), *command]
        environment = os.environ | {"JULEI_TEST_CUDA": "gpu"}
        return subprocess.run(limited, stdout=file, stderr=file, env=environment).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(commands(Path()))}; default: all")
    parser.add_argument("--output", type=Path, default=Path("gpu-proof"))
    options = parser.parse_args()
    parts = commands(options.output)
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    if subprocess.run([sys.executable, "-m", "benchmarks", "--device", "gpu", "--hardware"]).returncode:
        return 1
    options.output.mkdir(parents=True, exist_ok=True)
    statuses = []
    for name in options.parts or parts:
        start, log = time.monotonic(), options.output / f"{name}.log"
        statuses.append(run(parts[name], log))
        print(f"== {name}: exit {statuses[-1]} after {time.monotonic() - start:.0f} s; see {log}")
        print(*log.read_text().splitlines()[-8:], sep="\n", flush=True)
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
