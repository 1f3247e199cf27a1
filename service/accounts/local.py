"""How a command on the server's own machine finds it, knowing only the data directory."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from service.storage.directory import DataDirectory, write_secret


def announce(directory: DataDirectory, url: str) -> None:
    write_secret(_address_file(directory), f"{url}\n{os.getpid()}\n".encode())


def running_url(directory: DataDirectory) -> str | None:
    """The file outlives its server. By then the port may be another user's, who must not get the token."""
    path = _address_file(directory)
    with suppress(OSError, ValueError, psutil.Error):
        url, pid = path.read_text().split()
        process = psutil.Process(int(pid))
        ports = [item.laddr.port for item in process.net_connections() if item.status == psutil.CONN_LISTEN]
        if process.uids().effective == path.stat().st_uid and int(url.rpartition(":")[2]) in ports:
            return url
    return None


def _address_file(directory: DataDirectory) -> Path:
    return directory.root / "server.url"
