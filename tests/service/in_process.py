"""The application in the test's own process, with no port and no worker, for routes that run no job."""

from contextlib import ExitStack

from anyio.from_thread import start_blocking_portal
from fastapi.testclient import TestClient

from service.core.settings import Settings
from service.lifespan import started
from service.server.app import create_app
from service.storage.directory import DataDirectory
from tests.postgres import database_setting
from tests.service.server import Api


class InProcessApi(Api):
    """Use it as a context manager. An exception in a route is raised in the test, with its traceback."""

    def __init__(self, folder, **settings):
        self.data_dir = folder / "data"
        url = database_setting(self.data_dir).get("JULEI_DATABASE_URL")
        self._settings = Settings(
            data_dir=self.data_dir, database_url=url, device="cpu", workers=0, **settings
        )

    def __enter__(self):
        directory = DataDirectory(self.data_dir)
        with ExitStack() as stack:
            stack.enter_context(directory.claimed())
            portal = stack.enter_context(start_blocking_portal())
            state = stack.enter_context(portal.wrap_async_context_manager(started(self._settings, directory)))
            headers = {"Authorization": f"Bearer {(self.data_dir / 'admin.token').read_text().strip()}"}
            self.http = TestClient(create_app(state), base_url="http://127.0.0.1", headers=headers)
            self.http.portal = portal  # Requests then run on the loop that the application started on.
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()
