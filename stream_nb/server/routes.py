"""The app and its routes. A route's docstring is its description in the OpenAPI document."""

import asyncio
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, cast

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException
from starlette.routing import Route

from stream_nb.evaluation.charts import ASSETS, charts
from stream_nb.server import openapi
from stream_nb.server.backends import Backend, ForgetQueue, SnapshotQueue
from stream_nb.server.http_source import HttpSource
from stream_nb.server.messages import JSON, RefusedError, json_response, read_forget_request
from stream_nb.server.middleware import PROBES, Middleware
from stream_nb.server.model_handle import ModelHandle
from stream_nb.server.monitoring import PrometheusExporter
from stream_nb.server.predictor import Predictor
from stream_nb.server.watch_tables import watch_tables

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_TEACHING = {"learned", "defaulted", "joined", "corrected"}
_WITH_BODIES = {"/predict", "/learn", "/forget"}
_ONLY_WITH = {
    "/learn": "This server does not learn by HTTP. Start it as `stream-nb serve --learn`.",
    "/forget": "This server only reads its model. Ask its learner, or use `stream-nb forget`.",
    "/snapshot": "This server only reads its model, so it takes no snapshots.",
}
_PAGE = Path(__file__).with_name("page")
_PAGE_HEADERS = {
    # Plotly sets styles inline, and draws a heatmap as an image.
    "content-security-policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def build_app(
    backend: Backend, token: str | None, started: asyncio.Event, is_ready: Callable[[], bool]
) -> Middleware:
    app = FastAPI(
        title="stream-nb",
        version=version("stream-nb"),
        docs_url=None,  # both load their scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        responses=openapi.REFUSALS,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            (RefusedError, HTTPException, RequestValidationError), _refuse
        ),
    )
    api, exporter = app.router, PrometheusExporter(backend.model, backend.status)
    _add_predict(api, backend)
    _add_model(api, backend.model)
    if backend.snapshots:
        _add_snapshot(api, backend.snapshots)
    if backend.source:
        _add_learn(api, backend.source)
    if backend.forgetting:
        _add_forget(api, backend.forgetting)
    _add_monitoring(api, backend, exporter, is_ready)
    public = PROBES | _add_page(api)
    if token:
        document = app.openapi()
        document["components"]["securitySchemes"] = {"token": openapi.BEARER}
        document["security"] = [{"token": []}]
    endpoints = {route.path: route.endpoint for route in cast("list[Route]", app.routes)}
    direct = {path: endpoints[path] for path in endpoints.keys() & _WITH_BODIES}

    def observe(path: str, status: int, seconds: float) -> None:
        exporter.observe(path if path in endpoints else "other", status, seconds)

    return Middleware(app, token, public, direct, started, observe, backend.activity.add_refusal)


def _add_predict(api: APIRouter, backend: Backend) -> None:
    event_source = backend.source if backend.late_labels is not None else None
    predictor = Predictor(backend.model, backend.model.monitor, finds_events=bool(event_source))

    @api.post(
        "/predict",
        response_model=openapi.Prediction | list[openapi.Prediction],
        openapi_extra=openapi.PREDICT,
    )
    async def predict(request: Request) -> Response:
        """Classify one record or a list of records, with the model as it is now.

        Under `serve --learn --id`, a record with an id and no label then waits for its label.
        """
        explaining = bool(request.scope["query_string"]) and _is_set(request, "explain")
        answer, events = await predictor.answer(request.scope["body"], explaining)
        if event_source and events:
            await event_source.keep(events)
        return Response(answer, media_type=JSON)


def _add_model(api: APIRouter, handle: ModelHandle) -> None:
    @api.get("/model", response_model=dict[str, Any])
    def model(top: Annotated[int, Query(ge=0, le=100)] = 10) -> Response:
        """What the model has learned, as `stream-nb inspect --json` shows it."""
        return json_response(handle.summary(top))

    @api.get("/model/values", response_model=openapi.Values)
    def values(field: str) -> Response:
        """Each class's shares of the commonest values, tokens or bins of a field."""
        shares = handle.value_shares(field)
        if shares is None:
            raise RefusedError(404, "No field of that name has counts. /model lists the fields.")
        return json_response(shares)

    @api.get("/evaluation", response_model=dict[str, Any])
    def evaluation() -> Response:
        """Test-then-train figures, as `stream-nb replay --json` shows them."""
        return json_response(handle.evaluation())

    @api.get("/charts", response_model=list[dict[str, Any]])
    def figures() -> Response:
        """The page's plotly figures and tables."""
        report = handle.evaluation()
        watched = watch_tables(report, handle.counts())
        return json_response(charts(report, handle.informative_fields()) + watched)


def _add_learn(api: APIRouter, source: HttpSource) -> None:
    @api.post("/learn", response_model=openapi.Learned, openapi_extra=openapi.LEARN)
    async def learn(request: Request) -> Response:
        """Learn one record or a list, all or none. Once answered, they survive a crash.

        With `--id`, a record that is sent again counts once, so a retry is safe.
        """
        outcomes = await source.learn(request.scope["body"])
        learned = sum(outcome in _TEACHING for outcome in outcomes)
        return json_response({"learned": learned, "outcomes": outcomes})


def _add_forget(api: APIRouter, forgetting: ForgetQueue) -> None:
    @api.post("/forget", response_model=openapi.Forgotten, openapi_extra=openapi.FORGET)
    async def forget(request: Request) -> Response:
        """Take records back, all or none. The answer comes once a snapshot is without them."""
        wanted = await asyncio.to_thread(read_forget_request, request.scope["body"])
        return json_response((await asyncio.wrap_future(forgetting.submit(wanted)))._asdict())


def _add_snapshot(api: APIRouter, snapshots: SnapshotQueue) -> None:
    @api.post("/snapshot", response_model=openapi.Snapshot)
    async def snapshot() -> Response:
        """Take a snapshot now. If nothing is unsaved, the answer names the newest one."""
        newest = await asyncio.wrap_future(snapshots.submit(None))
        if newest is None:
            raise RefusedError(409, "The model has learned nothing yet, so nothing can be saved.")
        return json_response(newest._asdict())


def _add_monitoring(
    api: APIRouter, backend: Backend, exporter: PrometheusExporter, is_ready: Callable[[], bool]
) -> None:
    @api.get("/status", response_model=openapi.Status)
    async def status() -> Response:
        """The rate and the lag over five minutes, the newest snapshot, and recent rejections."""
        return json_response(backend.status())

    @api.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def metrics() -> Response:
        """For Prometheus."""
        return Response(exporter.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @api.get("/healthz", response_model=dict[str, bool], openapi_extra={"security": []})
    async def alive() -> Response:
        """Answers while the process runs."""
        return json_response({"alive": True})

    @api.get("/readyz", response_model=dict[str, bool], openapi_extra={"security": []})
    async def ready() -> Response:
        """503 until the loops are loaded and the journal is learned, and again when stopping."""
        if not is_ready():
            raise RefusedError(503, "The server is starting or stopping.")
        return json_response({"ready": True})


def _add_page(api: APIRouter) -> frozenset[str]:
    """Returns the paths of the files. They hold nothing of the model, and ask the API for it."""
    assets = {**ASSETS, **{path.name: path for path in _PAGE.iterdir()}}
    files = {"/": assets.pop("index.html")} | {f"/page/{n}": path for n, path in assets.items()}

    async def page(request: Request) -> FileResponse:
        return FileResponse(files[request.scope["path"]], headers=_PAGE_HEADERS)

    for path in files:
        api.add_route(path, page, include_in_schema=False)
    return frozenset(files)


def _is_set(request: Request, flag: str) -> bool:
    value = _TRUTHS.get(request.query_params.get(flag, "false").lower())
    if value is None:
        raise RefusedError(422, f"Give {flag} as true or false.")
    return value


async def _refuse(request: Request, error: Exception) -> Response:
    """The framework's refusals get the same form as ours."""
    headers: Mapping[str, str] = {}
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = RefusedError(422, f"{first['loc'][-1]} is wrong: {first['msg']}.")
    elif isinstance(error, HTTPException):
        cause = _ONLY_WITH.get(request.scope["path"]) if error.status_code == 404 else None
        cause = cause or f"{error.detail}. /openapi.json lists what there is."
        headers = error.headers or {}
        error = RefusedError(error.status_code, cause)
    assert isinstance(error, RefusedError)
    response = error.response()
    response.headers.update(headers)
    return response
