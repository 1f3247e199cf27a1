"""What the server's handles on the workers of one host have in common."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PosixPath
from typing import TypeVar

from distributed import Client

from service.workers.common.host_protocol import Command, HostResources

T = TypeVar("T")


@dataclass(frozen=True)
class HostContext:
    resources: HostResources
    name: str | None  # None for the server's own machine
    memory_name: str  # that of the first host to draw on the same memory
    server_root: Path
    client: Client
    send_command: Callable[[Command], None]
    on_change: Callable[[], None]

    def relocated(self, message: T) -> T:
        """The message, with each of its paths as the host has the data directory mounted."""
        if self.resources.root == self.server_root:
            return message

        def move(path: Path) -> tuple[type[Path], tuple[str]]:
            return Path, (str(self.resources.root / path.relative_to(self.server_root)),)

        pickler = pickle.Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = {PosixPath: move}
        pickler.dump(message)
        copy: T = pickle.loads(buffer.getvalue())
        return copy
