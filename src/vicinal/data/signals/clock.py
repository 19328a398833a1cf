"""When a series' rows were read, and how far apart its steps are."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from vicinal.data.cells import to_numbers, try_numbers
from vicinal.data.dates import to_dates
from vicinal.data.signals.signal_data import SignalData
from vicinal.data.table import first, folded
from vicinal.errors import InputError
from vicinal.storage import storable

_DAY = 86_400_000
_WEEK, _YEAR = 7 * _DAY, 365.2425 * _DAY


@storable("clock")
@dataclass(frozen=True)
class Clock:
    """A moment is a number: a row's, the time column's own, or for dates milliseconds since 1970."""

    unit: str  # "rows", "numbers", "dates" or "months"
    step: float
    column: str | None = None
    date_format: str = ""

    @staticmethod
    def of(data: SignalData) -> Clock:
        column, table = data.time_column(), data.table
        if column is None:
            return Clock("rows", 1)
        is_number = not column.dtype.is_temporal() and try_numbers(table, column)[1] is None
        spelling = "" if is_number else to_dates(table, column, data.rules.date_format)[1]
        moments = np.unique(Clock("numbers" if is_number else "dates", 1, column.name, spelling).moments(data))
        step = usual_step(moments)
        if not is_number and step >= 28 * _DAY:
            days = _dates(moments)
            if days.dt.day().n_unique() == 1 or (days.dt.month_end() == days).all():
                return Clock("months", round(step * 12 / _YEAR) * _YEAR / 12, column.name, spelling)
        return Clock("numbers" if is_number else "dates", step, column.name, spelling)

    @property
    def has_dates(self) -> bool:
        return self.unit in ("dates", "months")

    def time_column(self, data: SignalData) -> pl.Series | None:
        if self.column is None:
            return None
        column = data.time_column() if data.rules.time or folded(self.column) == "time" else None
        column = data.table.columns.get(data.table.find(self.column) or "") if column is None else column
        if column is None and (column := data.time_column()) is None:
            raise InputError(f"{data.table.name} has no column {self.column!r}, the model's time; --time names another")
        return column

    def moments(self, data: SignalData) -> np.ndarray:
        """Of each row."""
        column, table = self.time_column(data), data.table
        if column is None:
            return np.arange(len(data), dtype=np.float64)
        if self.has_dates:
            moments = to_dates(table, column, data.rules.date_format, self.date_format)[0].dt.epoch("ms")
        else:
            moments = to_numbers(table, column, ", as the model's times are")
        if (at := first(~moments.cast(pl.Float64).is_finite().fill_null(False))) is not None:
            raise table.error(at, "the time is missing", column.name)
        return moments.cast(pl.Float64).to_numpy()

    def later(self, moments: np.ndarray, steps: np.ndarray) -> pl.Series:
        """The times some steps after some moments, as they are written."""
        if self.unit == "months":
            dates = _dates(moments)
            moved = dates.dt.offset_by(pl.Series(steps * round(self.step * 12 / _YEAR)).cast(pl.String) + "mo")
            return (moved.dt.month_end() if (dates.dt.month_end() == dates).all() else moved).dt.date().alias("time")
        times = moments + steps * self.step
        if self.has_dates:
            return (_dates(times) if (times % _DAY).any() or self.step % _DAY else _dates(times).dt.date()).alias(
                "time"
            )
        return pl.Series("time", times.round(12) if (times % 1).any() or self.step % 1 else times.astype(np.int64))

    def cycles(self, span: float) -> list[str]:
        """Those of the calendar that a series of this length shows often enough to learn."""
        lengths = {"day": _DAY, "weekend": _WEEK / 2, "week": _WEEK, "year": _YEAR}
        return [name for name, length in lengths.items() if self.has_dates and 2 * self.step <= length <= span / 2]

    def seasons(self) -> list[int]:
        """The day, the week and the year, in steps."""
        return [
            round(length / self.step) for length in (_DAY, _WEEK, _YEAR) if self.has_dates and length >= 2 * self.step
        ]

    def describe(self) -> str:
        if self.column is None:
            return "no time column, so the rows are the steps"
        return f"time from {self.column!r}, in steps of {self.spelled(self.step)}"

    def spelled(self, length: float) -> str:
        if self.unit == "months" and length >= 28 * _DAY:
            return f"{round(length * 12 / _YEAR)} month(s)"
        return str(timedelta(milliseconds=length)).removesuffix(", 0:00:00") if self.has_dates else f"{length:g}"


def usual_step(moments: np.ndarray) -> float:
    """Between distinct, rising moments."""
    return float(f"{np.percentile(np.diff(moments), 40, method='lower'):.10g}") if len(moments) > 1 else 1.0


def calendar_features(moments: np.ndarray, cycles: list[str]) -> np.ndarray:
    """(moments, features)."""
    weekday, columns = (moments // _DAY + 3) % 7, []  # 1970 began on a Thursday
    for name, length, n_waves in (("day", _DAY, 4), ("year", _YEAR, 2)):
        angles = [2 * np.pi * wave * (moments % length) / length for wave in range(1, n_waves + 1) if name in cycles]
        columns += [*map(np.sin, angles), *map(np.cos, angles)]
    columns += [weekday >= 5] * ("weekend" in cycles) + [weekday == day for day in range(7) if "week" in cycles]
    return np.array(columns, np.float32).reshape(len(columns), len(moments)).T


def _dates(moments: np.ndarray) -> pl.Series:
    return pl.Series(moments.round().astype(np.int64)).cast(pl.Datetime("ms"))
