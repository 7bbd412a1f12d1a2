"""One worker's application, put together."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.routing import Route

import corate
from corate.service.http import routes, writes
from corate.service.http.guard import Guard
from corate.service.http.metrics import Telemetry
from corate.service.http.middleware import Middleware
from corate.service.http.problems import Problems
from corate.service.http.results import routes as results
from corate.service.results.recorder import Recorder
from corate.service.state.live import Live

_DESCRIPTION = "/openapi.json"
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def _add_page(app: FastAPI) -> list[str]:
    """Serve the page's files, and return their paths."""
    contents: dict[str, tuple[bytes, str]] = {}
    for file in files("corate.service").joinpath("page").iterdir():
        _, _, extension = file.name.rpartition(".")
        if extension in _MEDIA_TYPES:
            path = "/" if file.name == "index.html" else f"/{file.name}"
            contents[path] = file.read_bytes(), _MEDIA_TYPES[extension]

    async def send(request: Request) -> Response:
        content, media_type = contents[request.scope["path"]]
        return Response(content, headers={"content-security-policy": _POLICY}, media_type=media_type)

    for path in contents:
        app.add_route(path, send, include_in_schema=False)
    return list(contents)


def _add_description(app: FastAPI, needs_key: bool) -> None:
    """Serve the OpenAPI description. It takes most of a second to write, so that is done on demand, in a thread."""

    def send(_: Request) -> Response:
        description = app.openapi()
        if needs_key:
            description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            description["security"] = [{"key": []}]
            description["paths"]["/health"]["get"]["security"] = []
        return JSONResponse(description)

    app.add_route(_DESCRIPTION, send, include_in_schema=False)


def build(live: Live, key: str | None, access_log: bool = False) -> Middleware:
    recorder = Recorder(live.store, lambda item: live.view.variants_of(item))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        gc.freeze()  # a full collection of all that was imported would stall requests for a tenth of a second
        watching = asyncio.create_task(live.watch())
        async with recorder.at_work():
            yield
        watching.cancel()
        live.store.close()

    # The usual documentation pages load scripts from elsewhere, and traces would hold queries, which hold ids.
    app = FastAPI(
        title="corate",
        version=corate.__version__,
        lifespan=lifespan,
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    problems = Problems()
    for kind in Problems.KINDS:
        app.add_exception_handler(kind, problems.answer)

    metrics = Telemetry()
    routers = [
        routes.questions(live, recorder),
        results.routes(live, recorder),
        writes.routes(live, metrics),
        routes.operations(live, metrics),
    ]
    for router in routers:
        app.include_router(router)
    page_paths = _add_page(app)
    _add_description(app, needs_key=bool(key))

    api_paths = [route.path for router in routers for route in router.routes if isinstance(route, Route)]
    known_paths = frozenset([*api_paths, *page_paths, _DESCRIPTION])
    guard = Guard(key, public=frozenset([*page_paths, "/health"]))
    return Middleware(app, known_paths, guard, metrics, access_log)
