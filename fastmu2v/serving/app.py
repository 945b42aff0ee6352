"""The ASGI application and its routes."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import ValidationError, to_json

from fastmu2v.errors import StorageError
from fastmu2v.serving import handlers, schemas
from fastmu2v.serving.batcher import RequestBatcher
from fastmu2v.serving.metrics import MetricsCollector, TimingMiddleware
from fastmu2v.serving.middleware import ASSETS_PATH, AccessMiddleware
from fastmu2v.serving.reload import ModelReloader
from fastmu2v.serving.schemas import ResponseBody
from fastmu2v.storage.directory import StrPath
from fastmu2v.storage.workspace import WorkspacePaths

_STATIC_DIRECTORY = Path(__file__).parent
_CONTENT_SECURITY_POLICY = "default-src 'self'; style-src 'unsafe-inline'; img-src data:"
_MAX_REPORTED_ERRORS = 10


def create_app(workspace: StrPath, *, token: str | None = None) -> FastAPI:
    """Build the ASGI application that `fastmu2v serve` runs, for use with any ASGI server.

    The application reloads the model whenever it is replaced on disk. It needs the `serve` extra.

    Args:
        workspace: The directory that contains `model/`. `POST /items` updates that model, and the
            data set in `data/` if there is one.
        token: The secret that clients must send as `Authorization: Bearer TOKEN`. `/health`, the
            demo page and the API documentation stay public. Without a token, only requests whose
            `Host` header is a loopback address or localhost are served.

    Returns:
        A FastAPI application, with the model already loaded.

    Raises:
        StorageError: The workspace contains no model, or a corrupt or newer one.
    """
    paths = WorkspacePaths(Path(workspace))
    reloader, batcher = ModelReloader(paths.model_directory), RequestBatcher()
    write_lock = asyncio.Lock()
    app = _create_base_app(reloader, token)

    async def get_recommendations(request: Request) -> Response:
        """The best unseen items for a known user. This is the fastest route."""
        query, model = _parse_user_query(request), await reloader.get_model()
        user_row = handlers.find_user_row(model, query.user, "query")
        body = await batcher.submit_request(model, user_row, query.k)
        return _make_json_response(body | {"notes": []})

    # FastAPI's parameter parsing costs as much as the ranking. So a plain Starlette route handles
    # the request, and the FastAPI route that it shadows only provides the documentation.
    app.add_route("/recommend", get_recommendations)
    app.get(
        "/recommend",
        response_model=schemas.RecommendResponse,
        openapi_extra={"parameters": schemas.UserQuery.build_openapi_parameters()},
    )(get_recommendations)

    @app.post("/recommend", response_model=schemas.RecommendResponse)
    async def recommend_items(request: schemas.RecommendRequest) -> Response:
        """The best items for a known user, or from labels and recent likes, with filters."""
        return await _run_handler(handlers.recommend_items, await reloader.get_model(), request)

    @app.post("/recommend/batch", response_model=schemas.BatchResponse)
    async def recommend_batch(request: schemas.BatchRequest) -> Response:
        """One list for each user, in the order of `users`. An unknown user gets popular items."""
        return await _run_handler(handlers.recommend_batch, await reloader.get_model(), request)

    @app.get("/similar", response_model=schemas.TableResponse)
    async def find_similar(query: Annotated[schemas.SimilarQuery, Query()]) -> Response:
        """The nearest neighbours of a user, an item or a `field=value` label."""
        return await _run_handler(handlers.find_similar, await reloader.get_model(), query)

    @app.post("/explain", response_model=schemas.TableResponse)
    async def explain_score(request: schemas.ExplainRequest) -> Response:
        """One score, split into the contributions of events, labels and priors."""
        return await _run_handler(handlers.explain_score, await reloader.get_model(), request)

    @app.post("/items", response_model=schemas.AddItemsResponse)
    async def add_items(request: schemas.AddItemsRequest) -> Response:
        """Add items, or change their labels. The response is sent once they are on disk."""
        async with write_lock:  # otherwise blocked writers could occupy every thread
            return await _run_handler(handlers.add_items, paths, request)

    @app.get("/labels")
    async def list_labels() -> dict[str, dict[str, list[str]]]:
        """For users and for items, the most frequent values of each field."""
        return await asyncio.to_thread(handlers.list_labels, await reloader.get_model())

    @app.get("/health")
    async def get_health() -> dict[str, str]:
        """`ok`, or `stale` while the model on disk is corrupt and an earlier one is served."""
        await reloader.get_model()
        return {"status": "stale" if reloader.is_stale else "ok"}

    @app.get("/metrics", response_class=Response)
    async def get_metrics() -> Response:
        """Metrics in the Prometheus text format."""
        collector = MetricsCollector(await reloader.get_model(), reloader.is_stale)
        return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
        return FileResponse(_STATIC_DIRECTORY / "page.html", headers=headers)

    @app.get("/page.js", include_in_schema=False)
    async def get_page_script() -> Response:
        return FileResponse(_STATIC_DIRECTORY / "page.js", media_type="text/javascript")

    if token:  # adds the Authorize button to the documentation
        schemes = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi()["components"]["securitySchemes"] = schemes
        app.openapi()["security"] = [{"token": []}]
    return app


def _create_base_app(reloader: ModelReloader, token: str | None) -> FastAPI:
    """Return an application with middleware, error handlers and documentation, but no routes."""

    @asynccontextmanager
    async def manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
        polling_task = asyncio.create_task(reloader.poll_manifest())
        with handlers.redirect_warnings_to_notes():
            yield
        polling_task.cancel()

    app: FastAPI = FastAPIOffline(
        title="fastmu2v",
        version=version("fastmu2v"),
        lifespan=manage_lifespan,
        redoc_url=None,
        static_url=ASSETS_PATH,
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers={
            RequestValidationError: _handle_validation_error,
            StorageError: _handle_storage_error,
        },
    )
    app.add_middleware(AccessMiddleware, token=token)
    app.add_middleware(TimingMiddleware, routes=app.routes)  # read at start-up, when complete
    return app


def _parse_user_query(request: Request) -> schemas.UserQuery:
    parameters = dict(parse_qsl(request.scope["query_string"].decode("latin-1")))
    try:
        return schemas.UserQuery.model_validate(parameters)
    except ValidationError as error:
        details = [detail | {"loc": ("query", *detail["loc"])} for detail in error.errors()]
        raise RequestValidationError(details) from None


async def _run_handler(handler: Callable[..., ResponseBody], *arguments: Any) -> Response:
    """Call `handler` and serialise its result, both in a thread."""
    return await asyncio.to_thread(
        lambda: _make_json_response(handlers.call_with_notes(handler, *arguments))
    )


def _make_json_response(body: ResponseBody) -> Response:
    return Response(to_json(body), media_type="application/json")


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's default response echoes the input, which may be very large or invalid as JSON."""
    details = error.errors()[:_MAX_REPORTED_ERRORS]
    body = {"detail": [{"loc": detail["loc"], "msg": detail["msg"]} for detail in details]}
    return Response(json.dumps(body), 422, media_type="application/json")


async def _handle_storage_error(request: Request, error: StorageError) -> Response:
    return JSONResponse({"detail": schemas.build_error_detail(str(error))}, 503)
