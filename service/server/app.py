"""The FastAPI application: every feature's routes, behind the middleware."""

from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic import TypeAdapter

from service.api.errors import MEDIA_TYPE, install_error_handlers
from service.api.middleware import DOCS_ASSETS, GuardMiddleware
from service.api.routes import accounts, datasets, exports, jobs, plots, system
from service.api.web import routes as web
from service.core.problems import Problem
from service.lifespan import AppState

_DESCRIPTION = (
    "Upload a dataset, submit a job, and download its results. To try the examples, press **Authorize** and "
    "paste your token, then put the ids that you get in place of `DATASET_ID` and `JOB_ID`."
)


def create_app(parts: AppState) -> FastAPI:
    # Declaring 4XX also keeps FastAPI from documenting a 422 body that this server never sends.
    error: dict[str, Any] = {
        "description": "A refusal",
        "content": {MEDIA_TYPE: {"schema": TypeAdapter(Problem).json_schema()}},
    }
    app = FastAPIOffline(
        title="Julei",
        version=system.VERSION,
        description=_DESCRIPTION,
        redoc_url=None,
        static_url=DOCS_ASSETS,
        swagger_ui_parameters={"validatorUrl": None},
        responses={"4XX": error},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.services = parts
    app.add_middleware(GuardMiddleware, parts)
    install_error_handlers(app)
    for feature in (datasets, jobs, exports, plots, accounts, system, web):
        app.include_router(feature.router)
    return app
