"""Copy the pieces of the user's tables into plain Parquet files that DuckDB can join."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from vicinal.data.linking import edge_weights, end_columns, id_column, id_keys, weight_column
from vicinal.data.rules import Rules
from vicinal.data.table import Table
from vicinal.errors import InputError


@dataclass
class Staged:
    """Rows are counted through all the pieces as ``position``; ``line`` is the row within its own file."""

    files: list[Path] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of each piece's source
    starts: list[int] = field(default_factory=lambda: [0])
    last: Table | None = None

    def add(self, folder: Path, role: str, table: Table, **columns: Any) -> None:
        n_rows, start = table.frame.height, self.starts[-1]
        lines = np.arange(n_rows) if table.row_numbers is None else table.row_numbers
        self.files.append(folder / f"{role}-{len(self.files)}.parquet")
        frame = pl.DataFrame({**columns, "position": np.arange(start, start + n_rows), "line": lines})
        frame.write_parquet(self.files[-1], compression="lz4", statistics=False)
        self.last = replace(table, frame=frame) if n_rows else self.last
        self.names.append(table.name)
        self.starts.append(start + n_rows)

    def where(self, position: int) -> str:
        piece = int(np.searchsorted(self.starts, position, "right")) - 1
        lines = pl.read_parquet(self.files[piece], columns=["line"], glob=False)
        return f"{self.names[piece]}, row {lines[position - self.starts[piece], 0]}"


def _keys(table: Table, column: pl.Series) -> pl.Series:
    """Whole numbers where that changes no match, as they join several times faster than text."""
    if column.dtype.is_integer() and not column.has_nulls() and not column.cast(pl.Int64, strict=False).has_nulls():
        return column.cast(pl.Int64)
    keys = id_keys(table, column)
    numbers = keys.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(keys) else keys


def stage_nodes(pieces: Iterator[Table], rules: Rules, folder: Path) -> tuple[Staged, list[Path], Table, Rules]:
    """The keys; files of the id and the other columns; the first piece; and the rules with the id filled in."""
    first, staged = next(pieces), Staged()
    columns: list[Path] = []
    name, decimal = id_column(first, rules.id).name, first.decimal
    for piece in chain([first], pieces):
        if piece.decimal and decimal and piece.decimal != decimal:
            raise InputError(f"{piece.name} has another decimal mark than the parts before it")
        decimal = decimal or piece.decimal
        staged.add(folder, "keys", piece, key=_keys(piece, piece.columns[name]))
        columns.append(folder / f"columns-{len(columns)}.parquet")
        piece.frame.write_parquet(columns[-1], compression="uncompressed", statistics=False)
    if not staged.starts[-1]:
        raise InputError(f"{first.name} has no rows")
    return staged, columns, replace(first, decimal=decimal), replace(rules, id=name)


def stage_edges(pieces: Iterator[Table], rules: Rules, folder: Path) -> tuple[Staged, Table, Rules]:
    first, staged = next(pieces), Staged()
    ends = [column.name for column in end_columns(first, rules)]
    weight = weight_column(first, rules, ends)
    for piece in chain([first], pieces):
        source, target = (piece.columns[name] for name in ends)
        more = {} if weight is None else {"weight": edge_weights(piece, piece.columns[weight.name], source, target)}
        staged.add(folder, "edges", piece, source=_keys(piece, source), target=_keys(piece, target), **more)
    name = None if weight is None else weight.name
    return staged, first, replace(rules, edge_source=ends[0], edge_target=ends[1], weight=name)
