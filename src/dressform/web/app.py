"""Assemble the application: the fitting room, the API and its documentation."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Security
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartParser

from dressform.web.errors import ERROR_RESPONSES, handle_error
from dressform.web.guard import GuardMiddleware
from dressform.web.limits import Limits
from dressform.web.routes import ServiceExecutor, router
from dressform.web.service import Service

STATIC_DIRECTORY = Path(__file__).with_name("static")
STATIC_MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}
EXPIRY_INTERVAL_SECONDS = 10
# FastAPI would otherwise export requests to any collector that the environment names.
NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "operation_spans", "auto_configure"), False)


def create_app(service: Service, token: str | None, allowed_origins: Collection[str] = ()) -> FastAPI:
    """Create the application. Pages from `allowed_origins`, as `parse_origin` returns them, may call the API."""
    # Starlette would otherwise spool an upload larger than 1 MB to disk.
    MultiPartParser.spool_max_size = max(MultiPartParser.spool_max_size, service.limits.request_bytes)

    async def evict_periodically() -> None:
        """The cache evicts expired entries only on access, and an idle server must not retain photos."""
        while True:
            await asyncio.sleep(min(EXPIRY_INTERVAL_SECONDS, service.limits.prepared_seconds))
            service.store.evict_expired()

    @asynccontextmanager
    async def run_lifespan(app: FastAPI) -> AsyncIterator[None]:
        with ThreadPoolExecutor(service.limits.workers) as thread_pool:
            app.state.executor = ServiceExecutor(service, thread_pool)
            eviction_task = asyncio.create_task(evict_periodically())
            yield
            eviction_task.cancel()

    app: FastAPI = FastAPIOffline(
        title="Dressform",
        summary="Virtual try-on. Photos stay in this server's memory, and are neither stored nor logged.",
        version=version("dressform"),
        lifespan=run_lifespan,
        redoc_url=None,
        redirect_slashes=False,
        telemetry=NO_TELEMETRY,
    )
    # GuardMiddleware checks the token. This dependency only adds the Authorize button to /docs.
    app.include_router(router, dependencies=[Security(HTTPBearer(auto_error=False))] if token else [])
    configure_app(app, "index.html", token, service.limits, allowed_origins)

    @app.get("/healthz", tags=["Server"], responses={403: ERROR_RESPONSES[403]})
    async def get_health() -> dict[str, str]:
        """Responds without a token, even when the server is at its request limit."""
        return {"status": "ok"}

    return app


def configure_app(
    app: FastAPI, page: str, token: str | None, limits: Limits, allowed_origins: Collection[str] = ()
) -> None:
    """Add access control, error handlers and the static files to `app`. The static file `page` is served at `/`."""
    app.add_middleware(GuardMiddleware, token=token, limits=limits, allowed_origins=allowed_origins)
    if allowed_origins:
        # This wraps the guard: a preflight request has no token, and the guard's errors need CORS headers too.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=allowed_origins,
            allow_methods=("GET", "POST", "DELETE"),
            allow_headers=("Authorization",),
            allow_private_network=True,
            expose_headers=(
                "Dressform-Categories",
                "Dressform-Confidence",
                "Dressform-Notes",
                "Dressform-Subtypes",
                "Retry-After",
            ),
        )
    for error_type in (HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, handle_error)
    # Windows' registry can map these to text/plain, which browsers refuse to use under `nosniff`.
    for suffix, media_type in STATIC_MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    app.add_api_route("/", lambda: FileResponse(STATIC_DIRECTORY / page), include_in_schema=False)
