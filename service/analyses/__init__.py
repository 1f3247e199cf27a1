"""One file per algorithm. To add one, write a `JobSpec` with an `about` in a new file here."""

import importlib
import operator
import pkgutil
from functools import cache, reduce
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, TypeAdapter

from service.analyses.base import JobSpec, registered_specs

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

SPECS = registered_specs()
if TYPE_CHECKING:
    AnySpec = JobSpec
else:
    AnySpec = reduce(operator.or_, SPECS.values())
_ADAPTER = TypeAdapter[JobSpec](Annotated[AnySpec, Field(discriminator="algorithm")])


@cache
def request_schemas() -> dict[str, dict[str, Any]]:
    """Each algorithm's JSON Schema by name, with what its spec declares."""
    return {name: spec.request_schema() for name, spec in SPECS.items()}


def load_spec(stored: dict[str, Any]) -> JobSpec:
    """Read a job's stored spec. A new field needs a default, and a changed one a migration."""
    return _ADAPTER.validate_python(stored)
