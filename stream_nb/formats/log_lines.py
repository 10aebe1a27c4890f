"""Raw lines: each is one field of text, or the named groups of a pattern."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from stream_nb.errors import RecordError, SettingsError
from stream_nb.formats.format import Cut, TextTable
from stream_nb.formats.lines import find_lines
from stream_nb.native.arrays import Array
from stream_nb.settings import Field

if TYPE_CHECKING:
    import polars as pl

_WHOLE_LINE = re.compile("(?P<line>.*)")


class LogLines:
    def __init__(self, pattern: str | None) -> None:
        self._pattern = _WHOLE_LINE if pattern is None else _compiled(pattern)

    def cut(self, data: bytes, first_line: int, limit: int, final: bool) -> Cut:
        places, size, lines = find_lines(data, limit, final)
        return Cut(_Lines(data, places, first_line, self._pattern), size, lines)


class _Lines(TextTable):
    has_fixed_names = True

    def __init__(
        self, data: bytes, places: Array, first_line: int, pattern: re.Pattern[str]
    ) -> None:
        super().__init__(data, places, first_line)
        self._pattern, self.names = pattern, list(pattern.groupindex)
        self.declared = {"line": Field("text")} if pattern is _WHOLE_LINE else {}
        self.naming = (
            r"Name the parts of a line with --pattern, as in '(?P<level>\w+) (?P<text>.*)'."
        )

    def record(self, row: int) -> dict[str, Any]:
        if match := self._pattern.search(self.text(row)):
            return match.groupdict()
        raise RecordError("the line does not match --pattern")

    def columns(self, numeric: Collection[str]) -> tuple["pl.DataFrame", Array]:
        import polars as pl

        # polars' own patterns differ from Python's, and the user is promised Python's.
        matches = list(map(self._pattern.search, self.texts()))
        columns = {name: [match and match[name] for match in matches] for name in self.names}
        frame = pl.DataFrame(columns, schema=dict.fromkeys(self.names, pl.String))
        return frame, self.unreadable() | [match is None for match in matches]


def _compiled(pattern: str) -> re.Pattern[str]:
    try:  # Most tools write a named group without Python's P.
        compiled = re.compile(re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", pattern))
    except re.error as error:
        raise SettingsError(f"--pattern is not a regular expression: {error}.") from None
    if not compiled.groupindex:
        raise SettingsError(
            r"--pattern has no named group. Name each field, as in '(?P<level>\w+) (?P<text>.*)'."
        )
    return compiled
