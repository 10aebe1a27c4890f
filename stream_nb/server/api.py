"""The routes. A docstring here is the route's description in the OpenAPI document."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from stream_nb.evaluation.mutual_information import informative_fields
from stream_nb.evaluation.pages.charts import charts
from stream_nb.server import shapes
from stream_nb.server.activity import Activity
from stream_nb.server.events import keep_events
from stream_nb.server.inbox import Inbox
from stream_nb.server.monitor import Monitor
from stream_nb.server.profiles import value_shares
from stream_nb.server.queries import Queries
from stream_nb.server.replies import RefusedError, json_response
from stream_nb.server.subject import Subject, Taught

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def add_predicting(api: APIRouter, subject: Subject) -> None:
    queries = Queries(subject)
    inbox = subject.inbox if isinstance(subject, Taught) and subject.pipeline.joiner else None

    @api.post(
        "/predict",
        response_model=shapes.Prediction | list[shapes.Prediction],
        openapi_extra=shapes.PREDICT,
    )
    async def predict(request: Request) -> Response:
        """Classify one record or a list of records, with the model as it is now.

        Under `serve --learn --id`, a record with an id and no label then waits for its label.
        """
        explaining = bool(request.scope["query_string"]) and _is_set(request, "explain")
        answer = await queries.answer(request.scope["body"], explaining)
        if inbox:
            await keep_events(request.scope["body"], subject.learner.schema, inbox)
        return Response(answer, media_type="application/json")


def add_describing(api: APIRouter, subject: Subject) -> None:
    @api.get("/model", response_model=dict[str, Any])
    def model(top: Annotated[int, Query(ge=0, le=100)] = 10) -> Response:
        """What the model has learned, as `stream-nb inspect --json` shows it."""
        return json_response(subject.summary(top))

    @api.get("/model/values", response_model=shapes.Values)
    def values(field: str) -> Response:
        """Each class's shares of the commonest values, tokens or bins of a field."""
        with subject.steady:
            shares = value_shares(subject.learner, field)
        if shares is None:
            raise RefusedError(404, "No field of that name has counts. /model lists the fields.")
        return json_response(shares)

    @api.get("/evaluation", response_model=dict[str, Any])
    def evaluation() -> Response:
        """Test-then-train figures, as `stream-nb replay --json` shows them."""
        return json_response(subject.evaluation())

    @api.get("/charts", response_model=list[dict[str, Any]])
    def figures() -> Response:
        """The evaluation and the most telling fields, as plotly figures."""
        with subject.steady:
            fields = informative_fields(subject.learner)
        return json_response(charts(subject.evaluation(), fields))


def add_learning(api: APIRouter, inbox: Inbox) -> None:
    @api.post("/learn", response_model=shapes.Learned, openapi_extra=shapes.LEARN)
    async def learn(request: Request) -> Response:
        """Learn one record or a list, all or none. Once answered, they survive a crash."""
        learned = await asyncio.wrap_future(inbox.requests.submit(request.scope["body"]))
        return json_response({"learned": learned})


def add_snapshots(api: APIRouter, subject: Taught) -> None:
    @api.post("/snapshot", response_model=shapes.Snapshot)
    async def snapshot() -> Response:
        """Take a snapshot now. If nothing is unsaved, the answer names the newest one."""
        version = await asyncio.wrap_future(subject.snapshots.submit(None))
        if version is None:
            raise RefusedError(409, "The model has learned nothing yet, so nothing can be saved.")
        return json_response(version._asdict())


def add_watching(
    api: APIRouter, activity: Activity, monitor: Monitor, is_ready: Callable[[], bool]
) -> None:
    @api.get("/status", response_model=shapes.Status)
    async def status() -> Response:
        """The rate and the lag over five minutes, the newest snapshot, and recent rejections."""
        return json_response(activity.status())

    @api.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def metrics() -> Response:
        """For Prometheus."""
        return Response(monitor.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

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


def _is_set(request: Request, flag: str) -> bool:
    value = _TRUTHS.get(request.query_params.get(flag, "false").lower())
    if value is None:
        raise RefusedError(422, f"Give {flag} as true or false.")
    return value
