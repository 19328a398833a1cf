"""Split a text file into cells."""

import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from vicinal.data.grid import Grid
from vicinal.data.rules import Rules
from vicinal.data.table import MAX_COLUMNS
from vicinal.errors import InputError

MAX_CHARACTERS = 2**31
_SEPARATORS = "\t;|,"  # on a tie the comma loses, as it may be a decimal mark
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_LINES, _SAMPLE_BYTES, _MOST_LINES_IN_A_CELL = 200, 1 << 20, 10_000
_COMMENT = rb"(?:[#%](?:[ \t].*)?|##.*)"  # "#python" may well be an id


def read_grid(path: Path, rules: Rules) -> Grid:
    data, *more = islice(text_pieces(path, rules.encoding, MAX_CHARACTERS), 2)
    if more:
        raise InputError(f"{path} holds more than {MAX_CHARACTERS:,} characters; vicinal prepare takes any size")
    return parse_grid(path, data, rules)


def parse_grid(path: Path, data: bytes, rules: Rules, n_before: int = 0) -> Grid:
    """``n_before`` rows of the file precede these."""
    data = _without_comments(data)
    declared = re.match(rb'"?sep=(.)"?\n', data)  # Excel's way to name the separator
    if declared:
        data = data[declared.end() - 1 :]
    sep = _SEPARATOR_NAMES.get(rules.sep or "", rules.sep) or (declared[1].decode() if declared else _separator(data))
    if len(sep.encode()) != 1 or sep in '"\n':
        raise InputError(f"--sep must be one character, 'tab' or 'space', not {sep!r}")
    if sep == " ":
        data = _single_spaced(data)
    elif f'{sep} "'.encode() in data:
        data = re.sub(rb'("[^"]*")| +(?=")', rb"\1", data)
    widths, quoted, stray_row = _field_counts(data, sep)
    if stray_row is not None:
        raise InputError(
            f'{path}, row {n_before + stray_row}: a quotation mark is unpaired, or inside a cell and not doubled ("")'
        )
    if widths.max() > MAX_COLUMNS:
        raise InputError(
            f"{path}, row {n_before + widths.argmax() + 1}: {widths.max():,} cells; the limit is {MAX_COLUMNS:,}"
        )
    if widths.max() * len(widths) > 4 * widths.sum() + 10**7:  # padding every row would exhaust memory
        raise InputError(
            f"{path}, row {n_before + widths.argmax() + 1}: {widths.max():,} cells, far more than the other rows"
        )
    names = sep.join(map(str, range(widths.max()))).encode()  # a full first line, so that titles can be short
    cells = pl.read_csv(names + b"\n" + data, separator=sep, quote_char='"' if quoted else None, infer_schema=False)
    return Grid(cells, widths, sep, n_before)


def text_pieces(path: Path, encoding: str | None, size: int) -> Iterator[bytes]:
    """The text in UTF-8, in whole rows of about ``size`` characters in all."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            text = file.read(size).removeprefix("\ufeff")
            while True:
                lines, n_quotes = [text, file.readline(size)], text.count('"')
                n_quotes += lines[-1].count('"')
                while n_quotes % 2 and lines[-1] and len(lines) < _MOST_LINES_IN_A_CELL:
                    lines.append(file.readline(size))
                    n_quotes += lines[-1].count('"')
                piece, text = "".join(lines), file.read(size)
                if "\0" in piece:
                    raise InputError(f"{path} holds zero bytes: it is not a text table, or it needs --encoding utf-16")
                yield (piece if text else piece.rstrip("\n\x1a") + "\n").encode()
                if not text:
                    return
    except LookupError as error:
        raise InputError(f"--encoding: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding, such as cp1252 or utf-16"
        ) from error
    except (EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from error


def _without_comments(data: bytes) -> bytes:
    """Blank the comment lines. Once there are quotes a later line may lie inside a cell, and is left alone."""
    if not data.startswith((b"#", b"%")) and b"\n#" not in data and b"\n%" not in data:
        return data
    leading = re.match(rb"(?:%b?\n)*+" % _COMMENT, data)
    rest = data[leading.end() :] if leading else data
    blanks = b"\n" * data.count(b"\n", 0, len(data) - len(rest))
    return blanks + (rest if b'"' in rest else re.sub(rb"(?m)^%b$" % _COMMENT, b"", rest))


def _single_spaced(data: bytes) -> bytes:
    if not any(gap in data for gap in (b"\t", b"  ", b" \n", b"\n ")) and not data.startswith(b" "):
        return data
    return re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]+", b" ", data))


def _separator(data: bytes) -> str:
    """The one that cuts the most of the first lines into equally many cells."""
    n_lines = data.count(b"\n", 0, _SAMPLE_BYTES)  # of very long lines, a few past any title will do
    head = re.match(rb"(?:\s*+[^\n]++\n){0,%d}" % min(_SAMPLE_LINES, 25 + n_lines), data)
    sample = re.sub(rb"(?m)^\s*\n", b"", head[0] if head else b"") or b"\n"

    def agreement(widths: np.ndarray) -> float:
        return np.bincount(widths, minlength=3)[2:].max() / len(widths)

    agreements = {sep: agreement(_field_counts(sample, sep)[0]) for sep in _SEPARATORS}
    best = max(agreements, key=lambda sep: agreements[sep])
    words = _field_counts(_single_spaced(sample), " ")[0]
    is_spaced = agreements[best] < 0.5 and words[0] > 1 and agreement(words) > max(agreements[best], 0.5)
    return " " if is_spaced else best if agreements[best] else ","


def _field_counts(data: bytes, sep: str) -> tuple[np.ndarray, bool, int | None]:
    """The cells in each row; whether any is quoted; and the first row whose quotation marks make no sense."""
    characters = np.frombuffer(data, np.uint8)
    ends, marks, quotes = (np.flatnonzero(characters == ord(character)) for character in ("\n", sep, '"'))
    borders = list(f"\n{sep}".encode())
    quoted, stray_row = bool(np.isin(characters[quotes - 1], borders).any()), None
    if quoted:
        ends, marks = (at[np.searchsorted(quotes, at) % 2 == 0] for at in (ends, marks))
        outside = characters[quotes + np.resize([-1, 1], len(quotes))]  # before an opening one, after a closing one
        stray = ~np.isin(outside, [*borders, ord('"')])
        stray[-1] |= len(quotes) % 2 == 1
        if stray.any():
            stray_row = int(np.searchsorted(ends, quotes[stray.argmax()])) + 1
            ends = np.append(ends, len(data))
    return np.diff(np.searchsorted(marks, ends), prepend=0) + 1, quoted, stray_row
