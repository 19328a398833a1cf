"""Read tables of any size a piece at a time, by the same rules as whole ones."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from vicinal.data.delimited import parse_grid, text_pieces
from vicinal.data.grid import HeaderTest, to_table
from vicinal.data.rules import Rules
from vicinal.data.sources import is_delimited, naming_the_file, open_table, to_frame
from vicinal.data.table import Table
from vicinal.errors import InputError, listing

PIECE_CELLS = 1 << 24
PIECE_CHARACTERS = 1 << 25
_LEAD_ROWS = 100  # enough for any title and header


def parts_of(source: Any) -> list[Any]:
    """Files, folders of files and patterns, in the natural order of their names; or a frame."""
    is_list = isinstance(source, list | tuple) and all(isinstance(each, str | os.PathLike) for each in source)
    if not is_list and not isinstance(source, str | os.PathLike):
        return [source]
    parts = []
    for given in source if is_list else [source]:
        path = Path(given).expanduser()
        found = path.rglob("*") if path.is_dir() else [path] if path.exists() else map(Path, glob(str(path)))  # noqa: PTH207
        files = [file for file in found if file.is_file() and (file == path or not _is_hidden(file, path))]
        if not files:
            raise InputError(f"cannot read {given}: there is no such file, or none in it")
        parts += sorted(files, key=lambda file: (len(str(file)), str(file)))
    return parts


def _is_hidden(file: Path, root: Path) -> bool:
    """As the markers and checksums that Spark leaves beside its parts are."""
    names = file.relative_to(root).parts if root.is_dir() else [file.name]
    return any(name.startswith((".", "_")) for name in names)


def table_pieces(source: Any, role: str, rules: Rules, has_header: HeaderTest) -> Iterator[Table]:
    """Each piece has the first one's columns, in its order."""
    names: list[str] = []
    for part in parts_of(source):
        for piece in _pieces_of(part, role, rules, has_header):
            names = names or list(piece.columns)
            if len(piece.columns) != len(names) or not all(map(piece.find, names)):
                raise InputError(
                    f"{piece.name} has the columns {listing(piece.columns)}, but the first part has {listing(names)}"
                )
            yield replace(piece, frame=pl.DataFrame([piece.column(name).alias(name) for name in names]))


def _pieces_of(part: Any, role: str, rules: Rules, has_header: HeaderTest) -> Iterable[Table]:
    if isinstance(part, Path) and part.suffix.lower() in (".parquet", ".pq"):
        return _parquet_pieces(part)
    if isinstance(part, Path) and is_delimited(part):
        return _text_pieces(part, rules, has_header)
    return [open_table(part, role, rules, has_header)]


def _parquet_pieces(path: Path) -> Iterator[Table]:
    with naming_the_file(path):
        scan = pl.scan_parquet(path.resolve(), glob=False)
        n_rows = scan.select(pl.len()).collect().item()
        step = max(PIECE_CELLS // max(to_frame(scan.head(1)).width, 4), 1)
        for start in range(0, max(n_rows, 1), step):
            frame = to_frame(scan.slice(start, step))
            yield Table(str(path), frame, np.arange(start, start + frame.height))


def _text_pieces(path: Path, rules: Rules, has_header: HeaderTest) -> Iterator[Table]:
    """A later piece is read behind the file's first rows, so that its title and header are found as before."""
    lead, n_lead, n_before = b"", 0, 0
    with naming_the_file(path):
        for data in text_pieces(path, rules.encoding, PIECE_CHARACTERS):
            grid = parse_grid(path, lead + data, rules, n_before - n_lead)
            table = to_table(str(path), grid, rules, has_header)
            assert table.row_numbers is not None
            yield replace(table.take(np.flatnonzero(table.row_numbers > n_before)), notes=[] if lead else table.notes)
            n_before += grid.cells.height - n_lead
            if not lead:
                lead = _first_rows(data)
                rules = replace(rules, sep=grid.sep, decimal=table.decimal, header="column_1" not in table.columns)
                n_lead = parse_grid(path, lead, rules).cells.height


def _first_rows(data: bytes) -> bytes:
    end = n_lines = 0
    while end < len(data) and (n_lines < _LEAD_ROWS or data.count(b'"', 0, end) % 2) and n_lines < 100 * _LEAD_ROWS:
        end, n_lines = data.find(b"\n", end) + 1 or len(data), n_lines + 1
    return data[:end]
