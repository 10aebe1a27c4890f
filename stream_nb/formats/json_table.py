"""JSON objects as a table. Reading one alone, with the json module, is the definition."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stream_nb.errors import RecordError
from stream_nb.formats import json_scan
from stream_nb.formats.format import BOM, PLACE, TextTable, cached_property
from stream_nb.formats.lines import QUOTE
from stream_nb.model.terms import MARK, ONCE
from stream_nb.native.arrays import Array
from stream_nb.records.batch import pack
from stream_nb.records.cells import Column, without_rows
from stream_nb.records.grid import Grid
from stream_nb.records.limits import MAX_FIELDS, TOO_DEEP, TOO_WIDE
from stream_nb.records.names import Shape, lies_in, object_prefixes
from stream_nb.records.table import Table
from stream_nb.records.values import Numeral

if TYPE_CHECKING:
    import polars as pl

# Numbers keep their spelling, so that a long id loses no digits and 1.50 is the same as in a CSV.
_decode = json.JSONDecoder(parse_float=Numeral, parse_int=Numeral, parse_constant=str).decode
_CONSTANTS = {"": None, "true": True, "false": False, "NaN": "NaN"}
_LIST, _TOKEN_END = (bytes([n]).decode(errors="surrogateescape") for n in (MARK, ONCE))
_MAX_VALUES = 50 * MAX_FIELDS  # a list of tokens may be far longer than a record is wide


class JsonTable(TextTable):
    """JSON objects, whose columns are named by the dotted paths of their keys."""

    _shapes: Mapping[tuple[bytes, ...], Shape] = {}  # of the bags, by their keys as written
    _bagged: tuple["JsonTable", Collection[str]] | None = None  # the latest `with_bags`

    @classmethod
    def of(cls, messages: Sequence[bytes]) -> "JsonTable":
        """One record from each message."""
        spans, data = pack([message.removeprefix(BOM) for message in messages])
        places = np.zeros(len(messages), PLACE)
        places["start"], places["end"] = spans.T
        return cls(data, places, None)

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        return _names(self._scan.paths)

    def record(self, row: int) -> dict[str, Any]:
        text = self.text(row)
        if len(text) > _MAX_VALUES and sum(map(text.count, "[{:")) > _MAX_VALUES:
            raise RecordError(f"the record has {TOO_WIDE}")
        try:
            record = _decode(text)
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at")
            raise RecordError(f"not valid JSON: {cause} at character {error.pos + 1}") from None
        except RecursionError:
            raise RecordError(TOO_DEEP) from None
        if not isinstance(record, dict):
            raise RecordError("the record is not a JSON object")
        return record

    def columns(self) -> tuple[Grid, Array]:
        return self._grid

    def with_bags(self, shapes: Mapping[str, Shape]) -> "JsonTable":
        objects = object_prefixes(shapes)
        has_lists = shapes and self._scan.irregular.any()
        if not has_lists and not any(name.startswith(objects) for name in self.names):
            return self
        table = JsonTable(self.data, self.places, None)
        table._shapes = {
            tuple(
                json.dumps(key.strip(), ensure_ascii=escaped).encode(errors="surrogatepass")
                for key in name.split(".")
            ): shape
            for name, shape in shapes.items()
            for escaped in (False, True)
        }
        self._bagged = table, list(shapes)
        return table

    def values(self, name: str) -> list[Any]:
        return Table.values(self._most_regular(name), name)

    def spans(self, name: str) -> tuple[Array, Array]:
        return Table.spans(self._most_regular(name), name)

    def bags(self) -> dict[str, "pl.DataFrame"]:
        leaves, paths = self._scan.leaves, self._scan.leaf_paths
        if not len(leaves):
            return {}
        import polars as pl

        key, value = (Column(self._scan.leaf_cells, column).series() for column in range(2))
        # An empty object comes as a key without a value, and counts as nothing.
        key, value = key.set(key == "", None).str.strip_prefix('"'), value.replace("", "0")
        frame = pl.DataFrame({"row": leaves["row"], "key": key, "value": value})
        parts = frame.with_columns(field=leaves["key"]).partition_by("field", as_dict=True)
        return {name: parts[key,] for key, name in zip(paths, _names(paths.values()), strict=True)}

    def _most_regular(self, name: str) -> "JsonTable":
        """A row that is irregular here for its bags alone is not so in a table that knows them."""
        table, bags = self._bagged or (self, ())
        return self if any(lies_in(name, bag) or lies_in(bag, name) for bag in bags) else table

    def _verbatim(self, column: str) -> tuple[list[Any], Array]:
        texts, irregular = super()._verbatim(column)
        for row in np.flatnonzero(self._bare_starts(column)).tolist():
            texts[row] = _bare_value(texts[row])
        return texts, irregular

    def _as_printed(self, column: str) -> tuple[Column, Array]:
        grid, irregular = self._grid
        firsts = self._bare_starts(column)
        return grid.column(column), irregular | (firsts == ord("t")) | (firsts == ord("f"))

    def _bare_starts(self, column: str) -> Array:
        """The first byte of each value that is not a string, and 0 for a string."""
        grid = self._grid[0]
        starts, data = grid.column(column).spans()[:, 0], grid.cells.data
        return np.where(starts == 0, ord("n"), data[starts] * (data[starts - 1] != QUOTE))

    @cached_property
    def _scan(self) -> json_scan.Scan:
        return json_scan.scan(self.data, self.places, self._shapes)

    @cached_property
    def _grid(self) -> tuple[Grid, Array]:
        irregular = self._scan.irregular | self.unreadable()
        grid = Grid(without_rows(self._scan.cells, irregular), Grid.numbered(self.names))
        for name in self.names:
            if name.startswith("\0"):
                irregular |= grid.column(name).spans()[:, 1] > 0
        return grid[[name for name in self.names if not name.startswith("\0")]], irregular


def _bare_value(cell: str) -> Any:
    """The value of a cell that had no quotes."""
    if cell in _CONSTANTS:
        return _CONSTANTS[cell]
    return cell[1:].split(_TOKEN_END)[:-1] if cell[0] == _LIST else Numeral(cell)


def _names(paths: Iterable[list[bytes]]) -> list[str]:
    """The dotted names. That of an undecodable or repeated key begins with NUL."""
    names: dict[str, None] = {}
    for column, path in enumerate(paths):
        try:
            name = ".".join(_decode(key.decode()).strip() for key in path)
            name.encode()
        except ValueError:
            name = None
        names[f"\0{column}" if name is None or name in names or "\0" in name else name] = None
    return list(names)
