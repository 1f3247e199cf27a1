import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from julei.cli.flags import fields_of, flag_of
from julei.cli.output import print_table
from julei.cli.saving import plan_outputs
from julei.cli.values import parse
from julei.logins import logins_file
from service.analyses import SPECS
from tests.service.helpers import same_partition
from tests.service.server import eventually

on_a_server = pytest.mark.usefixtures("configured", "towns")


@pytest.mark.parametrize(
    ("algorithm", "field", "text", "value"),
    [
        ("kmeans", "k", "3", 3),
        ("kmeans", "k", "2-4,8", [2, 3, 4, 8]),
        ("kmeans", "k", "[2, 3]", [2, 3]),
        ("kmeans", "columns", '2019-2020, "a, b",[Na],7', ["2019-2020", "a, b", "[Na]", "7"]),
        ("kmeans", "columns", "[Na]", ["[Na]"]),
        ("kmeans", "init", "sample", "sample"),
        (
            "kmeans",
            "init",
            'rows=Chad,4,"5","x=y","Korea, Rep."',
            {"rows": ["Chad", 4, "5", "x=y", "Korea, Rep."]},
        ),
        ("kmeans", "init", "centers=[[0,1],[2,3]]", {"centers": [[0, 1], [2, 3]]}),
        ("kmeans", "rows", "job=007,cluster=-1", {"job": "007", "cluster": -1}),
        ("kmeans", "transform", "arcsinh=5,150", {"arcsinh": [5, 150]}),
        (
            "diana",
            "types",
            'a=ordinal=low,high,"b, c"=ratio',
            {"a": {"ordinal": ["low", "high"]}, "b, c": "ratio"},
        ),
        ("diana", "weights", "1,0.5", [1, 0.5]),
        ("diana", "cut", "inconsistency=0.8,depth=3", {"inconsistency": 0.8, "depth": 3}),
    ],
)
def test_typed_values(algorithm, field, text, value):
    assert parse(text, fields_of(SPECS[algorithm].model_json_schema())[field]) == value


@pytest.mark.parametrize(
    ("text", "kind", "options"),
    [
        ("Scatter_3D.png", "scatter3d", {}),
        ("heat-map.png", "heatmap", {}),
        ("k distance.png", "k_distance", {}),
        ("a.png:scatter:x=Na (mg/L):y=v1.b", "scatter", {"x": "Na (mg/L)", "y": "v1.b"}),
        ("sweep.png:title=Fig. 1: k, 1:10:dpi=90", "sweep", {"title": "Fig. 1: k, 1:10", "dpi": "90"}),
    ],
)
def test_which_figure_is_meant(text, kind, options):
    [saving] = plan_outputs([], [text], [])
    assert (str(saving.path), saving.name, saving.options) == (text.partition(":")[0], kind, options)


@on_a_server
def test_every_field_of_every_algorithm_has_a_flag(command):
    listing = command("run").stdout
    for algorithm, spec in SPECS.items():
        assert algorithm in listing
        text = command(f"run {algorithm} --help").stdout
        fixed = {"algorithm", "dataset", "centers_of", "transpose"}
        assert all(flag_of(name) in text for name in [*spec.model_fields.keys() - fixed, "sheet"])


@on_a_server
def test_run_prints_a_summary_and_saves_files(command):
    files = "--output out.xlsx --array centers.csv --array l.npy:labels --plot my-silhouette.png"
    summary = command(f"run kmeans towns.csv --k 2-4 --standardize zscore {files}").stdout
    assert all(text in summary for text in ("chosen", "silhouette", "town ", "high a", "names the rows"))
    assert same_partition(pd.read_excel("out.xlsx", engine="calamine")["cluster"], np.arange(90) % 3)
    assert np.load("l.npy").tolist() == pd.read_excel("out.xlsx", engine="calamine")["cluster"].tolist()
    assert np.loadtxt("centers.csv", delimiter=",").shape == (3, 3)
    assert Path("my-silhouette.png").read_bytes().startswith(b"\x89PNG")


@on_a_server
def test_json_holds_what_the_flags_said(command):
    flags = "--k 2 --k 3-4 --k 6 --no-scores --columns a --columns b --name-column '' --json"
    job = json.loads(command(f"run hierarchical towns.csv {flags}").stdout)
    assert job["spec"]["cut"]["k"] == [2, 3, 4, 6]
    assert (job["spec"]["scores"], job["spec"]["columns"]) == (False, ["a", "b"])
    assert job["dataset_notes"] == []


@on_a_server
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("kmeen towns.csv", "Choose from kmeans"),
        ("kmeans towns.csv", "--k is required"),
        ("kmeans --k 3", "Name the DATA"),
        ("kmeans towns.csv --k 8-2", "'8-2' is not"),
        ("kmeans towns.csv --k 3 --standardize z", "zscore"),
        ("kmeans towns.csv --k 3 --eps 1", "--eps"),
        ("kmeans towns.csv --k 3 --output ./towns.csv", "is the input"),
        ("kmeans towns.csv --k 3 --array link.csv:labels", "is the input"),
        ("kmeans towns.csv --k 3 --output a.csv --output ./a.csv", "twice"),
        ("kmeans towns.csv --k 3 --output absent/a.csv", "no folder"),
        ("kmeans towns.csv --k 3 --output a.doc", ".xlsx"),
        ("kmeans towns.csv --k 3 --plot figure.png", "Which figure"),
        ("kmeans towns.csv --k 3 --plot heatmap_with_dendrogram.png", "Which figure"),
        ("kmeans towns.csv --k 3 --plot a.png:scatter:heatmap", "'heatmap' is not"),
        ("kmeans towns.csv --k 3 --plot scatter.png:path=b.png", "'path=b.png' is not"),
        ("kmeans towns.csv --k 3 --no-wait --output a.csv", "jobs fetch"),
    ],
)
def test_wrong_arguments_are_refused_before_any_work(command, proxy, monkeypatch, arguments, message):
    monkeypatch.setenv("JULEI_URL", proxy.url)
    Path("link.csv").symlink_to("towns.csv")
    assert message in command(f"run {arguments}", 2).stderr
    assert proxy.requests == ["GET /v1/algorithms"]


@on_a_server
def test_failures_exit_with_1_and_lose_nothing(command):
    assert "absent.csv: No such file" in command("run kmeans absent.csv --k 3", 1).stderr
    assert "90" in command("run kmeans towns.csv --k 91", 1).stderr
    failed = command("run kmeans towns.csv --k 3 --array linkage.csv --array labels.csv", 1)
    assert "linkage.csv was not saved" in failed.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["labels.csv", "towns.csv"]


@on_a_server
def test_users_text_cannot_drive_the_terminal(command, towns):
    text = "\x1b[31m[red]\x9b\u202e\a中"
    towns.rename(index=lambda name: text + name, columns={"a": text}).to_csv(f"{text}.csv")
    job = json.loads(command(f"run kmeans {text}.csv --k 3 --json").stdout)
    dataset = job["spec"]["dataset"]
    for line in (
        f"jobs show {job['id']}",
        "datasets",
        f"datasets show {dataset}",
        f"datasets delete {dataset}",
    ):
        output = command(line).output
        assert "\\x1b[31m[red]\\x9b\\u202e\\x07中" in output
        assert output.replace("\n", "").isprintable()
    assert command(f"run kmeans {text}.tsv --k 3", 1).output.strip().isprintable()


def test_a_narrow_terminal_crops_nothing(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(["k", "log_likelihood", "bic", "aic", "words"], [[2, -4740.0, 9571.0, 9512.0, "long " * 9]])
    words = capsys.readouterr().out.split()
    assert {"2", "-4740", "9571", "9512"} < set(words)
    assert words.count("long") == 9


@on_a_server
def test_jobs_and_datasets(command):
    dataset = json.loads(command("datasets upload towns.csv --delimiter , --json").stdout)["id"]
    assert dataset in command("datasets list --limit 0").stdout
    endless = command(f"run gmm {dataset} --k 3 --tol 0 --max-iter 1000000000 --no-wait").stdout.strip()
    assert "progress" in command(f"jobs show {endless}").stdout
    assert "cancelled" in command(f"jobs cancel {endless}").stdout
    assert "cancelled" in command(f"jobs fetch {endless}", 1).stderr
    job = command(f"run kmeans {dataset} --k 3 --no-wait").stdout.strip()
    assert "is the input" in command(f"jobs fetch {job} --output towns.csv", 2).stderr
    assert "is the input" in command(f"run kmeans {dataset} --k 3 --output towns.csv", 2).stderr
    command(f"jobs fetch {job} --output out.csv")
    assert len(pd.read_csv("out.csv")) == 90
    assert [item["id"] for item in json.loads(command("jobs --limit 2 --json").stdout)] == [job, endless]
    command(f"datasets delete {dataset}")
    assert "n_clusters" in command(f"jobs show {job}").stdout
    command(f"jobs delete {job} {endless}")
    assert job not in command("jobs").stdout


def test_login_checks_the_token_and_logout_forgets_it(command, server, proxy):
    assert "julei login" in command("jobs", 1).stderr
    command(f"login {proxy.url}", 1, stdin="wrong\n")
    assert not logins_file().exists()
    output = command(f"login {proxy.url}", stdin=f"{server.token}\n").output
    assert "as admin" in output
    assert server.token not in output
    command("jobs")
    assert proxy.requests[-1] == "GET /v1/jobs"
    command("logout")
    assert server.token not in logins_file().read_text()


@on_a_server
def test_ctrl_c_cancels_the_job(client):
    before = set(client.jobs())
    line = ["run", "gmm", "-", "--k", "3", "--tol", "0", "--max-iter", "1000000000"]
    with Path("towns.csv").open() as data:
        process = subprocess.Popen([sys.executable, "-m", "julei", *line], stdin=data, stderr=subprocess.PIPE)
    [job] = eventually(lambda: set(client.jobs()) - before)
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate()[1]
    assert (process.returncode, job.state) == (130, "cancelled")


@on_a_server
def test_a_slight_difference_sets_no_cluster_apart(command, towns):
    towns.assign(even=np.arange(90) // 3 / 1000).to_csv("towns.csv")
    clusters = command("run kmeans towns.csv --k 3 --columns a,b,even").stdout
    assert "high " in clusters
    assert "even (" not in clusters


@on_a_server
def test_a_scored_columns_groups_keep_their_labels(command, towns):
    towns.assign(batch=[7, 7, 1] * 30).to_csv("towns.csv")
    lines = command("run evaluate towns.csv --label-column batch").stdout.splitlines()
    assert {("1", "30"), ("7", "60")} < {tuple(line.split()[:2]) for line in lines}


def test_the_version_and_slips_of_the_hand(command, server, configured, monkeypatch):
    assert command("--version").output == f"julei {server.get('/v1/system').json()['version']}\n"
    monkeypatch.setenv("JULEI_USER_DISC", "1GB")
    assert "Did you mean JULEI_USER_DISK?" in command(f"token --data-dir {server.data_dir}").stderr
    monkeypatch.setenv("JULEI_TOKEN", server.token[:-1])
    assert "does not know that token" in command("jobs", status=1).stderr


@on_a_server
@pytest.mark.filterwarnings("error::julei.RowsLeftOutWarning")
def test_missing_is_sent_only_if_it_was_typed(command, towns):
    towns.assign(c=[*towns["c"][:10], *[-9999] * 80]).to_csv("filled.csv")
    line = "run kmeans filled.csv --k 2 --na-values -9999,NA"
    assert "'c' lacks 80" in command(line, status=1).output
    assert sum(json.loads(command(f"{line} --missing drop --json").stdout)["result"]["sizes"]) == 10
