"""Find the table in a grid of text cells: below its titles, without its empty rows, under its header."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl

from vicinal.data.cells import decimal_mark, is_number
from vicinal.data.rules import Rules
from vicinal.data.table import MAX_COLUMNS, Table
from vicinal.errors import InputError

# Judges a first row, given the rows below. None: nothing tells, so it is taken for a header and the user is told.
HeaderTest: TypeAlias = Callable[[list[str], pl.DataFrame], bool | None]

_MOST_TITLE_ROWS, _SAMPLE_CELLS = 20, 50_000


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame  # all text
    widths: np.ndarray  # the cells that each row had in the file
    sep: str
    n_before: int = 0  # rows of the file that precede these


def to_table(name: str, grid: Grid, rules: Rules, has_header: HeaderTest) -> Table:
    rows, notes = _filled_rows(grid.cells), []
    if not len(rows):
        raise InputError(f"{name} is empty")
    n_top = _MOST_TITLE_ROWS + min(2 + _SAMPLE_CELLS // grid.cells.width, 50)
    top = [_stripped(row) for row in grid.cells[rows[:n_top]].iter_rows()]
    n_titles = _count_titles(top)
    if n_titles:
        notes.append(f"{name}: skipped a title, up to row {rows[n_titles - 1] + 1}")
    rows, first_row = rows[n_titles:], top[n_titles]
    cells = grid.cells[int(rows[0]) :] if rows[-1] - rows[0] == len(rows) - 1 else grid.cells[rows]
    cells = cells.head(len(rows))
    _check_widths(name, cells, rows + grid.n_before, grid.widths[rows])

    used = [at for at, column in enumerate(cells) if first_row[at] or _is_filled(column).any()]
    cells, first_row = cells[:, used] if len(used) < cells.width else cells, [first_row[at] for at in used]
    header = rules.header if rules.header is not None else has_header(first_row, cells[1:])
    if header is None:
        notes.append(f"{name}: took row {rows[0] + 1} for a header; --no-header reads it as data")
    elif not header:
        notes.append(f"{name}: no header, so the columns are column_1, column_2...; --header overrules")
    names = [f"column_{at + 1}" for at in range(cells.width)]
    if header is not False:
        names = [given or f"unnamed_{at + 1}" for at, given in enumerate(first_row)]
        cells, rows = _below_header(cells, rows)
    check_names(name, names)
    cells = cells.rename(dict(zip(cells.columns, names, strict=True)))
    return Table(name, cells, rows + 1 + grid.n_before, rules.decimal or decimal_mark(cells, grid.sep), notes)


def check_names(table: str, names: list[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{table} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}")
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{table} has {count} columns named {name!r}. If it has no header, pass --no-header")


def _stripped(row: tuple[str | None, ...]) -> list[str]:
    return [(cell or "").strip() for cell in row]


def _is_filled(column: pl.Series) -> pl.Series:
    return column.str.strip_chars().fill_null("") != ""


def _filled_rows(cells: pl.DataFrame) -> np.ndarray:
    blank = np.arange(cells.height)
    for column in cells:
        blank = blank[~_is_filled(column.gather(blank)).to_numpy()]
        if not len(blank):
            break
    return np.delete(np.arange(cells.height), blank)


def _count_titles(top: list[list[str]]) -> int:
    """Rows of one cell are titles. So are rows under half as full as the table, if a full row of words follows."""
    filled = [sum(map(bool, row)) for row in top]
    width, count = max(filled), 0
    while width > 1 and filled[count] == 1 and not (top[count][1] and width == 2):  # ",name" is pandas's header
        count += 1
    start = next(at for at, n in enumerate(filled) if n > width / 2)
    if start > count and filled[start] == width and not any(map(is_number, top[start])):
        count = start
    return count if count <= _MOST_TITLE_ROWS else 0


def _check_widths(name: str, cells: pl.DataFrame, rows: np.ndarray, widths: np.ndarray) -> None:
    """A cell too many or too few shifts the rest of its row. Empty cells at the end of a row do no harm."""
    wrong = widths < len(np.trim_zeros(np.array(list(map(len, _stripped(cells.row(0))))), "b"))
    for column in cells.get_columns()[widths[0] :]:
        wrong |= _is_filled(column).to_numpy()
    if wrong.any():
        at = wrong.argmax()
        raise InputError(
            f"{name}, row {rows[at] + 1}: {widths[at]} cell{'s' * int(widths[at] != 1)} where the first has "
            f"{widths[0]}. If the columns were split at the wrong character, name the right one with --sep"
        )


def _below_header(cells: pl.DataFrame, rows: np.ndarray) -> tuple[pl.DataFrame, np.ndarray]:
    """Without the header, nor the copies of it that joining files leaves."""
    headers = np.arange(cells.height)
    for column in cells:
        headers = headers[column.gather(headers).eq_missing(column[0]).to_numpy()]
        if len(headers) == 1:
            return cells[1:], rows[1:]
    kept = np.delete(np.arange(cells.height), headers)
    return cells[kept], rows[kept]
