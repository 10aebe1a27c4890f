"""The schemas of the OpenAPI document. They only describe: records/ does the checking."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from stream_nb.labels.matching import FATES
from stream_nb.server.limits import MAX_RECORDS


class Explanation(BaseModel):
    """`log_odds` of the class `for` over the class `against` is `prior` plus the `fields`.

    An infinite share, which only `alpha = 0` can give, is null.
    """

    for_: str | None = Field(alias="for")
    against: str | None
    log_odds: float | None
    prior: float | None
    fields: dict[str, float | None]
    tokens: dict[str, dict[str, float | None]]


class Prediction(BaseModel):
    id: Any = Field(description="The id field, or else the record's place in the request, from 1.")
    prediction: str | None = Field(description="Null before the first label, or when abstaining.")
    probabilities: dict[str, float]
    records: int = Field(description="How many records the model had learned.")
    model_version: int | None = Field(
        description="Its snapshot, or the last one if it is learning."
    )
    model_id: str | None = Field(description="The id that the model has had since it was made.")
    explanation: Explanation | None = None


class Learned(BaseModel):
    learned: int = Field(description="The records that were learned, or gave an event a label.")
    outcomes: list[str] = Field(
        description="What became of each record. Without `--id`, only `learned` or `ignored`.",
        json_schema_extra={"items": {"type": "string", "enum": list(FATES)}},
    )


class Forgotten(BaseModel):
    forgotten: int = Field(description="The records that this request has taken back.")
    warnings: list[str] = Field(description="What it may have been meant to reach, and has not.")


class Values(BaseModel):
    values: list[str]
    choices: list[str] = Field(description="More of the commonest values, to choose from.")
    distinct: int
    shares: dict[str, list[float]] = Field(description="By class, in the order of `values`.")


class Snapshot(BaseModel):
    number: int
    time: str


class Sample(BaseModel):
    time: float
    rate: float = Field(description="Records learned a second.")
    lag: int | None


class Rejection(BaseModel):
    time: float
    place: str
    cause: str
    record: str = Field(description="Its beginning.")


class Status(BaseModel):
    source: Literal["stream", "http", "snapshots"]
    started: float = Field(description="When this run began, in epoch seconds.")
    records: int
    read: int
    rejected: dict[str, int]
    lag: int | None
    late_labels: dict[str, int] | None = Field(description="Their counts, given an id field.")
    last_label: float | None = Field(description="When one was last read, in epoch seconds.")
    snapshot: Snapshot | None
    history: list[Sample]
    rejections: list[Rejection]


class Refusal(BaseModel):
    error: str = Field(description="The cause and the cure.")
    record: int | None = Field(None, description="The refused record's place, from 1.")
    field: str | None = None
    cause: str | None = None


_RECORD = {"type": "object", "examples": [{"amount": 12.5, "country": "DE", "body": "hello"}]}
_RECORDS = {"oneOf": [_RECORD, {"type": "array", "items": _RECORD, "maxItems": MAX_RECORDS}]}
_EXPLAIN = {
    "name": "explain",
    "in": "query",
    "description": "Add each field's and token's share of the log-odds.",
    "schema": {"type": "boolean", "default": False},
}
_TIME = {"type": ["string", "number"], "examples": ["2026-03-01T14:00:00Z"]}


def _body(schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


LEARN = _body(_RECORDS)
FORGET = _body(
    {
        "type": "object",
        "description": "At least one selector. Several narrow each other.",
        "additionalProperties": False,
        "properties": {
            "ids": {"type": "array", "items": {"type": ["string", "integer"]}},
            "since": _TIME | {"description": "From this time on."},
            "until": _TIME | {"description": "Before this time."},
            "where": {"type": "object", "description": "Values of features, or of the label."},
            "records": _RECORDS,
            "erase": {"type": "boolean", "description": "Leave no trace in the model directory."},
            "again": {"type": "boolean", "description": "Subtract records a second time."},
        },
    }
)
PREDICT = LEARN | {"parameters": [_EXPLAIN]}
REFUSALS: dict[int | str, dict[str, Any]] = {
    "default": {"model": Refusal, "description": "The request was refused."}
}
BEARER = {"type": "http", "scheme": "bearer"}
