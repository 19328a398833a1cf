"""Dates, however they are spelled, and the numbers that a model gets from them."""

import numpy as np
import polars as pl

from vicinal.data.cells import MISSING_NUMBER, as_text
from vicinal.data.table import Table, first
from vicinal.errors import InputError

_DAYS = [
    *(mark.join(parts) for mark in "/-." for parts in (("%d", "%m", "%y"), ("%m", "%d", "%y"))),
    *(mark.join(parts) for mark in "-/." for parts in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y"),
]
_TIMES = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f%#z"]
_DATE_LIKE = r"^(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4})"
_DAY = 86_400_000
N_DATE_FEATURES = 7


def _text(column: pl.Series) -> pl.Series:
    text = as_text(column).str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"^(\d{4}-\d\d)$", "${1}-01")
    return text.set(text.str.to_lowercase().is_in(MISSING_NUMBER).fill_null(False), None)


def _parse(text: pl.Series, day_format: str) -> pl.Series:
    """With any time of day after the day, or none."""
    parsed = pl.Series([None], dtype=pl.Datetime("ms")).new_from_index(0, len(text))
    for time in _TIMES:
        if parsed.null_count() == text.null_count():
            break
        attempt = text.str.to_datetime(day_format + time, time_unit="ms", strict=False).dt.replace_time_zone(None)
        parsed = parsed.fill_null(attempt.set((attempt.dt.year() < 100).fill_null(False), None))
    return parsed


def looks_like_dates(column: pl.Series) -> bool:
    if column.dtype in (pl.Date, pl.Datetime):
        return True
    sample = _text(column.drop_nulls().head(200)).drop_nulls()
    if not len(sample) or sample.str.contains(_DATE_LIKE).sum() < 0.9 * len(sample):
        return False
    return any(_parse(sample, spelling).count() >= 0.9 * len(sample) for spelling in _DAYS)


def to_dates(table: Table, column: pl.Series, stated: str | None, habit: str = "") -> tuple[pl.Series, str]:
    """The dates and their format. ``habit`` is the format seen in training, which settles a doubt."""
    if column.dtype in (pl.Date, pl.Datetime):
        return column.cast(pl.Datetime("ms")), ""
    text = _text(column)
    try:
        spellings = [stated.replace("T%", " %"), "%Y-%m-%d"] if stated else _DAYS
        sample = text.drop_nulls().head(20)
        readings = {spelling: _parse(text, spelling) for spelling in spellings if _parse(sample, spelling).count()}
    except pl.exceptions.PolarsError as error:
        raise InputError(f"--date-format {stated!r} is no usable format: {str(error).splitlines()[0]}") from error
    best = max(readings.values(), key=pl.Series.count, default=_parse(text, "%Y-%m-%d"))
    if (at := first(best.is_null() & text.is_not_null())) is not None:
        raise table.error(at, f"{column[at]!r} is not a date like the others. See --date-format", column.name)
    whole = {spelling: dates for spelling, dates in readings.items() if dates.count() == text.count()}
    if habit in whole:
        return whole[habit], habit
    if not all(dates.equals(best) for dates in whole.values()):
        in_order = {spelling: dates for spelling, dates in whole.items() if dates.drop_nulls().is_sorted()}
        if len(in_order) != 1:
            at, options = text.is_not_null().arg_true()[0], " or ".join(map(repr, whole))
            problem = f"{column[at]!r} may have its day or its month first. Pass --date-format {options}"
            raise table.error(at, problem, column.name)
        whole = in_order
    spelling = next(iter(whole), habit)
    return whole.get(spelling, best), spelling


def date_features(dates: pl.Series) -> list[np.ndarray]:
    """The time itself, and where it lies in the year, the week and the day."""
    milliseconds = dates.dt.epoch("ms").cast(pl.Float64).to_numpy()
    angles = [2 * np.pi * (milliseconds % (period * _DAY)) / (period * _DAY) for period in (365.2425, 7, 1)]
    return [milliseconds / _DAY, *(wave(angle) for angle in angles for wave in (np.sin, np.cos))]
