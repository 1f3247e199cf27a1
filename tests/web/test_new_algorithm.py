"""One new file in `service/analyses/` reaches the API, the command and the page, with no other edit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import service
from tests.service.helpers import as_csv, blobs, refusal
from tests.service.openapi import example_bodies
from tests.service.server import Server

pytestmark = pytest.mark.slow

TABLE = as_csv(["a", "b", "c"], blobs(30).tolist())


@pytest.fixture(scope="module")
def site(tmp_path_factory, pytestconfig):
    """A server that runs from a copy of the package, which has the toy's spec too."""
    root = tmp_path_factory.mktemp("toy")
    shutil.copytree(Path(service.__file__).parent, root / "service")
    shutil.copy(Path(__file__).with_name("toy_spec.py"), root / "service/analyses/toy.py")
    env = {
        "PYTHONPATH": f"{root}{os.pathsep}{pytestconfig.rootpath}",
        "JULEI_PUBLIC_URL": "http://lab.example.org/julei",
    }
    with Server(root, "--device", "cpu", env=env, cwd=root) as server:
        yield server
    assert "Traceback" not in server.log


def test_the_api_lists_validates_runs_and_draws_it(site):
    schemas = site.get("/v1/algorithms").json()
    assert list(schemas)[-1] == "toy"
    declared = {"title": "Round robin", "inputs": ["table"], "outputs": ["labels"], "own_fields": ["n_piles"]}
    assert declared.items() <= schemas["toy"].items()
    examples = example_bodies(site.get("/openapi.json").json()["paths"]["/v1/jobs"]["post"])
    assert {"dataset": "DATASET_ID", "algorithm": "toy", "n_piles": 3} in examples

    dataset = site.upload(TABLE)
    assert "n_piles" in refusal(site.try_job(dataset, "toy", n_piles=10), "invalid_request")
    distances = site.upload("0,1,2\n1,0,3\n2,3,0\n", kind="distances")
    assert "toy" not in refusal(site.try_job(distances, "toy"), "needs_coordinates").partition("Use")[2]
    job = site.run(dataset, "toy", n_piles=3)
    assert job["result"]["sizes"] == [10, 10, 10]
    assert site.get(f"/v1/jobs/{job['id']}/plots/scatter.json").json()["title"] == "Round robin, 3 clusters"


def test_the_command_has_its_flag(site, tmp_path):
    def julei_run(*arguments):
        env = site.env | {"JULEI_URL": site.url, "JULEI_TOKEN": site.token}
        command = [sys.executable, "-m", "julei", "run", *arguments]
        return subprocess.check_output(command, env=env, cwd=tmp_path, text=True)

    (tmp_path / "table.csv").write_text(TABLE)
    usage = " ".join(julei_run("toy", "--help").split())
    assert "--n-piles N How many clusters to deal into." in usage
    assert "The citation of this test." in usage
    job = json.loads(julei_run("toy", "table.csv", "--n-piles", "5", "--json"))
    assert job["result"]["sizes"] == [6] * 5


def test_the_page_has_its_form(admin, site):
    admin.upload("table.csv", TABLE)
    admin.field("Other methods").select_option(label="Round robin")
    expect(admin.page.get_by_text("Deal the rows into clusters in turn.")).to_be_visible()
    admin.field("N piles").fill("3")
    assert site.job({"id": admin.run()})["result"]["sizes"] == [10, 10, 10]
    expect(admin.page.get_by_role("heading", name="Round robin")).to_be_visible()
    expect(admin.page.get_by_role("link", name="Split Cluster 0 further")).to_be_visible()
