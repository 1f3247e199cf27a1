"""Every error leaves as `application/problem+json`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from gpu_kernels import InputError
from service.analyses import SPECS
from service.core.problems import Problem, ServiceError, problem, problem_from
from service.core.validation import describe
from service.jobs.deletions import INPUT_DELETED, ids_named_by, is_any_deleted

MEDIA_TYPE = "application/problem+json"


class Refusal(HTTPException):
    """For while a body is being read, when FastAPI would turn any other exception into a 400."""

    def __init__(self, error: ServiceError) -> None:
        super().__init__(error.problem["status"])
        self.problem = error.problem


def problem_response(error: Problem, headers: Mapping[str, str] | None = None) -> Response:
    if error["status"] == HTTPStatus.UNAUTHORIZED:
        headers = {"WWW-Authenticate": "Bearer"}
    # Escaping to ASCII lets through even text that has no UTF-8 form.
    return Response(json.dumps(error), error["status"], headers, MEDIA_TYPE)


def install_error_handlers(app: FastAPI) -> None:
    for kind in (RequestValidationError, HTTPException, ClientDisconnect, InputError, ServiceError, OSError):
        app.add_exception_handler(kind, _answer)
    app.add_exception_handler(Exception, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            errors = [{**item, "loc": _field_path(item["loc"])} for item in error.errors()]
            return problem_response(problem(422, "invalid_request", describe(errors)))
        case Refusal():
            return problem_response(error.problem)
        case HTTPException(status_code=404 | 405):
            detail = f"There is no route {request.method} {request.url.path}. /docs lists them."
            code = HTTPStatus(error.status_code).name.lower()
            return problem_response(problem(error.status_code, code, detail), error.headers)
        case HTTPException():
            return problem_response(problem(error.status_code, "bad_request", error.detail), error.headers)
        case ClientDisconnect():
            return problem_response(problem(400, "incomplete_body", "The request ended before its body."))
        case FileNotFoundError() if ids := ids_named_by(error):
            with suppress(ServiceError):  # The database may be away too.
                if await request.app.state.services.database.read(is_any_deleted, ids):
                    return problem_response(INPUT_DELETED)
    return problem_response(problem_from(error))


def _field_path(location: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """Drop where the field was sent, and which algorithm's spec it failed."""
    path = location[1:]
    return (
        path[1:]
        if location[0] == "body" and path and (path[0] in SPECS or isinstance(path[0], int))
        else path
    )
