"""The TOML config that `init` and `--write-config` write, with the reason for each kind."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, get_args

import msgspec

from stream_nb.cli.options import InputOptions
from stream_nb.errors import RecordError
from stream_nb.records.schema import Schema
from stream_nb.settings import Kind

_SOURCE_OPTIONS = (
    "format", "no_header", "separator", "decimal", "encoding", "pattern", "multiline", "sheet",
    "transpose", "unwrap", "label_from", "schema_registry",
)  # fmt: skip
_PLAIN_REGISTRY = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?/?")  # no secret fits
_SUGGESTIONS = {
    "adaptive": "true  # more accurate and better calibrated, but slower",
    "alpha": "1.0  # smoothing of counts",
    "half_life": '1000  # forget: a number of records, or a duration such as "7d" with `time`',
    "min_confidence": "0.8  # abstain below this probability",
}


def config_text(
    schema: Schema,
    input_options: InputOptions,
    misfits: Mapping[str | None, RecordError] = {},
    reasons: Mapping[str, str] = {},
    remarks: Sequence[str] = (),
    options: Mapping[str, Any] = {},
) -> str:
    """`reasons` are laid over those of the schema. `remarks` go at the top.
    `options` are those of the command that the config should repeat.

    An inferred field that had `misfits` is not declared, since it would then refuse their records.
    """
    reasons = {**schema.reasons, **reasons}
    settings = msgspec.to_builtins(schema.settings)
    settings.pop("fields", None)
    settings |= {k: v for k, v in asdict(input_options).items() if v and k in _SOURCE_OPTIONS}
    settings |= options
    lines = ["# Use it with --config FILE. Flags win over it.", *(f"# {text}" for text in remarks)]
    if input_options.schema_registry and not _PLAIN_REGISTRY.fullmatch(
        input_options.schema_registry
    ):
        del settings["schema_registry"]
        lines.append("# schema_registry is left out, since its URL may hold a secret. Add it here.")
    lines += [f"{key} = {_toml(value)}" for key, value in settings.items()]
    lines += [f"# {key} = {text}" for key, text in _SUGGESTIONS.items() if key not in settings]
    lines += [
        "",
        f"# The kinds are {', '.join(get_args(Kind))}.",
        "[fields]",
    ]
    undeclared = {
        name: error for name, error in misfits.items() if name not in schema.settings.fields
    }
    lines += [
        f"# {name!r} is left to be inferred. Declared, it would refuse records: {error}."
        for name, error in undeclared.items()
    ]
    for name, field in schema.fields.items():
        if name in undeclared:
            continue
        spec = msgspec.to_builtins(field)
        value = _toml(spec if len(spec) > 1 else field.kind)
        lines.append(f"{_key(name)} = {value}  # {reasons.get(name, 'declared')}")
    return "\n".join(lines) + "\n"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: Any) -> str:
    """TOML writes strings, numbers and arrays as JSON does."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)
