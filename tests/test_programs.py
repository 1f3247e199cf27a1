import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.programs import STRICT, describe_skips


@pytest.mark.parametrize(
    ("strict", "status", "last_line"),
    [("", 0, "Skipped 1 (web page): `apt-get install chromium` adds them."), ("1", 1, "1 failed")],
)
def test_a_missing_program_is_named_and_fails_in_ci(tmp_path, strict, status, last_line):
    (tmp_path / "test_page.py").write_text(
        "from tests.programs import require\ndef test_page(): require('chromium')\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.programs", str(tmp_path)]
    env = os.environ | {"PATH": str(tmp_path), STRICT: strict, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ended = subprocess.run(command, cwd=Path(__file__).parents[1], env=env, capture_output=True, text=True)
    assert ended.returncode == status
    assert ended.stdout.splitlines()[-1].startswith(last_line)


def test_one_line_counts_every_skip():
    reasons = ["Skipped: initdb is not installed"] * 2 + ["g++ is not installed", "needs a GPU"]
    assert describe_skips(reasons) == (
        "Skipped 1 (CUDA emulator), 2 (PostgreSQL): `apt-get install g++ postgresql` adds them; "
        "and 1 that need a GPU or another kind of machine."
    )
