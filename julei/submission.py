"""Submitting a job: upload its data, build its spec, and post it."""

import json
import secrets
from typing import Any

from julei.base_client import BaseClient
from julei.datasets import Data, upload_dataset
from julei.specs import job_spec
from julei.uploads import ReadOptions


class Submission:
    """One job's request. It has an idempotency key, so posting it again returns the same job."""

    def __init__(
        self, client: BaseClient, data: "Data | None", algorithm: str, fields: dict[str, Any]
    ) -> None:
        if not isinstance(algorithm, str):
            raise TypeError('The data comes first, then the algorithm: run(data, "kmeans", k=3).')
        self.dataset, fields = None, dict(fields)
        if data is not None:
            options = {name: fields.pop(name) for name in ReadOptions.__annotations__ if name in fields}
            self.dataset = upload_dataset(client, data, options)
        if fields.get("against") is not None:
            fields["against"] = upload_dataset(client, fields["against"], {})
        # httpx would reject a NaN without saying in which field. The server names the field.
        self._body = json.dumps(job_spec(algorithm, self.dataset, fields))
        self._client, self._key = client, secrets.token_hex(16)

    def post(self, wait_seconds: float = 0) -> dict[str, Any]:
        headers = {
            "Idempotency-Key": self._key,
            "Prefer": f"wait={wait_seconds}",
            "Content-Type": "application/json",
        }
        return dict(self._client.request("POST", "/v1/jobs", content=self._body, headers=headers))
