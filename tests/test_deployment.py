"""What the package's and the containers' files ask of the tools that read them."""

import tomllib
from importlib.metadata import version
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]


def test_versions_that_would_break_are_ruled_out():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    allowed = {each.name: each.specifier for each in map(Requirement, listed)}
    assert list(allowed["typer"].filter(["0.18.0", "0.19.0"])) == ["0.19.0"]
    tested = Version(version("distributed"))
    later = [f"{tested.major}.{tested.minor + 1}.0", f"{tested.major + 1}.1.0"]
    assert list(allowed["distributed"].filter([str(tested), *later])) == [str(tested)]


def test_compose_assumes_no_runtime_and_no_default_registry():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    cdi = yaml.safe_load((ROOT / "deploy" / "cdi.yml").read_text())["services"]
    for name in ("julei", "worker"):
        assert services[name]["runtime"] == "${CONTAINER_RUNTIME:-}"
        assert cdi[name]["devices"] == ["nvidia.com/gpu=${CDI_GPU:-all}"]
    assert services["postgres"]["image"].startswith("docker.io/")
    assert (ROOT / "Dockerfile").read_text().startswith("FROM docker.io/")
