"""Programs that some tests need, and a pytest plugin that ends a run by naming those that were missing."""

import os
import re
import shutil
from pathlib import Path

import pytest

STRICT = "JULEI_TEST_NEEDS_PROGRAMS"  # CI sets it, so that no test goes unrun there.
# Each program's Debian package, and what its tests cover.
_PACKAGES = {
    "g++": ("g++", "CUDA emulator"),
    "chromium": ("chromium", "web page"),
    "nginx": ("nginx", "proxy"),
    "initdb": ("postgresql", "PostgreSQL"),
    "openssl": ("openssl", "TLS"),
    "curl": ("curl", "shell examples"),
}
_MISSING = re.compile(r"(\S+) is not installed$")


def find(program):
    """Its path, or None. Debian keeps nginx and PostgreSQL's programs off a user's PATH."""
    postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    return shutil.which(program, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *postgres]))


def require(program):
    """Its path. Without it the test is skipped, or fails in CI."""
    stop = pytest.fail if os.environ.get(STRICT) else pytest.skip
    return find(program) or stop(f"{program} is not installed")


def describe_skips(reasons):
    missing = [match[1] for reason in reasons if (match := _MISSING.search(reason)) and match[1] in _PACKAGES]
    counts = [f"{missing.count(name)} ({topic})" for name, (_, topic) in _PACKAGES.items() if name in missing]
    packages = " ".join(package for name, (package, _) in _PACKAGES.items() if name in missing)
    parts = [f"{', '.join(counts)}: `apt-get install {packages}` adds them"] if missing else []
    if n_others := len(reasons) - len(missing):
        parts.append(f"{n_others} that need a GPU or another kind of machine")
    return f"Skipped {'; and '.join(parts) or 'nothing'}."


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput") and (skipped := reporter.stats.get("skipped")):
        reporter.line(describe_skips([report.longrepr[2] for report in skipped]))
