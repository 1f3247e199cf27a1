import pytest

from tests.programs import require
from tests.service.server import Server
from tests.web.browser import Visitor, chromium


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """Under a sub-path, as behind a proxy, so that every test would catch an address that is not relative."""
    env = {"JULEI_PUBLIC_URL": "http://lab.example.org/julei"}
    with Server(tmp_path_factory.mktemp("site"), "--device", "cpu", env=env) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture(scope="package")
def browser():
    require("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def window(browser, site):
    """Opens browser windows, and fails the test if any of them saw a fault."""
    visitors = []

    def open_window(**options):
        visitors.append(Visitor(browser, f"{site.url}/julei", **options))
        return visitors[-1]

    yield open_window
    for visitor in visitors:
        visitor.context.close()
    assert [fault for visitor in visitors for fault in visitor.faults] == []


@pytest.fixture
def admin(window, site):
    visitor = window()
    visitor.sign_in(site.token)
    return visitor
