"""Open a path or a data frame as a ``Table``."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from vicinal.data.delimited import read_grid
from vicinal.data.grid import Grid, HeaderTest, check_names, to_table
from vicinal.data.rules import Rules
from vicinal.data.table import Table, folded
from vicinal.errors import InputError, check_choice, require_extra
from vicinal.graph.arrays import as_array

_TYPED_READERS: dict[str, Callable[[Any], pl.DataFrame]] = {
    ".parquet": pl.read_parquet,
    ".pq": pl.read_parquet,
    ".jsonl": lambda file: pl.read_ndjson(file, infer_schema_length=None),
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def open_table(source: Any, role: str, rules: Rules, has_header: HeaderTest) -> Table:
    """``role`` names a table that has no file name. ``has_header`` judges a text file's first row."""
    check_choice("--decimal", rules.decimal or ".", ".,")
    if not isinstance(source, str | os.PathLike):
        return Table(f"the {role} table", to_frame(source), decimal=rules.decimal or ".")
    path = Path(source).expanduser()
    with naming_the_file(source):
        if path.suffix.lower() in _TYPED_READERS:
            with path.open("rb") as file:  # given a path, Polars would take it for a pattern or an address
                return Table(str(source), to_frame(_TYPED_READERS[path.suffix.lower()](file)))
        grid, notes = (read_grid(path, rules), []) if is_delimited(path) else _read_workbook(path, role)
    table = to_table(str(source), grid, rules, has_header)
    return replace(table, notes=notes + table.notes)


def is_delimited(path: Path) -> bool:
    return path.suffix.lower() not in (*_TYPED_READERS, *_WORKBOOKS)


@contextmanager
def naming_the_file(source: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror or error}") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"cannot read {source} as a table: {str(error).splitlines()[0]}") from error


def _read_workbook(path: Path, role: str) -> tuple[Grid, list[str]]:
    """The sheet named for its role, such as "Edges"; else the first that holds a table. And a line to say which."""
    require_extra("fastexcel", "reading a workbook")
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        names = sorted(book.sheet_names, key=lambda name: folded(name).removesuffix("s") != role)
        sheets = (book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names)
        sheet = next((each for each in sheets if each.width > 1), None) or book.load_sheet(
            0, header_row=None, skip_rows=0, dtypes="string"
        )
        cells = sheet.to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"cannot read {path} as a workbook: {str(error).splitlines()[0]}") from error
    return Grid(cells, np.full(cells.height, cells.width), sep=","), [f"{path}: read the sheet {sheet.name!r}"] * (
        len(names) > 1
    )


def to_frame(source: Any) -> pl.DataFrame:
    """From a Polars or pandas frame, a mapping of columns or a matrix. Vectors become columns, durations seconds."""
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        columns = source.get_columns()
    elif isinstance(source, Mapping):
        columns = [to_series(str(name), values) for name, values in source.items()]
    elif hasattr(source, "iloc") and hasattr(source, "columns"):
        # An index of text, or one with a name, holds ids; any other is left over from sorting and filtering.
        has_ids = any(source.index.names) or source.index.dtype.kind not in "iu"
        columns = [
            to_series(str(name), values) for name, values in (source.reset_index() if has_ids else source).items()
        ]
    else:
        rows = np.array(source, dtype=object) if isinstance(source, list) else as_array(source)
        if rows.ndim != 2:
            raise InputError(f"expected a path, a data frame or a matrix, not {type(source).__name__}")
        columns = [to_series(f"column_{at + 1}", values) for at, values in enumerate(rows.T)]
    if len({len(column) for column in columns}) > 1:
        raise InputError(f"the columns differ in length: { {column.name: len(column) for column in columns} }")
    columns = [part for column in columns for part in _unpacked(column)]
    check_names("the table", [column.name for column in columns])
    return pl.DataFrame(columns)


def to_series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "isna") and not (isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufM"):
        values = values.astype(object).where(values.notna(), None).tolist()  # needs no PyArrow
    if not isinstance(values, list | tuple):
        values = as_array(values)
        if values.dtype.kind == "M":
            values = values.astype("datetime64[us]")
        if values.dtype != object:
            return pl.Series(name, values, nan_to_null=True)
    return pl.Series(
        name, [None if isinstance(item, float) and item != item else item for item in values], strict=False
    )


def _unpacked(column: pl.Series) -> list[pl.Series]:
    if isinstance(column.dtype, pl.Duration):
        return [column.dt.total_microseconds() / 1e6]
    if not (isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric()):
        return [column]
    vectors = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
    lengths = vectors.list.len().drop_nulls().unique()
    if len(lengths) != 1:
        return [column]
    return [vectors.list.get(at, null_on_oob=True).alias(f"{column.name}_{at}") for at in range(lengths[0])]
