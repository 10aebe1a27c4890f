"""JSON objects as a table. Reading one alone, with the json module, is the definition."""

import contextlib
import functools
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from stream_nb.errors import RecordError
from stream_nb.formats import json_scan
from stream_nb.formats.format import BOM, PLACE, TextTable
from stream_nb.formats.grid import is_sparse, read_grid
from stream_nb.native.arrays import Array
from stream_nb.records.batch import pack
from stream_nb.records.limits import MAX_FIELDS, TOO_DEEP, TOO_WIDE
from stream_nb.records.names import Shape, object_prefixes
from stream_nb.records.table import unnamed
from stream_nb.records.values import Numeral

if TYPE_CHECKING:
    import polars as pl

# Numbers keep their spelling, so that a long id loses no digits and 1.50 is the same as in a CSV.
_decode = json.JSONDecoder(parse_float=Numeral, parse_int=Numeral, parse_constant=str).decode
_MAX_VALUES = 50 * MAX_FIELDS  # a list of tokens may be far longer than a record is wide


class JsonTable(TextTable):
    """JSON objects, whose columns are named by the dotted paths of their keys."""

    _shapes: Mapping[tuple[bytes, ...], Shape] = {}  # of the bags, by their keys as written

    @classmethod
    def of(cls, messages: Sequence[bytes]) -> "JsonTable":
        """One record from each message."""
        spans, data = pack([message.removeprefix(BOM) for message in messages])
        places = np.zeros(len(messages), PLACE)
        places["start"], places["end"] = spans.T
        return cls(data, places, None)

    @functools.cached_property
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

    def columns(self, numeric: Collection[str]) -> tuple["pl.DataFrame | None", Array]:
        import polars as pl

        if self._is_sparse:
            return super().columns(numeric)
        cells, irregular = self._cells(numeric)
        unquoted = cells.with_columns(pl.col(pl.String).str.strip_prefix('"').str.strip_suffix('"'))
        for index, dtype in enumerate(cells.dtypes if self._marks else ()):
            if dtype == pl.String:
                written, plain = (frame.to_series(index) for frame in (cells, unquoted))
                decoded = self._decoded(unnamed(written), unnamed(plain), irregular)
                unquoted.replace_column(index, decoded.alias(written.name))
        return unquoted, irregular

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
        return table

    def bags(self) -> tuple[dict[str, "pl.DataFrame"], Array]:
        import polars as pl

        (bags, irregular), leaves, paths = super().bags(), self._scan.leaves, self._scan.leaf_paths
        if not len(leaves):
            return bags, irregular
        cells, odd = read_grid(self._scan.leaf_grid, len(leaves), ["key", "value"], ())
        key, value = (
            _unescaped(column, column.str.strip_prefix('"').str.strip_suffix('"'), odd)
            for column in cells
        )
        value = ('"' + value).zip_with(cells["value"].str.starts_with('"'), value)
        # An empty object comes as a key without a value, and counts as nothing.
        frame = pl.DataFrame({"row": leaves["row"], "key": key, "value": value.fill_null("0")})
        parts = frame.with_columns(field=leaves["key"]).partition_by("field", as_dict=True)
        for field, name in zip(paths, _names(paths.values()), strict=True):
            bags[name] = parts[field,]
        irregular[leaves["row"][odd]] = True
        return bags, irregular

    def _decoded(self, written: "pl.Series", plain: "pl.Series", irregular: Array) -> "pl.Series":
        if "[" in self._marks and (single := _with_lists(written, irregular)) is not written:
            if single.dtype.is_nested():
                return single
            written, plain = single, plain.set(single.is_null(), None)
        return _unescaped(written, plain, irregular) if "\\" in self._marks else plain

    @functools.cached_property
    def _marks(self) -> set[str]:
        """Whether the records hold brackets or backslashes, apart from a document's own bracket."""
        start = self.places["start"].min(initial=len(self.data))
        return {mark for mark in "[\\" if self.data.find(mark.encode(), start) >= 0}

    def _verbatim(self, column: str) -> tuple[list[Any], Array]:
        if self._is_sparse:
            return super()._verbatim(column)
        cells, irregular = self._cells(())
        written = unnamed(cells[column]).fill_null("null").to_list()
        return _decode(f"[{','.join(written)}]"), irregular

    @functools.cached_property
    def _scan(self) -> json_scan.Scan:
        return json_scan.scan(self.data, self.places, self._shapes)

    @property
    def _is_sparse(self) -> bool:
        return is_sparse(len(self._scan.grid), self.size, len(self.names))

    def _cells(self, numeric: Collection[str]) -> tuple["pl.DataFrame", Array]:
        frame, odd = read_grid(self._scan.grid, len(self._scan.irregular), self.names, numeric)
        unscanned = self.size - frame.height
        if unscanned:
            frame = frame.vstack(frame.clear(unscanned))
        irregular = self.unreadable() | np.pad(
            self._scan.irregular | odd, (0, unscanned), constant_values=True
        )
        for name in self.names:
            if name.startswith("\0"):
                irregular |= frame.drop_in_place(name).is_not_null().to_numpy()
        return frame, irregular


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


def _with_lists(written: "pl.Series", irregular: Array) -> "pl.Series":
    """The column as lists or as single values. The rows with the rarer kind become irregular."""
    import polars as pl

    is_list = written.str.starts_with("[")
    if not is_list.any():
        return written
    of_lists = 2 * is_list.sum() > is_list.count()
    # polars would turn half of a surrogate pair into NUL.
    odd = (~is_list | written.str.contains(r"\\u[dD]") if of_lists else is_list).fill_null(False)
    irregular |= odd.to_numpy()
    written = written.set(odd, None)
    return written.str.json_decode(pl.List(pl.String)) if of_lists else written


def _unescaped(written: "pl.Series", unquoted: "pl.Series", irregular: Array) -> "pl.Series":
    """Decode the strings that have escapes. A row with one that is not valid becomes irregular."""
    rows = written.str.contains("\\", literal=True).arg_true()
    if not len(rows):
        return unquoted
    strings = written.gather(rows).to_list()
    try:
        return unquoted.scatter(rows, msgspec.json.decode(f"[{','.join(strings)}]"))
    except msgspec.DecodeError:
        decoded = list(map(_decode_string, strings))
    irregular[rows.to_numpy()[[text is None for text in decoded]]] = True
    return unquoted.scatter(rows, type(written)(decoded, dtype=written.dtype))


def _decode_string(written: str) -> str | None:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(written, type=str)
    return None
