"""Cells under the names of their columns: what a table of text offers in place of a frame."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from stream_nb.native.arrays import Array
from stream_nb.records.cells import NO_COLUMN, Cells, Column
from stream_nb.records.number_parser import read_numbers


@dataclass(frozen=True)
class Grid:
    """It is cut as a polars frame is: by a slice of its rows, or by a list of its columns."""

    cells: Cells
    numbering: Mapping[str, int]

    @classmethod
    def numbered(cls, names: Iterable[str]) -> dict[str, int]:
        return {name: number for number, name in enumerate(names)}

    @property
    def columns(self) -> list[str]:
        return list(self.numbering)

    def __getitem__(self, part: slice | list[str]) -> Self:
        if isinstance(part, slice):
            return replace(self, cells=self.cells.of_rows(part))
        return replace(self, numbering={name: self.numbering[name] for name in part})

    def renamed(self, names: list[str]) -> Self:
        return replace(self, numbering=dict(zip(names, self.numbering.values(), strict=True)))

    def column(self, name: str) -> Column:
        """All its cells are null if the grid lacks it."""
        return Column(self.cells, self.numbering.get(name, NO_COLUMN))

    def numbers(self, names: list[str]) -> Array:
        """As `read_numbers`."""
        columns = [self.numbering.get(name, NO_COLUMN) for name in names]
        return read_numbers(self.cells, columns, b"." * len(names))
