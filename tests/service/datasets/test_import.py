"""Importing reads regular files beneath a granted folder, and nothing else."""

import os
from pathlib import Path

import numpy as np
import pytest

from gpu_kernels import InputError
from service.datasets.importing import open_granted
from tests.service.accounts.people import new_user
from tests.service.helpers import blobs, refusal

TEXT = "x;y\n1;2\n3;4\n"


def grant(server, folder, user="admin"):
    return server.http.post("/v1/grants", json={"user": user, "path": str(folder)})


def try_import(server, path, **options):
    return server.http.post("/v1/datasets/import", json={"path": str(path)}, params=options)


@pytest.fixture
def lab(server, tmp_path):
    """A granted folder, beside one that is not."""
    for name in ("lab", "lab2"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.csv").write_text(TEXT)
    assert grant(server, tmp_path / "lab").status_code == 201
    yield tmp_path / "lab"
    for item in server.get("/v1/grants").json()["items"]:
        server.http.delete(f"/v1/grants/{item['id']}")


def test_importing_lasts_as_long_as_the_grant(server, lab):
    (item,) = server.get("/v1/grants").json()["items"]
    assert (item["user"], item["path"]) == ("admin", str(lab))
    assert grant(server, lab).json() == item
    assert try_import(server, lab / "a.csv", header_row="none").json()["n_rows"] == 3
    assert server.http.delete(f"/v1/grants/{item['id']}").status_code == 204
    assert "admin grants" in refusal(try_import(server, lab / "a.csv"), "not_granted", 403)


def test_a_dataset_and_its_source_never_affect_each_other(server, lab):
    array = blobs().astype("f2")
    array[5, 1] = np.nan
    np.save(source := lab / "a.npy", array)
    content = source.read_bytes()
    first, second = (try_import(server, source).json() for _ in range(2))
    assert (first["name"], first["dtype"], first["columns"][1]["missing"]) == ("a.npy", "float16", 1)
    server.http.delete(f"/v1/datasets/{first['id']}")
    assert source.read_bytes() == content
    source.write_bytes(b"")
    assert server.get(f"/v1/datasets/{second['id']}/rows").json()["rows"][0] == array[0].tolist()


def test_there_is_no_way_out(server, lab):
    outside = lab.with_name("lab2")
    (lab / "file.csv").symlink_to(outside / "a.csv")
    (lab / "folder").symlink_to(outside)
    (lab / "hard.csv").hardlink_to(outside / "a.csv")
    (lab / "inside.csv").symlink_to("a.csv")
    for path in (
        outside / "a.csv",
        outside / "absent.csv",
        "../lab2/a.csv",
        "file.csv",
        "folder/a.csv",
        "hard.csv",
    ):
        assert refusal(try_import(server, lab / path), "not_granted", 403)
    assert try_import(server, lab / "inside.csv").status_code == 201


def test_only_regular_files(server, lab):
    os.mkfifo(lab / "pipe.csv")
    for path in (lab, lab / "pipe.csv", lab / "absent.csv", lab / ("a" * 300)):
        assert refusal(try_import(server, path), "invalid_path")
    for path in ("a.csv", f"{lab}/a\0.csv"):
        assert refusal(try_import(server, path), "invalid_request")


def test_never_the_data_directory(server, lab, points):
    assert refusal(grant(server, server.data_dir / "datasets"), "invalid_path")
    assert grant(server, server.data_dir.parent).status_code == 201
    reply = try_import(server, server.data_dir / "datasets" / points["id"] / "features.npy")
    assert "data directory" in refusal(reply, "not_granted", 403)


@pytest.mark.parametrize("swapped", ["sub", "sub/a.csv"])
def test_a_link_swapped_in_after_the_check_is_not_followed(tmp_path, monkeypatch, swapped):
    for name in ("lab/sub", "other/sub", "data"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "a.csv").write_text(TEXT)

    def resolve_then_swap(path):
        (tmp_path / "lab" / swapped).rename(tmp_path / "moved")
        (tmp_path / "lab" / swapped).symlink_to(tmp_path / "other" / swapped)
        return Path(path)

    opening = open_granted(str(tmp_path / "lab/sub/a.csv"), [str(tmp_path / "lab")], tmp_path / "data")
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "realpath", resolve_then_swap)
        with pytest.raises(InputError), opening:
            pass


def test_grants_are_for_admins_to_make(server, lab):
    assert refusal(grant(server, lab, user="nobody"), "unknown_user")
    assert refusal(grant(server, lab / "a.csv"), "invalid_path")
    user = new_user(server)
    assert refusal(grant(user, lab), "forbidden", 403)
    assert refusal(user.http.delete("/v1/grants/any"), "forbidden", 403)
