"""Read a table of signals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from vicinal.data.cells import is_number, to_numbers, try_numbers
from vicinal.data.columns import counts_rows
from vicinal.data.dates import looks_like_dates
from vicinal.data.numbers import LARGEST
from vicinal.data.reading import check_named_columns
from vicinal.data.rules import Rules, stated_rules
from vicinal.data.signals.layout import Layout
from vicinal.data.sources import open_table
from vicinal.data.table import Table, folded
from vicinal.errors import InputError, listing, suggestion

_TIME_NAMES = ("time", "timestamp", "datetime", "date")


@dataclass(frozen=True, eq=False, repr=False)
class SignalData:
    """What :func:`read_signals` returns: a table with a column for each sensor, and what says how they are joined."""

    table: Table
    rules: Rules
    layout: Layout

    def __len__(self) -> int:
        return self.table.frame.height

    def time_column(self) -> pl.Series | None:
        """The stated one; else one with such a name, or the only one of dates."""
        table, ignored = self.table, self._ignored()
        if self.rules.time:
            return table.column(self.rules.time, " for --time")
        named = [name for name in map(table.find, _TIME_NAMES) if name and name not in ignored]
        if len(named) > 1 and {*map(folded, named)} == {"date", "time"}:
            day, time = (table.column(name).cast(pl.String).str.strip_chars() for name in ("date", "time"))
            return (day + " " + time).alias(named[0])
        head = table.take(np.arange(min(len(self), 200)))
        wordy = (column for column in head.frame if column.name not in ignored and not _is_numeric(head, column))
        found = named or [column.name for column in wordy if looks_like_dates(column)]
        if len(found) > 1 and not named:
            raise InputError(f"{table.name} has dates in {listing(found)}; name the time column with --time")
        return table.column(found[0]) if found else None

    def sensors(self, reserved: Sequence[str]) -> tuple[list[str], list[str]]:
        """The columns of numbers, but for the reserved and the ignored ones; and lines on the others."""
        table, kept = self.table, {self.table.find(name) for name in self.rules.keep or []}
        left_out = self._ignored() | {table.find(name) for name in reserved}
        sensors, dropped = [], {"not numbers": [], "empty": [], "row numbers": []}  # type: ignore[var-annotated]
        for name, column in table.columns.items():
            if name in left_out:
                continue
            numbers = try_numbers(table, column)[0].fill_nan(None) if _is_numeric(table, column) else None
            if numbers is None or not numbers.count():
                dropped["not numbers" if numbers is None else "empty"].append(name)
            elif name not in kept and not numbers.has_nulls() and counts_rows(name, numbers.to_numpy()):
                dropped["row numbers"].append(name)
            else:
                sensors.append(name)
        if not sensors:
            raise InputError(f"{table.name} has no column of numbers; it needs a column for each sensor")
        notes = [f"{why}, left out: {listing(names, 6)}" for why, names in dropped.items() if names]
        return sensors, [f"{len(self):,} rows of {len(sensors):,} sensors: {listing(sensors, 4)}", *table.notes, *notes]

    def readings(self, sensors: Sequence[str]) -> np.ndarray:
        """(rows, sensors), with NaN where a reading is missing. Columns are found by name."""
        table = self.table
        if absent := [name for name in sensors if not table.find(name)]:
            raise InputError(
                f"{table.name} has no column for {listing(absent)}, which the model was trained on."
                f"{suggestion(absent[0], table.columns.keys() - set(sensors))} To go on without a sensor, leave its "
                "column empty"
            )
        values = np.array([to_numbers(table, table.column(name), "; or see --ignore").to_numpy() for name in sensors]).T
        return np.where(abs(values) <= LARGEST, values, np.nan)

    def digest(self) -> str:
        return str([self.table.digest(), self.rules, self.layout.digest()])

    def summary(self) -> list[str]:
        return [f"{len(self):,} rows of {self.table.name}", *self.table.notes]

    def _ignored(self) -> set[str | None]:
        return {self.table.find(name) for name in self.rules.ignore or []}

    def __repr__(self) -> str:
        return f"SignalData({len(self):,} rows, {len(self.table.columns):,} columns)"


def _is_numeric(table: Table, column: pl.Series) -> bool:
    """Stray words leave it so, and are an error when it is read."""
    if not (column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean, pl.Null)):
        return False
    numbers, wrong = try_numbers(table, column)
    return wrong is None or 4 * numbers.count() > wrong.sum()


def read_signals(
    signals: Any,
    edges: Any = None,
    *,
    adjacency: Any = None,
    coordinates: Any = None,
    grid: str | tuple[int, int] | None = None,
    distance: str | None = None,
    time: str | None = None,
    **reading: Any,
) -> SignalData:
    """Read a table with a column for each sensor, and a row for each step or sample.

    At most one of these says how the sensors are joined. Without any, an estimator learns a graph.

    Args:
        edges: A table of sources and targets, which are column names. ``distance`` names its column of lengths.
        adjacency: A square matrix whose rows are sources, labelled with the sensors' names or else in their order.
        coordinates: A table of each sensor's latitude and longitude, or x and y. Nearest neighbours are joined.
        grid: Such as ``"28x28"``: the columns are pixels in reading order.
        time: The column of dates or numbers. By default one that is named so or holds dates, if there is any.
        reading: As for ``read_graph``: ``directed``, ``weight``, ``ignore``, ``sep``, ``date_format`` and the rest.
    """
    given = {"edges": edges, "adjacency": adjacency, "coordinates": coordinates, "grid": grid}
    return read_signal_tables(signals, stated_rules(time=time, **reading), distance=distance, **given)


def read_signal_tables(signals: Any, stated: Rules, habits: Rules | None = None, **layout: Any) -> SignalData:
    """``read_signals``, with a model's remembered rules filling in for those not stated."""
    rules = stated.over(replace(habits, time=None)) if habits else stated
    table = open_table(signals, "signal", rules, _has_header)
    if not table.frame.height:
        raise InputError(f"{table.name} has no rows")
    data = SignalData(table, rules, Layout.read(table, replace(rules, header=None), **layout))
    check_named_columns(stated, [table, data.layout.table])
    return data


def _has_header(row: list[str], below: pl.DataFrame) -> bool:
    """Sensors' ids may be whole numbers, but not fractions."""
    return not all(is_number(cell) or not cell for cell in row) or all(cell.isdigit() or not cell for cell in row)
