"""Write a table in the format that its file name asks for."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from vicinal.errors import InputError, listing, require_extra
from vicinal.storage import PathLike, atomic_write, check_writable

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def _workbook(frame: pl.DataFrame, file: BinaryIO) -> None:
    import xlsxwriter

    if "id" in frame.columns:  # a spreadsheet would round a long number
        frame = frame.with_columns(pl.col("id").cast(pl.String))
    longest = max((column.str.len_chars().max() or 0 for column in frame if column.dtype == pl.String), default=0)
    if frame.height >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS or longest > _CELL_CHARACTERS:  # type: ignore[operator]
        raise InputError("the table is too large for a workbook; write .csv or .parquet")
    with xlsxwriter.Workbook(file, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        # Left to itself the library turns some text into formulas and links.
        sheet.add_write_handler(str, lambda sheet, row, column, text, *rest: sheet.write_string(row, column, text))
        for at, row in enumerate([frame.columns, *frame.iter_rows()]):
            sheet.write_row(at, 0, row)


_WRITERS: dict[str, Callable[[pl.DataFrame, BinaryIO], object]] = {
    "": lambda frame, file: frame.write_csv(file),
    ".csv": lambda frame, file: frame.write_csv(file),
    ".csv.gz": lambda frame, file: file.write(gzip.compress(frame.write_csv().encode(), 6, mtime=0)),
    ".tsv": lambda frame, file: frame.write_csv(file, separator="\t"),
    ".parquet": lambda frame, file: frame.write_parquet(file),
    ".jsonl": lambda frame, file: frame.write_ndjson(file),
    ".xlsx": _workbook,
}


def check_output(path: PathLike) -> str:
    """The format to write, if the file can be written."""
    check_writable(path)
    suffix = ".csv.gz" if str(path).lower().endswith(".csv.gz") else Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"cannot write {path}: its name must end in one of {listing(list(_WRITERS)[1:])}")
    if suffix == ".xlsx":
        require_extra("xlsxwriter", "writing a workbook")
    return suffix


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV, Parquet, JSON Lines or a workbook, wholly or not at all."""
    writer = _WRITERS[check_output(path)]
    with atomic_write(path) as file:
        try:
            writer(frame, file)
        except pl.exceptions.PolarsError as error:  # the Parquet writer reports a full disk this way
            raise OSError(str(error)) from error
