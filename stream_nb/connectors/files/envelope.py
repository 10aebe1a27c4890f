"""An API's saved answer, such as `{"total": 2, "data": [...]}`, whose records lie in a list."""

import contextlib
import logging
import re
from collections.abc import Iterable

import msgspec

from stream_nb.connectors.files.unpacking import Chunks, chunks_of
from stream_nb.formats.format import Options

log = logging.getLogger(__name__)

MAX_ENVELOPE_BYTES = 1 << 28  # it is held in memory whole

_OPENS_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{").match
_NEXT_OBJECT = re.compile(rb"\}[ \t]*[\r\n]\s*\{").search
_OBJECT = dict[str, msgspec.Raw]


def unwrapped(chunks: Chunks, name: str, options: Options) -> Chunks | None:
    """The list, if the text is one object, and the list's objects have more expected names."""
    text = bytearray()
    for chunk in chunks():
        text += chunk
        if not _OPENS_OBJECT(text) or _NEXT_OBJECT(chunk) or len(text) > MAX_ENVELOPE_BYTES:
            return None
    try:
        envelope = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=_OBJECT)
    except (ValueError, RecursionError):
        return None
    expected = {name.partition(".")[0] for name in options.expected}

    def known(keys: Iterable[str]) -> int:
        return len(expected & {key.strip().casefold() for key in keys})

    best, most = None, known(envelope)
    for key, value in envelope.items():
        with contextlib.suppress(ValueError):  # it is no list of objects
            records = msgspec.json.decode(value, type=list[_OBJECT])
            if (found := max(map(known, records), default=0)) > most:
                best, most = key, found
    if best is None:
        return None
    log.info("Reading the list %r of %s.", best, name)
    records_text = bytes(envelope[best])
    lines_before = b"\n" * text.count(b"\n", 0, text.find(records_text))  # for line numbers
    return chunks_of(lines_before + records_text)
