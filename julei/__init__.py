"""Julei, a GPU-backed clustering service. This package is its Python client and its command."""

from importlib import import_module
from typing import TYPE_CHECKING

from julei.errors import (
    ConfigurationError,
    JobError,
    JuleiError,
    RequestError,
    RowsLeftOutWarning,
    UnreachableError,
)

__all__ = [
    "Client",
    "ConfigurationError",
    "Dataset",
    "Figure",
    "Job",
    "JobError",
    "JuleiError",
    "RequestError",
    "RowsLeftOutWarning",
    "UnreachableError",
]

if TYPE_CHECKING:
    from julei.client import Client
    from julei.datasets import Dataset
    from julei.downloads import Figure
    from julei.jobs import Job

    __version__: str
else:
    # On first use, so that `julei --help` and the server's processes do not wait for httpx and NumPy.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("julei")
        modules = {"Client": "client", "Dataset": "datasets", "Figure": "downloads", "Job": "jobs"}
        if name not in modules:
            raise AttributeError(f"module 'julei' has no attribute {name!r}")
        return getattr(import_module(f"julei.{modules[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
