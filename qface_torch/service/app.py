"""The application: the API behind its guard, and the few routes that need no token."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ..basics.errors import QFaceError, require
from . import notices, schemas
from .api import api
from .guard import Guard
from .limits import Limits
from .questions import Question
from .refusals import Json, Refusal
from .served import ServedGallery

PAGE = Path(__file__).with_name("page")
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
ROUTING_CAUSES = {404: "no_such_route", 405: "wrong_method"}


def create_app(
    served: ServedGallery,
    token: str,
    limits: Limits = Limits(),  # noqa: B008 (it is frozen)
    defaults: Question = Question(),  # noqa: B008
    workers: int = 1,
) -> FastAPI:
    """An ASGI application.

    Args:
        token: what every request under ``/api`` must carry.
        defaults: ``min_face``, and the ``fpir`` or ``threshold`` of a request that gives neither.
        workers: how many batches of photos are answered at once.
    """
    require_token(token)
    app = FastAPI(
        title="qface",
        summary="Name the faces in photos, or say unknown. A printed photo passes for its subject.",
        description=f"A body holds at most {limits.body_bytes:,} bytes, and a photo "
        f"{limits.pixels:,} pixels. At most {limits.requests} requests are under way at once.",
        version=version("qface-torch"),
        docs_url=None,  # both of FastAPI's pages load scripts from elsewhere
        redoc_url=None,
        telemetry={"tracing": False, "logs": False},  # they would record names, from URLs
        redirect_slashes=False,
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.include_router(api(served, limits, defaults, workers))

    @app.get("/health", response_model=schemas.Health, responses=schemas.ERRORS)
    def health() -> Json:
        """Whether the gallery's file opens."""
        try:
            served.current()
        except Refusal as refusal:  # whose message has the file's path
            raise Refusal(refusal.cause, "the gallery's file does not open") from None
        return Json({"status": "ok"})

    files = {f"/page/{file.name}": file for file in PAGE.iterdir() if file.suffix in MEDIA_TYPES}
    files["/"] = files.pop("/page/index.html")
    for path, file in files.items():
        app.add_route(path, _sender(file), include_in_schema=False)
    for kind in QFaceError, RequestValidationError, HTTPException:
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, token, limits, {"/health", "/openapi.json", *files})
    _describe_token(app.openapi())
    return app


def require_token(token: str) -> None:
    """Refuse a token that is empty, or that a header cannot carry."""
    require(re.fullmatch("[!-~]+", token), "the token must be printable ASCII, with no spaces")


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with notices.diverted():
        yield


def _sender(file: Path) -> Callable[[Request], Awaitable[Response]]:
    content = file.read_bytes()

    async def send(request: Request) -> Response:
        return Response(content, media_type=MEDIA_TYPES[file.suffix])

    return send


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        faults = (f"{' '.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        return Refusal("bad_request", "; ".join(faults)).response()
    if isinstance(error, HTTPException):
        cause = ROUTING_CAUSES.get(error.status_code, "bad_request")
        response = Refusal(cause, f"{error.detail}; /openapi.json lists the routes").response()
        response.headers.update(error.headers or {})
        return response
    assert isinstance(error, QFaceError)
    return Refusal.of(error).response()


def _describe_token(description: dict[str, Any]) -> None:
    """FastAPI knows nothing of the guard, which checks the token before any body is read."""
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in description["paths"].items():
        for operation in operations.values():
            operation["security"] = [{"token": []}] if path.startswith("/api/") else []
