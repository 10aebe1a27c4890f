"""From the bytes of a file or pipe to chunks of UTF-8: decompression and decoding."""

import bz2
import codecs
import gzip
import io
import itertools
import logging
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any
from zipfile import BadZipFile

from stream_nb.errors import StreamNBError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

log = logging.getLogger(__name__)

CHUNK = 1 << 21  # it stays in the cache, and is worth the Python that each table costs

Chunks = Callable[[], Iterator[bytes]]  # each call reads the same bytes from their start

_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}

# Bytes that the encoding does not have become bytes that UTF-8 does not have, so that only their
# record is refused.
codecs.register_error("stream_nb.spoil", lambda error: ("\udcff", error.end))


def chunks_of(data: bytes) -> Chunks:
    return lambda: (data[at : at + CHUNK] for at in range(0, len(data), CHUNK))


def opener_of(file: io.BufferedReader) -> Any:
    """What decompresses the file, or None if it is not compressed."""
    head = file.peek(10)
    return next((opener for magic, opener in _OPENERS.items() if head.startswith(magic)), None)


def decompressed(file: io.BufferedReader, name: str) -> Iterator[bytes]:
    """The unpacked bytes, as they arrive. A file gives the same chunks every time."""
    try:
        stream = opener(file) if (opener := opener_of(file)) else file
        read = stream.read if file.seekable() else stream.read1
        # More at first, so that kinds are inferred from one table even if the records are long.
        sizes = itertools.chain([2 * CHUNK], itertools.repeat(CHUNK))
        yield from itertools.takewhile(bool, map(read, sizes))
    except (EOFError, OSError, zlib.error, zstd.ZstdError, lzma.LZMAError, BadZipFile) as error:
        raise StreamNBError(f"{name} is damaged or cut short: {error}.") from None


def as_utf8(chunks: Iterator[bytes], name: str, encoding: str | None) -> Iterator[bytes]:
    """The chunks as UTF-8. An empty chunk, which stands for a pause, is passed on.

    Unless it is given, the encoding is that of the first chunk with more than ASCII in it.
    """
    for chunk in chunks:
        if not encoding and chunk.isascii() and b"\0" not in chunk[:4]:
            yield chunk
            continue
        encoding, rest = encoding or _detect(chunk, name), itertools.chain([chunk], chunks)
        if codecs.lookup(encoding).name == "utf-8":
            yield from rest
        else:
            yield from _recoded(rest, name, encoding)


def _recoded(chunks: Iterator[bytes], name: str, encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)("stream_nb.spoil")
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode(errors="surrogateescape")
        yield decoder.decode(b"", final=True).encode(errors="surrogateescape")
    except UnicodeError as error:
        raise StreamNBError(
            f"{name} cannot be read as {encoding}: {error}. Check --encoding."
        ) from None


def _detect(chunk: bytes, name: str) -> str:
    if _is_utf8(chunk):
        return "utf-8"
    import chardet

    found = chardet.detect(chunk, max_bytes=len(chunk), prefer_superset=True)["encoding"] or "utf-8"
    log.info("Reading %s as %s. If that is wrong, pass --encoding.", name, found)
    return found


def _is_utf8(chunk: bytes) -> bool:
    """Whether the damaged characters are no more than the sound ones beyond ASCII.

    One bad byte must cost its record, and not turn the whole file into another encoding.
    """
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(chunk)
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return b"\0" not in chunk[:4] and 2 * text.count("\ufffd") <= beyond_ascii
