import shutil
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from gpu_kernels.backends import cuda
from service.core.settings import Settings
from service.maintenance import doctor
from tests.service.maintenance.commands import contents, julei, unpack_release, with_database

pytestmark = pytest.mark.slow


def problems(data_dir, **settings):
    """Without the slow checks of the devices."""
    findings = doctor.examine_storage(Settings(data_dir=data_dir, **settings))
    return {finding.topic: finding.message for finding in findings if finding.level == "problem"}


@pytest.fixture
def data_dir(tmp_path):
    unpack_release(tmp_path)
    with_database(tmp_path / "data")
    return tmp_path / "data"


def test_a_gpu_that_gives_wrong_answers_is_the_only_problem_beside_a_running_server(server):
    env = {"PYTHONPATH": str(Path(__file__).parents[1] / "mock_gpu")}
    env["JULEI_DATABASE_URL"] = server.env.get("JULEI_DATABASE_URL")
    ended = julei("doctor", "--data-dir", server.data_dir, **env)
    (problem,) = (line for line in ended.output.splitlines() if line.startswith("problem"))
    assert (ended.exit_code, "cuda:1" in problem, "wrong answers" in problem) == (1, True, True)
    assert all(f"ran on {device}" in ended.output for device in ("the CPU", "cuda:0"))


def test_a_gpu_that_others_hold_or_a_driver_that_is_loading_is_a_warning(tmp_path):
    env = {"PYTHONPATH": str(Path(__file__).parents[1] / "mock_gpu"), "JULEI_GPUS": "0"}
    for state, words in (("1000", "Not checked on cuda:0"), ("driver loading", "sees no GPU")):
        (card := tmp_path / "card").write_text(state)
        ended = julei("doctor", "--data-dir", tmp_path / "data", MOCK_GPU_STATE=str(card), **env)
        assert ended.exit_code == 0, ended.output
        assert any(line.startswith("warning") and words in line for line in ended.output.splitlines())


@pytest.mark.parametrize("status", [2, 46])
def test_a_full_or_busy_gpu_has_not_failed_its_kernels(monkeypatch, status):
    def open_cuda(index):
        raise type("CUDARuntimeError", (RuntimeError,), {"status": status})

    monkeypatch.setattr(cuda, "open_cuda", open_cuda)
    assert doctor._self_test(0, 1, ()) is False


def test_a_new_or_sound_directory_passes_and_is_left_alone(tmp_path, data_dir):
    before = contents(tmp_path)
    assert problems(tmp_path / "new") == problems(data_dir) == {}
    assert contents(tmp_path) == before


def test_faults_of_the_storage_are_named(data_dir, postgres_url):
    assert "JULEI_MIN_FREE_DISK" in problems(data_dir, min_free_disk=10**18)["disk"]
    assert "JULEI_DATABASE_URL" in problems(data_dir, database_url=postgres_url)["database"]
    assert "--data-dir" in problems(data_dir / "admin.token" / "data")["permissions"]
    shutil.rmtree(lost := min((data_dir / "datasets").iterdir()))
    assert lost.name in problems(data_dir)["files"]
    with (data_dir / "julei.db").open("r+b") as file:
        file.seek(20 * 4096)  # To the end, as some of the pages are free.
        file.write(b"\xff" * (Path(file.name).stat().st_size - file.tell()))
    assert "julei.db" in problems(data_dir)["database"]


def test_sqlite_on_a_network_filesystem_is_a_problem(tmp_path, postgres_url, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(tmp_path), fstype="nfs4"),
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **options: mounts)
    assert "nfs4" in problems(tmp_path / "data")["filesystem"]
    assert (
        problems(tmp_path / "data", database_url=postgres_url) == problems(Path(f"{tmp_path}-beside")) == {}
    )


def test_having_no_gpu_is_a_problem_only_if_one_is_demanded(tmp_path):
    for device, status in (("auto", 0), ("gpu", 1)):
        ended = julei("doctor", "--data-dir", tmp_path, JULEI_DEVICE=device, CUDA_VISIBLE_DEVICES="")
        assert (ended.exit_code, "needs a working GPU" in ended.output) == (status, bool(status)), (
            ended.output
        )
