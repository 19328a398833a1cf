"""Write a table in the format that its file name asks for."""

import gzip
import io
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import polars as pl

from vicinal.errors import InputError, listing, require_extra
from vicinal.storage import PathLike, atomic_write, check_writable

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_ROW_GROUP = 1 << 16


def _workbook(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    import xlsxwriter

    frame = next(frames := iter(frames))
    for more in frames:
        if (frame := frame.vstack(more)).height >= _SHEET_ROWS:
            break
    frame = frame.with_columns(pl.col("^(graph_)?id$").cast(pl.String))  # a spreadsheet would round a long number
    longest = max((column.str.len_chars().max() or 0 for column in frame if column.dtype == pl.String), default=0)
    if frame.height >= _SHEET_ROWS or frame.width > _SHEET_COLUMNS or longest > _CELL_CHARACTERS:  # type: ignore[operator]
        raise InputError("the table is too large for a workbook; write .csv or .parquet")
    options = {"default_date_format": "yyyy-mm-dd hh:mm:ss", "remove_timezone": True, "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(content := io.BytesIO(), options | {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        # Left to itself the library turns some text into formulas and links.
        sheet.add_write_handler(str, lambda sheet, row, column, text, *rest: sheet.write_string(row, column, text))
        for at, row in enumerate([frame.columns, *frame.iter_rows()]):
            sheet.write_row(at, 0, row)
    file.write(content.getbuffer())


def csv_text(frame: pl.DataFrame, header: bool, separator: str = ",") -> str:
    return frame.write_csv(separator=separator, include_header=header, datetime_format="%Y-%m-%d %H:%M:%S%.f")


def _delimited(frames: Iterable[pl.DataFrame], file: BinaryIO, separator: str = ",") -> None:
    for at, frame in enumerate(frames):
        file.write(csv_text(frame, not at, separator).encode())


def _gzipped(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    for at, frame in enumerate(frames):  # a gzip file may have several members
        file.write(gzip.compress(csv_text(frame, not at).encode(), 6, mtime=0))


def _parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Polars cannot append to a file, but it can stream several into one."""
    first, *others = islice(frames := iter(frames), 2)
    if not others:
        return first.write_parquet(file)
    with tempfile.TemporaryDirectory() as folder:
        parts: list[Path] = []
        for frame in chain([first, *others], frames):
            parts.append(Path(folder) / f"{len(parts)}.parquet")
            frame.write_parquet(parts[-1], compression="uncompressed", statistics=False, row_group_size=_ROW_GROUP)
        pl.scan_parquet(parts, glob=False).sink_parquet(file)


_WRITERS: dict[str, Callable[[Iterable[pl.DataFrame], BinaryIO], object]] = {
    "": _delimited,
    ".csv": _delimited,
    ".csv.gz": _gzipped,
    ".tsv": partial(_delimited, separator="\t"),
    ".parquet": _parquet,
    ".jsonl": lambda frames, file: [frame.write_ndjson(file) for frame in frames],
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


def write_table(frame: pl.DataFrame | Iterable[pl.DataFrame], path: PathLike) -> None:
    """Write CSV, TSV, Parquet, JSON Lines or a workbook, from a frame or its pieces, wholly or not at all."""
    writer = _WRITERS[check_output(path)]
    with atomic_write(path) as file:
        try:
            writer([frame] if isinstance(frame, pl.DataFrame) else frame, file)
        except pl.exceptions.PolarsError as error:  # the Parquet writer reports a full disk this way
            raise OSError(str(error)) from error
