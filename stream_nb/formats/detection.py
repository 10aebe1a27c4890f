"""Picks the format of a text from --format, its first bytes, or its file's name."""

import re
from typing import NamedTuple

from stream_nb.errors import StreamNBError
from stream_nb.formats import arff
from stream_nb.formats.delimited import Delimited
from stream_nb.formats.dialect import sniff
from stream_nb.formats.format import BOM, Format, ReadOptions
from stream_nb.formats.json_formats import JsonDocument, JsonLines
from stream_nb.formats.log_lines import LogLines

_BY_SUFFIX = {".csv": "csv", ".tsv": "csv", ".arff": "arff", ".log": "lines"} | dict.fromkeys(
    (".json", ".jsonl", ".ndjson"), "jsonl"
)
_ARRAY = re.compile(rb"\[\s*(?:\{|\]|$)|\{[ \t]*[\r\n]+[ \t]*\"|\{[^\r\n]*,\r?\n[ \t]+\"")
_ARFF = re.compile(rb"(?:\s*+%[^\r\n]*+)*+\s*+@relation\b", re.IGNORECASE)
_SAMPLE_BYTES = 1 << 16


class DetectedFormat(NamedTuple):
    """The format of a text, and where its records begin."""

    format: Format
    size: int = 0  # the bytes before the records: a title, or ARFF's header
    lines: int = 0


def open_format(
    head: bytes, suffix: str, options: ReadOptions, final: bool
) -> DetectedFormat | None:
    """The format, or None if too little has arrived or, with `final`, there are no records."""
    is_log = options.pattern or options.multiline
    name = options.format or ("lines" if is_log else _guess(head, suffix, final))
    if name == "jsonl":
        return DetectedFormat(JsonLines())
    if name == "json":
        return DetectedFormat(JsonDocument())
    if name == "lines":
        return DetectedFormat(LogLines(options.pattern, options.multiline))
    if name == "arff":
        header = arff.read_header(head, final)
        return header and _after(head[: header.size], arff.Arff(header))
    if name == "tsv":
        options = options._replace(separator=options.separator or "\t")
    dialect = sniff(head, options, final) if name else None
    return dialect and _after(head[: dialect.start], Delimited(dialect))


def _after(preamble: bytes, text_format: Format) -> DetectedFormat:
    return DetectedFormat(text_format, len(preamble), len(preamble.removeprefix(BOM).splitlines()))


def _guess(head: bytes, suffix: str, final: bool) -> str | None:
    text = head[:_SAMPLE_BYTES].removeprefix(BOM).lstrip()
    lines = [line.strip() for line in text.splitlines()[:20] if line.strip()]
    if not lines or (lines in ([b"{"], [b"["]) and not final):
        return None
    if _ARRAY.match(text) and suffix not in (".csv", ".tsv"):
        return "json"
    if _ARFF.match(text):
        return "arff"
    if 2 * sum(line.startswith((b'{"', b"{ ", b"{}")) for line in lines) >= len(lines):
        cut_from_an_array = len(lines) > 2 and all(line.endswith(b"},") for line in lines[:-1])
        return "json" if cut_from_an_array else "jsonl"
    if text.count(b"\0") > len(text) / 20:
        raise StreamNBError("This is not text. Check the file, or name its --encoding or --format.")
    return _BY_SUFFIX.get(suffix, "jsonl" if text.startswith(b"{") else "csv")
