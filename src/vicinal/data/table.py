"""A table that knows where it came from, so that an error can name the file, the row and the column."""

from __future__ import annotations

import unicodedata
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from vicinal.errors import InputError, listing, suggestion

MAX_COLUMNS = 100_000


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    frame: pl.DataFrame
    row_numbers: np.ndarray | None = None  # in the file, as a spreadsheet counts; None counts a frame's rows from 0
    decimal: str | None = "."  # None: the file does not show which mark it uses
    notes: list[str] = field(default_factory=list)

    @cached_property
    def columns(self) -> dict[str, pl.Series]:
        return {column.name: column for column in self.frame}

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {folded(name): name for name in reversed(self.columns)}

    def find(self, *names: str | None) -> str | None:
        """The first of these that is a column here, whatever its letter case and spacing."""
        found = (name if name in self.columns else self._by_folded_name.get(folded(name)) for name in names if name)
        return next(filter(None, found), None)

    def column(self, name: str, role: str = "") -> pl.Series:
        found = self.find(name)
        if found is None:
            hint = suggestion(name, self.columns) or f" It has {listing(self.columns) or 'none'}."
            raise InputError(f"{self.name} has no column {name!r}{role}.{hint}")
        return self.plain(self.columns[found])

    def plain(self, column: pl.Series) -> pl.Series:
        """The column, if each of its cells is one value."""
        if not is_plain(column):
            raise InputError(
                f"{self.name}: column {column.name!r} has type {column.dtype}, not numbers, text or dates; "
                "convert it, or leave it out with --ignore"
            )
        return column.cast(pl.String) if column.dtype == pl.Binary else column

    def without(self, *names: str) -> Table:
        return replace(self, frame=self.frame.drop(names))

    def take(self, rows: np.ndarray) -> Table:
        """Some rows, which keep their numbers."""
        numbers = rows if self.row_numbers is None else self.row_numbers.take(rows, mode="clip")
        return replace(self, frame=self.frame[rows] if self.frame.width else self.frame, row_numbers=numbers)

    def digest(self) -> int:
        plain = self.frame.select(pl.exclude(pl.Object)).cast({pl.Categorical: pl.String})
        return zlib.crc32(plain.hash_rows().to_numpy().tobytes()) if plain.width else 0

    def row(self, index: int) -> str:
        if self.row_numbers is None:
            return f"row {index}"
        return f"row {self.row_numbers[index]}" if index < len(self.row_numbers) else "an added row"

    def error(self, index: int, problem: str, column: str | None = None) -> InputError:
        return InputError(f"{self.name}, {self.row(index)}{f', column {column!r}' if column else ''}: {problem}")


def is_plain(column: pl.Series) -> bool:
    """Bytes count if they are text, as some programs write Parquet's."""
    if column.dtype == pl.Binary:
        try:
            column.cast(pl.String)
        except pl.exceptions.ComputeError:
            return False
    return not (column.dtype.is_nested() or column.dtype == pl.Object)


def folded(name: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def first(mask: pl.Series) -> int | None:
    """Where a mask is first true."""
    return mask.arg_true()[0] if mask.any() else None
