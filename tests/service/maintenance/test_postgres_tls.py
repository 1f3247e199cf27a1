"""The manual's URL for PostgreSQL, against a server with a certificate."""

import re
import shutil
import subprocess
from pathlib import Path

import psycopg
import pytest

from service.core.settings import Settings
from service.maintenance import doctor
from tests.postgres import Postgres
from tests.programs import require

pytestmark = pytest.mark.slow

MANUAL = Path(__file__).parents[3] / "docs" / "operations.md"


def test_the_documented_url_verifies_the_server(tmp_path):
    def database_finding(url):
        findings = doctor.examine_storage(Settings(data_dir=tmp_path / "data", database_url=url))
        return next(finding for finding in findings if finding.topic == "database")

    require("initdb")
    require("openssl")
    with Postgres() as postgres:
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            folder = Path(connection.execute("SHOW data_directory").fetchone()[0])
            connection.execute("ALTER SYSTEM SET ssl = on")
        request = (
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout server.key -out server.crt"
        )
        subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
        for name in ("server.key", "server.crt"):
            shutil.chown(folder / name, folder.stat().st_uid)
        postgres.stop()
        postgres.start()

        query = re.search(r"JULEI_DATABASE_URL='[^?]*(\?.*sslrootcert=)", MANUAL.read_text())[1]
        assert database_finding(f"{postgres.url}{query}{folder / 'server.crt'}").level == "ok"
        assert "root certificate" in database_finding(f"{postgres.url}?sslmode=verify-full").message
