"""The limits of cgroups, on made-up trees of /proc and /sys."""

import os
import resource
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from service.core import cgroups, host
from service.core.settings import Settings

GB = 10**9
V2 = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = (
    "33 32 0:30 {top} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "35 32 0:32 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "36 32 0:33 {top} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
    "42 32 0:39 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw"
)
UNLIMITED_V1 = 9223372036854771712


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Puts this process in some groups, on 64 cores and 100 GB. Returns its budget and threads."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=100 * GB))
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (resource.RLIM_INFINITY,) * 2)
    for name in ("memory_limit", "cpu_quota"):
        monkeypatch.setattr(cgroups, name, partial(getattr(cgroups, name), tmp_path))

    def join(mounts, groups, files):
        files = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
        for name, value in (files | {"proc/self/mountinfo": mounts, "proc/self/cgroup": groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")
        return host.memory_budget(Settings()) / GB, host.threads_per_worker(Settings())

    return join


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"lab/julei/memory.max": "max", "lab/julei/cpu.max": "max 100000"}, (80, 64)),
        ({"lab/julei/memory.max": 10 * GB, "lab/julei/cpu.max": "250000 100000"}, (8, 3)),
        ({"lab/julei/memory.max": 10 * GB, "lab/memory.max": 5 * GB}, (4, 64)),
        ({"lab/julei/cpu.max": "800000 100000", "lab/cpu.max": "100000 50000"}, (80, 2)),
        ({"lab/julei/memory.max": 10 * GB, "lab/julei/memory.high": 5 * GB}, (4, 64)),
        ({"memory.low": GB, "lab/julei/memory.low": GB, "lab/julei/memory.min": GB}, (80, 64)),
        ({"lab/other/memory.max": GB, "lab/julei/child/cpu.max": "100000 100000"}, (80, 64)),
        ({"lab/memory.max": 500 * GB, "lab/cpu.max": "12800000 100000"}, (80, 64)),
    ],
)
def test_the_least_limit_of_a_v2_group_and_its_ancestors_holds(machine, files, expected):
    assert machine(V2, "0::/lab/julei", files) == expected


def test_each_v1_controller_has_a_group_of_its_own(machine):
    groups = "4:memory:/slurm/job/step\n3:cpuset:/other\n2:cpu,cpuacct:/batch\n0::/"
    files = {
        "memory/memory.limit_in_bytes": UNLIMITED_V1,
        "memory/slurm/job/memory.limit_in_bytes": 10 * GB,
        "memory/slurm/job/step/memory.limit_in_bytes": UNLIMITED_V1,
        "memory/slurm/job/step/memory.soft_limit_in_bytes": GB,
        "cpu,cpuacct/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/cpu.cfs_period_us": 100_000,
        "cpu,cpuacct/batch/cpu.cfs_quota_us": 400_000,
        "cpu,cpuacct/batch/cpu.cfs_period_us": 100_000,
    }
    assert machine(V1.format(top="/"), groups, files) == (8, 4)


def test_a_container_finds_its_limit_at_the_top_of_its_mount(machine):
    assert machine(V2, "0::/", {"memory.max": 5 * GB, "cpu.max": "50000 100000"}) == (4, 1)
    files = {"memory/memory.limit_in_bytes": 10 * GB}
    assert machine(V1.format(top="/docker/abc"), "4:memory:/docker/abc", files) == (8, 64)


def test_without_cgroups_there_is_no_limit(tmp_path):
    assert (cgroups.memory_limit(tmp_path), cgroups.cpu_quota(tmp_path)) == (None, None)


def test_processes_under_one_limit_share_one_budget(machine):
    def memory_id(group):
        machine(V2, f"0::/{group}", {"lab/memory.max": 10 * GB, "lab/own/memory.max": GB})
        return host.memory_id(Settings())

    assert memory_id("lab/a") == memory_id("lab/b")
    assert memory_id("free/a") == memory_id("free/b")
    assert len({memory_id("lab/a"), memory_id("lab/own"), memory_id("free/a")}) == 3
