"""Rewrite the tables of docs/ from benchmarks/results/: `python -m benchmarks.publish`."""

import json
import re
from pathlib import Path

from benchmarks.harness import OURS, OURS_COLD

ROOT = Path(__file__).parent.parent
TARGET = 2


def milliseconds(seconds):
    if seconds is None:
        return ""
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:.3g}"


def line(row, device):
    timings = {timing["contender"]: timing for timing in row["timings"]}
    if device == "gpu":
        extra = milliseconds(timings.get(OURS_COLD, {}).get("seconds"))
    else:
        extra = " / ".join(str(timings[name]["peak_mb"]) for name in (OURS, row["peer"]) if name)
    ratio = "" if row["ratio"] is None else f"{row['ratio']:.1f}"
    ratio = f"**{ratio}**" if ratio and float(ratio) < TARGET else ratio
    ours, theirs = milliseconds(row["seconds"]), milliseconds(row["peer_seconds"])
    return [f"`{row['workload']}`", row["work"], ours, row["peer"] or "none", theirs, ratio, extra]


def rows_of(device):
    return json.loads((ROOT / "benchmarks" / "results" / f"{device}.json").read_text())["rows"]


def speed_table(device, rows):
    extra = "Host to host, ms" if device == "gpu" else "Peak MB, Julei / peer"
    head = [["Workload", "Work", "Julei, ms", "Fastest peer", "Peer, ms", "Ratio", extra]]
    head.append(["---", "---", "--:", "---", "--:", "--:", "--:"])
    return head + [line(row, device) for row in rows]


def quality_table(rows):
    """The default k-means fits: each contender's time, and its objective against the lowest."""
    names = [OURS, "scikit-learn", "bkmeans"]
    lines = [["Work", "Julei", *names[1:]], ["---", "--:", "--:", "--:"]]
    for row in rows:
        timings = {timing["contender"]: timing for timing in row["timings"] if timing["seconds"]}
        if set(names) <= set(timings):
            objectives = [timings[name]["quality"]["objective"] for name in names]
            cells = (
                f"{milliseconds(timings[name]['seconds'])} ms, +{objective / min(objectives) - 1:.2%}"
                for name, objective in zip(names, objectives, strict=True)
            )
            lines.append([row["work"].removesuffix(", default fit"), *cells])
    return lines


def tables():
    """By the name in the comment that marks each one's place. A headline workload's name has no slash."""
    cpu = rows_of("cpu")
    return {
        "cpu headlines": speed_table("cpu", [row for row in cpu if "/" not in row["workload"]]),
        "cpu shapes": speed_table("cpu", [row for row in cpu if "/" in row["workload"]]),
        "k-means quality": quality_table(cpu),
        "gpu": speed_table("gpu", rows_of("gpu")),
    }


if __name__ == "__main__":
    for page in (ROOT / "docs" / "performance.md", ROOT / "docs" / "benchmarks.md"):
        text = page.read_text()
        for name, lines in tables().items():
            table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
            text = re.sub(rf"(?<=<!-- {name} -->\n)(\|.*\n)*", table, text)
        page.write_text(text)
