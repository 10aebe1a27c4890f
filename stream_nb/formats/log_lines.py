"""Raw logs. A record is a line, or several with --multiline, and --pattern names its fields."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.errors import RecordError, SettingsError
from stream_nb.formats.format import Cut, TextTable
from stream_nb.formats.lines import find_lines
from stream_nb.native.arrays import Array
from stream_nb.records.limits import MAX_RECORD_BYTES
from stream_nb.settings import Field

if TYPE_CHECKING:
    import polars as pl

_WHOLE_LINE = "(?P<line>.*)"
_EXAMPLE = r"'(?P<level>\w+) (?P<text>.*)'"
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_LINE_END = re.compile("[\r\n]")
_NO_MATCH = "the line does not match --pattern"
_MAY_CONTINUE = (
    ". If such lines belong to the record before them, as a stack trace does, give --multiline a "
    r"pattern for the start of a record, such as '\d{4}-'"
)
_NO_START = "the line does not match --multiline, and there is no open record for it to continue"


class LogLines:
    """The format of a log. With `multiline`, a line that does not match it continues a record."""

    def __init__(self, pattern: str | None, multiline: str | None) -> None:
        self._fields = _Fields(pattern, multiline)

    def cut(self, data: bytes, first_line: int, limit: int, final: bool) -> Cut:
        if self._fields.multiline:
            places, size, lines = _find_records(data, self._fields.starts_record, limit, final)
        else:
            places, size, lines = find_lines(data, limit, final)
        return Cut(_Lines(data, places, first_line, self._fields), size, lines)


def _find_records(
    data: bytes, starts_record: Callable[[str], bool], limit: int, final: bool
) -> tuple[Array, int, int]:
    """`find_lines` for records of several lines. One is whole only once the next has begun."""
    places, size, lines = find_lines(data, len(data), final)
    firsts, is_open = list[int](), False
    for index, (begin, end) in enumerate(zip(places["start"], places["end"], strict=True)):
        starts = starts_record(data[begin:end].decode(errors="replace"))
        if starts or not is_open:  # a line that continues nothing is refused alone
            firsts.append(index)
            is_open = starts
            if len(firsts) > limit:
                break
    waits = is_open and not final and len(data) - places["start"][firsts[-1]] <= MAX_RECORD_BYTES
    if waits or len(firsts) > limit:
        size, _, lines = places[firsts[-1]].item()
    else:
        firsts.append(len(places))
    bounds = np.array(firsts)
    records = places[bounds[:-1]]
    records["end"] = places["end"][bounds[1:] - 1]
    return records, size, lines


class _Fields:
    """Finds the fields of a record with the user's patterns."""

    def __init__(self, pattern: str | None, multiline: str | None) -> None:
        self.pattern = _compiled(pattern or _WHOLE_LINE, "--pattern")
        self.multiline = _compiled(multiline, "--multiline") if multiline else None
        self.declared = {} if pattern else {"line": Field("text")}
        if not self.pattern.groupindex:
            raise SettingsError(f"--pattern has no named group. Name each field, as in {_EXAMPLE}.")

    def starts_record(self, line: str) -> bool:
        start = self.multiline
        return not start or bool(start.match(line) or start.match(_COLOUR_CODE.sub("", line)))

    def match(self, text: str) -> re.Match[str] | None:
        """The match in a record of several lines.

        The first line decides where each field begins, so that no part of a stack trace becomes a
        label. The lines after it can only lengthen the last field, or fill groups of their own.
        """
        line = _first_line(text)
        if not self.starts_record(line):
            return None
        first = self.pattern.search(line)
        if len(line) == len(text):
            return first
        if not first:
            whole = self.pattern.search(text)
            return whole if whole and whole.start() < len(line) else None
        whole = self.pattern.match(text, first.start())
        names = self.pattern.groupindex
        agrees = whole and all(first.start(name) in (-1, whole.start(name)) for name in names)
        return whole if agrees else first

    def cause(self, text: str) -> str:
        """Why a record has no match."""
        if not self.multiline:
            return _NO_MATCH + _MAY_CONTINUE
        return _NO_MATCH if self.starts_record(_first_line(text)) else _NO_START


class _Lines(TextTable):
    """Records of a log, whose columns are the pattern's named groups."""

    has_fixed_names = True
    naming = f"Name the parts of a line with --pattern, as in {_EXAMPLE}."

    def __init__(self, data: bytes, places: Array, first_line: int, fields: _Fields) -> None:
        super().__init__(data, places, first_line)
        self.names, self.declared = list(fields.pattern.groupindex), fields.declared
        self._fields = fields
        self._match = fields.match if fields.multiline else fields.pattern.search

    def record(self, row: int) -> dict[str, Any]:
        text = self.text(row)
        if match := self._match(text):
            return match.groupdict()
        raise RecordError(self._fields.cause(text))

    def columns(self) -> tuple["pl.DataFrame", Array]:
        import polars as pl

        # polars' own patterns differ from Python's, and the user is promised Python's.
        matches = list(map(self._match, self.texts()))
        columns = {name: [match and match[name] for match in matches] for name in self.names}
        frame = pl.DataFrame(columns, schema=dict.fromkeys(self.names, pl.String))
        return frame, self.unreadable() | [match is None for match in matches]


def _first_line(text: str) -> str:
    return _LINE_END.split(text, maxsplit=1)[0]


def _compiled(pattern: str, flag: str) -> re.Pattern[str]:
    try:  # Most tools write a named group without Python's P.
        return re.compile(re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", pattern), re.DOTALL)
    except re.error as error:
        raise SettingsError(f"{flag} is not a regular expression: {error}.") from None
