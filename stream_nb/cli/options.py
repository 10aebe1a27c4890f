"""The options that commands share."""

import re
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from stream_nb.cli.kafka_options import KafkaFlags
from stream_nb.cli.option_groups import OptionGroup
from stream_nb.cli.parameters import Argument, Option
from stream_nb.errors import SettingsError

if TYPE_CHECKING:
    from stream_nb.settings import Span

Sources = Annotated[
    list[str] | None,
    Argument(
        metavar="[SOURCE]...",
        help="- for stdin (the default), files or globs, or kafka://host:port/topic.",
        show_default=False,
    ),
]
ModelPath = Annotated[
    str, Option("--model", metavar="DIR", help="The model directory: a folder, or s3://bucket/dir.")
]
ResetFields = Annotated[
    list[str] | None, Option(metavar="FIELDS", help="Start these fields afresh.")
]
Traced = Annotated[
    bool | None,
    Option(
        "--trace/--no-trace",
        help="Name the model and its state in each prediction. Topics have that by default.",
        show_default=False,
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]

_EVERY = "10s"  # between two snapshots
_KINDS = (
    "numeric", "categorical", "binned", "text", "bernoulli", "complement", "calendar", "ignore"
)  # fmt: skip


def _text(metavar: str, help_text: str) -> Any:
    return Option(metavar=metavar, help=help_text)


def _flag(name: str, help_text: str) -> Any:
    return Option(name, help=help_text)


def names_in(lists: list[str] | None) -> list[str]:
    """From an option that takes a comma-separated list, and may be repeated."""
    return [name.strip() for names in lists or [] for name in names.split(",") if name.strip()]


@dataclass
class ModelOptions(OptionGroup, configurable=False):
    """The settings that shape the statistics."""

    label: Annotated[str | None, _text("FIELD", "The field that holds the class.")] = None
    numeric: Annotated[list[str] | None, _text("FIELDS", "Gaussian fields, as a,b,c.")] = None
    categorical: Annotated[list[str] | None, _text("FIELDS", "Fields with set values.")] = None
    binned: Annotated[list[str] | None, _text("FIELDS", "Numbers, counted in bins.")] = None
    text: Annotated[list[str] | None, _text("FIELDS", "Multinomial text.")] = None
    bernoulli: Annotated[list[str] | None, _text("FIELDS", "Text, by presence of tokens.")] = None
    complement: Annotated[list[str] | None, _text("FIELDS", "Text, for uneven classes.")] = None
    calendar: Annotated[list[str] | None, _text("FIELDS", "Times, by hour, weekday, month.")] = None
    ignore: Annotated[list[str] | None, _text("FIELDS", "Fields that are not features.")] = None
    time: Annotated[str | None, _text("FIELD", "Each record's time: ISO 8601 or epoch.")] = None
    weight: Annotated[str | None, _text("FIELD", "Each record's weight.")] = None
    half_life: Annotated[
        str | None, _text("SPAN", "Forget: a number of records, or a duration such as 7d.")
    ] = None
    adaptive: Annotated[
        bool, _flag("--adaptive", "Learn how far to trust each piece of evidence.")
    ] = False
    case_sensitive: Annotated[bool, _flag("--case-sensitive", "Do not fold case.")] = False
    label_map: Annotated[list[str] | None, _text("FROM=TO", "Rename a label. Repeatable.")] = None
    classes: Annotated[list[str] | None, _text("LABELS", "Refuse any other label.")] = None
    memory: Annotated[str | None, _text("SIZE", "Budget for all statistics. [default: 1GB]")] = None
    label_wait: Annotated[
        str | None, _text("SPAN", "How long an event is kept for its label. [default: 30d]")
    ] = None
    default_label: Annotated[str | None, _text("LABEL", "For an event, until it gets another.")] = (
        None
    )
    max_waiting: Annotated[
        int | None, Option(metavar="N", min=1, help="Events that may be kept. [default: 50000000]")
    ] = None
    labels_id: Annotated[str | None, _text("FIELD", "The id's name in --labels.")] = None
    labels_value: Annotated[
        str | None, _text("LABEL", "What a record of --labels means if it has no label.")
    ] = None

    def settings(self, scoring: "ScoringOptions") -> dict[str, Any]:
        """Only those that were given, with the flags laid over the config file."""
        given = {key: value for key, value in asdict(self).items() if value}
        fields: dict[str, str] = {}
        for flag in _KINDS:
            for name in names_in(given.pop(flag, None)):
                kind = "ignored" if flag == "ignore" else flag
                if fields.setdefault(name, kind) != kind:
                    raise SettingsError(f"{name!r} cannot be both {fields[name]} and {kind}.")
        settings = scoring.settings()
        if self.classes:
            given["classes"] = names_in(self.classes)
        if self.label_map:
            given["label_map"] = settings.get("label_map", {}) | _renamings(self.label_map)
        stored = settings.get("fields", {})
        # A flag that repeats the config's kind leaves its other settings alone.
        fields = {n: k for n, k in fields.items() if _kind_of(stored.get(n)) != k}
        return settings | given | {"fields": stored | fields}


@dataclass
class ScoringOptions(OptionGroup, configurable=False):
    """The settings that may change at any time."""

    id: Annotated[str | None, _text("FIELD", "The field that names a record in output.")] = None
    alpha: Annotated[float | None, _text("NUMBER", "Smoothing of counts. [default: 1]")] = None
    prior_alpha: Annotated[float | None, _text("NUMBER", "Of the prior. [default: 0]")] = None
    priors: Annotated[
        str | None, _text("A=P,B=P", "Fixed class priors, or `uniform`, or `learned`.")
    ] = None
    cost: Annotated[
        list[str] | None, _text("ACTUAL:PREDICTED=COST", "The cost of one mistake. Repeatable.")
    ] = None
    min_confidence: Annotated[float | None, _text("P", "Abstain below this probability.")] = None

    def settings(self) -> dict[str, Any]:
        given = {key: value for key, value in asdict(self).items() if value is not None}
        if self.priors == "learned":
            given["priors"] = None
        elif self.priors and self.priors != "uniform":
            given["priors"] = dict(_amount(pair, "--priors") for pair in self.priors.split(","))
        for pair in given.pop("cost", []):
            mistake, cost = _amount(pair, "--cost")
            actual, colon, predicted = mistake.partition(":")
            if not colon:
                raise SettingsError(f"--cost {pair} needs two classes, as in fraud:ok=20.")
            costs = given.setdefault("costs", dict(self.in_config.get("costs", {})))
            costs[actual] = costs.get(actual, {}) | {predicted: cost}
        return self.in_config | given


@dataclass
class InputOptions(KafkaFlags):
    """How sources are read."""

    format: Annotated[
        Literal["csv", "tsv", "jsonl", "json", "arff", "parquet", "xlsx", "lines"] | None,
        Option(help="By default the content and the file's name tell."),
    ] = None
    no_header: Annotated[bool, _flag("--no-header", "The columns are named 1, 2, 3, ...")] = False
    separator: Annotated[str | None, _text("CHAR", "Between cells, if it is misjudged.")] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None
    encoding: Annotated[str | None, _text("NAME", "Such as cp1252 or gb18030.")] = None
    pattern: Annotated[str | None, _text("REGEX", "Read raw lines, by named groups.")] = None
    multiline: Annotated[
        str | None, _text("REGEX", "How a log record starts. Other lines continue it.")
    ] = None
    sheet: Annotated[str | None, _text("NAME", "The sheet of a workbook.")] = None
    transpose: Annotated[bool, _flag("--transpose", "Each column is a record.")] = False
    follow: Annotated[bool, _flag("--follow", "Keep reading the last file as it grows.")] = False
    until_end: Annotated[bool, _flag("--until-end", "Stop at the end a topic has now.")] = False
    labels: Annotated[str | None, _text("SOURCE", "Late labels, joined by --id.")] = None
    strict: Annotated[bool, _flag("--strict", "Stop at the first refused record.")] = False
    rejected: Annotated[str | None, _text("TARGET", "A file or topic for refused records.")] = None
    overwrite: Annotated[bool, _flag("--overwrite", "Replace existing output files.")] = False

    def __post_init__(self) -> None:
        self.separator = {"tab": "\t", "\\t": "\t"}.get(self.separator or "", self.separator)
        if self.separator is not None and self.separator not in list("\t ,;|:^~!#"):
            raise SettingsError("--separator takes one of , ; | : ^ ~ ! # or a space, or `tab`.")
        if self.multiline and self.format not in (None, "lines"):
            raise SettingsError(f"--multiline is for raw logs. Leave out --format {self.format}.")
        try:
            b"a".decode(self.encoding or "ascii", "ignore")
        except LookupError:
            raise SettingsError(f"There is no encoding {self.encoding!r}. Try cp1252.") from None


@dataclass
class OutputOptions(OptionGroup):
    """How predictions are written."""

    output: Annotated[str | None, _text("TARGET", "A file, a topic, or - for stdout.")] = None
    output_format: Annotated[
        Literal["jsonl", "csv", "tsv"] | None, Option(help="By default the file's name tells.")
    ] = None
    keep: Annotated[list[str] | None, _text("FIELDS", "Copy these into the output.")] = None
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Write only the likeliest classes.")
    ] = None
    explain: Annotated[bool, _flag("--explain", "Add each field's and token's share.")] = False

    def __post_init__(self) -> None:
        if self.top is not None and self.top < 1:
            raise SettingsError("In the config, top must be at least 1.")


@dataclass
class SnapshotOptions(OptionGroup):
    """How `learn` keeps and takes up its work."""

    snapshot_every: Annotated[
        str | None, _text("SPAN", f"A duration, or a number of records. [default: {_EVERY}]")
    ] = None

    def every(self) -> "Span":
        from stream_nb.settings import Span

        return Span.parse(self.snapshot_every or _EVERY, "--snapshot-every")


@dataclass
class Confirmations(OptionGroup, configurable=False):
    """Changes that lose labels, and so are refused unless they are asked for."""

    no_labels: Annotated[
        bool, _flag("--no-labels", "Go on without the --labels that the model has had.")
    ] = False
    end_waits: Annotated[
        bool, _flag("--end-waits", "Let a shorter --label-wait cut many waits short.")
    ] = False


def _kind_of(spec: Any) -> Any:
    return spec.get("kind") if isinstance(spec, dict) else spec


def _amount(pair: str, flag: str) -> tuple[str, float]:
    name, _, number = pair.rpartition("=")
    try:
        return name, float(number)
    except ValueError:
        raise SettingsError(f"{flag} needs a number after the = in {pair!r}.") from None


def _renamings(pairs: list[str]) -> dict[str, str]:
    """A label may hold an =, as <=50K does. The one that divides has no <, > or = before it."""
    renamings = {}
    for pair in pairs:
        dividers = [match.start() for match in re.finditer("(?<=[^<>=!])=(?=.)", pair)]
        if len(dividers) != 1:
            raise SettingsError(
                f"--label-map {pair} is not one FROM=TO. Repeat the flag for each label, or use "
                "the config's [label_map] table."
            )
        renamings[pair[: dividers[0]]] = pair[dividers[0] + 1 :]
    return renamings
