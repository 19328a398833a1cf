"""What a column's cells say: text, numbers or nothing."""

import re

import polars as pl

from vicinal.data.table import Table, first

# Spellings of "no value" that are never a word in their own right, and those that are one only among numbers.
MISSING = ["", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat", "\\n"]
MISSING_NUMBER = [*MISSING, "none", "nil", "missing", "unknown", "n.a.", "-", "--", "\u2013", "\u2014", "?", "."]
BOOLEANS = {"false": "0", "true": "1", "no": "0", "yes": "1"}

_DECORATION = r"[\s$€£¥%'\u2019]"  # currency, per cent, and spaces or apostrophes between thousands
_UNIT = r"(\d) ([\p{L}°/²³]{1,8})$"  # as in "12 kg", if every cell has the same
_GROUPED = {".": r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$", ",": r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"}
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_SAMPLE_CELLS = 500_000


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def as_text(column: pl.Series) -> pl.Series:
    """Stripped text, null where blank. A whole number reads the same from every numeric type."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        whole = column.cast(pl.Int64, strict=False)
        return whole.cast(pl.String).zip_with((whole == column).fill_null(False), column.cast(pl.String))
    return column.cast(pl.String).str.strip_chars().replace("", None)


def as_words(column: pl.Series) -> pl.Series:
    """Lower-case text, with every spelling of a missing value as the empty string."""
    return as_text(column).str.normalize("NFKC").str.to_lowercase().fill_null("").replace(MISSING, "")


def decimal_mark(cells: pl.DataFrame, sep: str) -> str | None:
    """The mark that the first rows' numbers use, or None if all of them can be read with either."""
    if sep == ",":
        return "."
    sample = pl.concat(cells.head(max(_SAMPLE_CELLS // cells.width, 1)).get_columns())
    sample = sample.filter(sample.str.contains("[.,]")).str.replace_all(_DECORATION, "")
    fits = {mark: sample.str.contains(rf"^[+-]?\d*\{mark}\d+([eE][+-]?\d+)?$|{_GROUPED[mark]}") for mark in ".,"}
    shown = [mark for mark, other in (".,", ",.") if (fits[mark] & ~fits[other]).any()]
    if len(shown) == 1:
        return shown[0]
    return "," if sep == ";" and not shown and sample.str.contains(_GROUPED["."]).any() else None


def try_numbers(table: Table, column: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """The column as float64, null where missing, with booleans as 0 and 1; and which cells are no number, if any."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64), None
    column = table.plain(column).cast(pl.String)
    if table.decimal != ",":
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.null_count() == column.null_count():
            return numbers, None
    text = column.str.strip_chars().str.to_lowercase().replace(MISSING_NUMBER, None).replace(BOOLEANS)
    units = text.drop_nulls().str.extract(_UNIT, 2)
    if not units.has_nulls() and units.n_unique() == 1:
        text = text.str.replace(_UNIT, "$1")
    text = (
        text.str.replace_all(_DECORATION, "").str.replace("\u2212", "-").str.replace(r"^\((.*)\)$|^(.*\d)-$", "-$1$2")
    )
    mark = table.decimal or _column_mark(table, column, text)
    ungrouped = text.str.replace_all("," if mark == "." else ".", "", literal=True)
    text = ungrouped.zip_with(text.str.contains(_GROUPED[mark]).fill_null(False), text)
    # A comma that does not separate thousands is a decimal mark, whatever the rest of the file uses.
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    wrong = numbers.is_null() & text.is_not_null()
    return numbers, wrong if wrong.any() else None


def _column_mark(table: Table, column: pl.Series, text: pl.Series) -> str:
    mark = decimal_mark(text.to_frame(), "\t")
    doubtful = first(text.str.contains(_GROUPED["."])) if mark is None else None
    if doubtful is not None:
        problem = f"is the comma in {column[doubtful]!r} a decimal mark? Say which mark is with --decimal"
        raise table.error(doubtful, problem, column.name)
    return mark or "."


def to_numbers(table: Table, column: pl.Series, advice: str = "") -> pl.Series:
    """As :func:`try_numbers`, but any other text is an error."""
    numbers, wrong = try_numbers(table, column)
    if wrong is not None:
        at = wrong.arg_true()[0]
        raise table.error(at, f"{column[at]!r} is not a number{advice}", column.name)
    return numbers
