"""The HTTP application: its routes, its page, and how errors become answers."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from edge_clad.errors import BusyError, CameraError, ConflictError, EdgeCladError, ProviderError, StorageError
from edge_clad.server.access import Access, Tokens, refusal

_PAGE = Path(__file__).with_name("page")
_STATUS: dict[type, int] = {ConflictError: 409, BusyError: 503, CameraError: 503, ProviderError: 500, StorageError: 500}


def build_app(routers: Iterable[APIRouter], tokens: Tokens) -> FastAPI:
    # FastAPI's own documentation pages would load their scripts from the network.
    app = FastAPI(title="edge-clad", version=version("edge-clad"), docs_url=None, redoc_url=None)
    for router in routers:
        app.include_router(router, dependencies=[Depends(_require_known_keys)])
    app.add_api_route("/", lambda: FileResponse(_PAGE / "index.html"), include_in_schema=False)
    app.mount("/page", StaticFiles(directory=_PAGE))
    for kind in (EdgeCladError, HTTPException, RequestValidationError, ClientDisconnect, OSError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Access, tokens=tokens)
    app.openapi()  # Else the first part with a query would wait while this is made.
    return app


async def _require_known_keys(request: Request) -> None:
    """A mistyped `task` would else let any product pass."""
    operation = request.app.openapi()["paths"].get(request.scope["route"].path_format, {}).get(request.method.lower())
    known = [each["name"] for each in (operation or {}).get("parameters", ()) if each["in"] == "query"]
    for key in request.query_params:
        if key not in known:
            raise HTTPException(400, f"there is no query key {key!r}: this request takes {', '.join(known) or 'none'}")
        if len(request.query_params.getlist(key)) > 1:
            raise HTTPException(400, f"the query key {key!r} is given twice")


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return refusal(error.status_code, error.detail)
        case RequestValidationError():
            return refusal(400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))
        case OSError():
            return refusal(500, f"the station cannot write: {error.strerror}")
    return refusal(_STATUS.get(type(error), 400), str(error))
