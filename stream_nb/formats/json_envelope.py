"""Finds the records in a saved API response, such as `{"total": 2, "data": [...]}`.

The text is read twice, a chunk at a time: once to choose the list, and once to hand it on.
"""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stream_nb.formats.decoding import Chunks
from stream_nb.formats.format import ReadOptions
from stream_nb.formats.json_escapes import BACKSLASH, BEGIN
from stream_nb.formats.json_formats import JsonDocument
from stream_nb.formats.json_scan import CLOSE, END, OPEN
from stream_nb.formats.lines import QUOTE
from stream_nb.native.arrays import Array
from stream_nb.native.decorators import kernel
from stream_nb.records.limits import MAX_FIELDS, MAX_RECORD_BYTES

log = logging.getLogger(__name__)

_SAMPLE_RECORDS = 1000
_OPENS_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{").match
_NEXT_OBJECT = re.compile(rb"\}[ \t]*[\r\n]\s*\{").search


class _Span(NamedTuple):
    """A stretch of the text: a list or object in the envelope, or what lies between two."""

    start: int
    end: int
    lines_before: int
    head: bytes  # its first bytes, enough for a record


def envelope_records(chunks: Chunks, name: str, options: ReadOptions) -> Chunks | None:
    """The list, if the text is one object, and the list's objects have more expected names."""
    first = next(chunks(), b"")
    if options.multiline or not _OPENS_OBJECT(first) or _NEXT_OBJECT(first):
        return None
    if not (found := _find_list(chunks(), options)):
        return None
    key, span = found
    log.info("Reading the list %r of %s.", key, name)
    return lambda: filter(None, _bytes_of(span, chunks()))


def _find_list(chunks: Iterator[bytes], options: ReadOptions) -> tuple[str, _Span] | None:
    expected = {name.partition(".")[0] for name in options.expected}

    def known(keys: Iterable[str]) -> int:
        return len(expected & {key.strip().casefold() for key in keys})

    outline = bytearray()  # the envelope, with [n] in place of its nth span
    best, most = None, 0
    for number, span in enumerate(_spans(chunks)):
        is_nested = number % 2
        outline += b"[%d]" % number if is_nested else span.head
        if len(outline) > MAX_RECORD_BYTES or number > 2 * MAX_FIELDS:
            return None
        if is_nested and span.head.startswith(b"["):
            table = JsonDocument().cut(span.head, 1, _SAMPLE_RECORDS, final=False).table
            if (found := max(map(known, table.records(_SAMPLE_RECORDS)), default=0)) > most:
                best, most = (number, span), found
    try:
        envelope = json.loads(outline.decode("utf-8-sig", "replace"))
    except ValueError:
        return None
    if not best or most <= known(envelope):
        return None
    return next(((key, best[1]) for key, value in envelope.items() if value == [best[0]]), None)


def _spans(chunks: Iterator[bytes]) -> Iterator[_Span]:
    """The whole text, by turns outside and inside the envelope's lists and objects."""
    state, head = np.zeros(3, np.int64), b""
    start = end = lines_before = lines = 0
    for chunk in chunks:
        at = 0
        while at < len(chunk):
            size, ends_span = _advance(np.frombuffer(chunk, np.uint8, offset=at), state)
            head += chunk[at : at + min(size, MAX_RECORD_BYTES + 1 - len(head))]
            at, end, lines = at + size, end + size, lines + chunk.count(b"\n", at, at + size)
            if ends_span:
                opening = head[-1:] if state[0] > 1 else b""  # it belongs to the next span
                yield _Span(start, end - len(opening), lines_before, head.removesuffix(opening))
                start, lines_before, head = end - len(opening), lines, opening
    yield _Span(start, end, lines_before, head)


@kernel
def _advance(data: Array, state: Array) -> tuple[int, bool]:
    """The bytes up to and with the next bracket between two spans, and whether there is one."""
    depth, quoted, escaped = state[0], state[1] != 0, state[2] != 0
    size, ends_span = len(data), False
    for at in range(len(data)):
        byte = data[at]
        if quoted:
            quoted, escaped = escaped or byte != QUOTE, byte == BACKSLASH and not escaped
        elif byte == QUOTE:
            quoted = True
        elif byte in (OPEN, BEGIN, CLOSE, END):
            opens = byte in (OPEN, BEGIN)
            depth += 1 if opens else -1
            if depth == (2 if opens else 1):
                size, ends_span = at + 1, True
                break
    state[0], state[1], state[2] = depth, quoted, escaped
    return size, ends_span


def _bytes_of(span: _Span, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The span's bytes, after as many line ends as keep the numbers of its lines."""
    padding, at = b"\n" * span.lines_before, 0
    for chunk in chunks:
        if part := chunk[max(span.start - at, 0) : span.end - at]:
            yield padding + part
            padding = b""
        at += len(chunk)
        if at >= span.end:
            return
