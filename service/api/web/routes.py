"""Serves the page's files. Everything else that the page does goes through the public API."""

import asyncio
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from service.api.web import plotly_wheel
from service.api.web.examples import EXAMPLES, ExampleName
from service.plots import CJK_FONT_FILE

router = APIRouter(include_in_schema=False)

_FILES = StaticFiles(directory=Path(__file__).with_name("static"))

# plotly.js adds an empty <style> and fills it through the CSSOM, so the hash of "" is all that it needs.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; img-src 'self' data:; "
        "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # Asking each time keeps an upgrade from mixing old modules with new.
}
_KEPT_HEADERS = _HEADERS | {"Cache-Control": "public, max-age=604800"}


@router.get("/")
async def read_page(request: Request) -> Response:
    return await read_asset("index.html", request)


@router.get("/assets/plotly.js")
async def read_plotly(request: Request) -> Response:
    is_compressed = "gzip" in request.headers.get("accept-encoding", "")
    script = await asyncio.to_thread(plotly_wheel.compressed_script if is_compressed else plotly_wheel.script)
    headers = _KEPT_HEADERS | {"Vary": "Accept-Encoding"}
    return Response(
        script, 200, headers | ({"Content-Encoding": "gzip"} if is_compressed else {}), "text/javascript"
    )


@router.get("/assets/cjk.ttc")
async def read_font() -> Response:
    return FileResponse(CJK_FONT_FILE, headers=_KEPT_HEADERS, media_type="font/collection")


@router.get("/assets/examples/{name}.csv")
async def read_example(name: ExampleName) -> Response:
    return Response(await asyncio.to_thread(EXAMPLES[name]), 200, _HEADERS, "text/csv")


@router.get("/assets/{path:path}")
async def read_asset(path: str, request: Request) -> Response:
    response = await _FILES.get_response(path, request.scope)
    response.headers.update(_HEADERS)
    return response
