"""The HTTP application: its routes, its page, and how errors become answers."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from edge_clad.errors import BusyError, CameraError, EdgeCladError, ProviderError, StorageError
from edge_clad.line.jobs import Jobs
from edge_clad.line.line import Line
from edge_clad.server.guard import Guard, refusal
from edge_clad.server.inspecting import inspecting_routes
from edge_clad.server.monitoring import Monitor, monitoring_routes
from edge_clad.server.products import product_routes
from edge_clad.server.teaching import teaching_routes

_PAGE = Path(__file__).with_name("page")
_STATUS: dict[type, int] = {BusyError: 503, CameraError: 503, ProviderError: 500, StorageError: 500}


def build_app(line: Line, jobs: Jobs, monitor: Monitor, token: str | None) -> FastAPI:
    # FastAPI's own documentation pages would load their scripts from the network.
    app = FastAPI(title="edge-clad", version=version("edge-clad"), docs_url=None, redoc_url=None)
    app.include_router(inspecting_routes(line))
    app.include_router(teaching_routes(line, jobs))
    app.include_router(product_routes(line, jobs))
    app.include_router(monitoring_routes(monitor))
    app.add_api_route("/", lambda: FileResponse(_PAGE / "index.html"), include_in_schema=False)
    app.mount("/page", StaticFiles(directory=_PAGE))
    for kind in (EdgeCladError, HTTPException, RequestValidationError, ClientDisconnect, OSError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, token=token)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return refusal(error.status_code, error.detail)
        case RequestValidationError():
            return refusal(400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))
        case OSError():
            return refusal(500, f"the station cannot write: {error.strerror}")
    return refusal(_STATUS.get(type(error), 400), str(error))
