import pytest

from tests.postgres import Postgres, database_for
from tests.programs import require


@pytest.fixture(scope="session")
def postgres():
    """These tests' own, since they stop it."""
    require("initdb")
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def postgres_url(postgres, tmp_path):
    return database_for(tmp_path, postgres.url)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    """JULEI_DATABASE_URL, for an empty database of each kind."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else None
