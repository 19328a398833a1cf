"""Readings in time order, their scale, and their chronological split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vicinal.data.signals.clock import Clock, usual_step
from vicinal.data.signals.signal_data import SignalData
from vicinal.data.splits import Split
from vicinal.errors import InputError
from vicinal.storage import storable

_MOST_REPEATED = 0.2  # past this share of rows, repeated times are no accident


@dataclass(frozen=True)
class Series:
    """A row for each distinct time. Steps that were skipped take no room: they show only in ``ticks``."""

    values: np.ndarray  # (times, sensors), NaN where a reading is missing
    moments: np.ndarray
    ticks: np.ndarray  # each time's number, counted in steps
    places: np.ndarray  # the time of each row of the table
    notes: list[str]

    @staticmethod
    def of(data: SignalData, sensors: Sequence[str], clock: Clock) -> Series:
        readings, given, table = data.readings(sensors), clock.moments(data), data.table
        moments, firsts, places = np.unique(given, return_index=True, return_inverse=True)
        values, notes = readings[firsts], ["sorted the rows by time"] * bool((np.diff(given) < 0).any())
        if n_repeated := len(given) - len(moments):
            again = np.flatnonzero(firsts[places] != np.arange(len(given)))
            are_copies = np.array_equal(values[places[again]], readings[again], equal_nan=True)
            if n_repeated > max(_MOST_REPEATED * len(given), 2) and not are_copies:
                problem = (
                    f"its time is that of {table.row(firsts[places[again[0]]])}, as in {n_repeated:,} rows. The table "
                    "needs a row for each step and a column for each sensor; or leave the time out with --ignore"
                )
                raise table.error(again[0], problem, clock.column)
            sums, counts = np.nan_to_num(values), 1.0 * np.isfinite(values)
            np.add.at(sums, places[again], np.nan_to_num(readings[again]))
            np.add.at(counts, places[again], np.isfinite(readings[again]))
            values = sums / np.where(counts > 0, counts, np.nan)
            notes.append(f"{n_repeated:,} rows repeat a time, first {table.row(again[0])}; their readings are averaged")
        if (
            len(moments) > 2
            and not 0.7 < (ratio := usual_step(moments) / clock.step) < 1.4
            and (ratio < 1 or len(moments) > 20)
        ):
            found, wanted = (clock.spelled(clock.step * each) for each in (ratio, 1))
            raise InputError(f"{table.name} has steps of {found}, but the model was trained on steps of {wanted}")
        apart = np.diff(moments) / clock.step
        ticks = np.concatenate([[0], apart.round().clip(1, 2**32).astype(np.int64).cumsum()])
        if n_skipped := ticks[-1] + 1 - len(ticks):
            notes.append(
                f"{n_skipped:,} steps have no row, first before {table.row(firsts[1 + (apart >= 1.5).argmax()])}; "
                "they count as missing"
            )
        if n_off := int((abs(apart - np.diff(ticks)) > 0.25).sum()):
            notes.append(f"{n_off:,} times fall between two steps, and count as the nearer one")
        if n_missing := int(np.isnan(values).sum()):
            notes.append(f"{n_missing:,} readings are missing ({n_missing / values.size:.1%})")
        return Series(values, moments, ticks, places, notes)

    def __len__(self) -> int:
        return len(self.ticks)

    def head(self, n_times: int) -> Series:
        return replace(self, values=self.values[:n_times], moments=self.moments[:n_times], ticks=self.ticks[:n_times])

    def at(self, times: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(times, offsets): the last time at or before so many steps later, or -1; and whether it is that very step."""
        wanted = self.ticks[times, None] + offsets
        found = np.searchsorted(self.ticks, wanted, "right") - 1
        return found, self.ticks[found] == wanted

    def ends_of_parts(
        self, data: SignalData, column: str | None, val_share: float, test_share: float
    ) -> tuple[int, int]:
        """Where training and validation end. A split column must keep its parts in time order."""
        name = column or data.table.find("split")
        if name is None:
            if not (0 < val_share < 1 and 0 <= test_share < 1 - val_share):
                raise InputError("--val-share must be over 0, --test-share 0 or more, and the two together less than 1")
            end = len(self) - round(test_share * len(self))
            return end - max(round(val_share * len(self)), 1), end
        split = Split.from_column(data.table.column(name, " for --split"), np.ones(len(data), bool))
        parts = np.full(len(data), -1)
        for number, rows in enumerate(vars(split).values()):
            parts[rows] = number
        order = np.argsort(self.places, kind="stable")
        if (wrong := (np.diff(parts[order], prepend=0) < 0)).any():
            problem = "a series is split in time order: all its train rows, then any val rows, then any test rows"
            raise data.table.error(order[wrong.argmax()], problem, name)
        train, end = (
            int(self.places[rows].max(initial=-1)) + 1 for rows in (split.train, np.append(split.train, split.val))
        )
        return train if end > train else end - max(round(val_share * end), 1), end


@storable("scaler")
@dataclass(frozen=True)
class Scaler:
    """From training rows alone. A constant sensor's scale is a millionth of its size, so that any change shows."""

    mean: np.ndarray
    scale: np.ndarray
    floor: np.ndarray  # 0 for a sensor that was never negative
    varies: np.ndarray

    @staticmethod
    def fit(values: np.ndarray) -> Scaler:
        known = np.isfinite(values)
        counts = known.sum(0).clip(1)
        mean = np.where(known, values, 0).sum(0) / counts
        spread = np.sqrt((np.where(known, values - mean, 0) ** 2).sum(0) / counts)
        varies = spread > 1e-12 * abs(mean)
        scale = np.where(varies, spread, 1e-6 * abs(mean).clip(1))
        return Scaler(mean, scale, np.where((values < 0).any(0) | ~known.any(0), -np.inf, 0), varies)

    def standardised(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / self.scale
