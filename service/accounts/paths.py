from typing import Annotated

from pydantic import AfterValidator, Field


def _absolute(path: str) -> str:
    if not path.startswith("/") or "\0" in path:
        raise ValueError("must be an absolute path on the server, such as /srv/lab/data.npy")
    return path


ServerPath = Annotated[str, Field(max_length=4096), AfterValidator(_absolute)]
