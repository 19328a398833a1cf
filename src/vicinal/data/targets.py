"""The columns to predict: their classes or scale, their labels as numbers, and predictions as the user spells them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from vicinal.data.cells import BOOLEANS, MISSING, as_text, to_numbers, try_numbers
from vicinal.data.linking import positions
from vicinal.data.numbers import LARGEST
from vicinal.data.table import Table, first
from vicinal.errors import InputError
from vicinal.storage import storable

MAX_CLASSES = 10_000
_MOST_WHOLE_CLASSES = 20


@storable("class_target")
@dataclass(frozen=True)
class ClassTarget:
    name: str
    classes: list[Any]  # as the input spells them, and of its type
    positive: int  # of two classes, the one that average precision and F1 look for

    def columns(self, probabilities: np.ndarray) -> list[pl.Series]:
        chosen = pl.Series("prediction", self.classes).gather(probabilities.argmax(1))
        shares = zip(self.classes, probabilities.T.astype(np.float32), strict=True)
        return [chosen, *(pl.Series(f"p_{name}", share) for name, share in shares)]

    def describe(self) -> str:
        return f"{self.name!r}: classification, {len(self.classes)} classes"


@storable("number_target")
@dataclass(frozen=True)
class NumberTarget:
    name: str
    mean: float
    scale: float

    def columns(self, values: np.ndarray) -> list[pl.Series]:
        return [pl.Series("prediction", values)]

    def describe(self) -> str:
        return f"{self.name!r}: regression"


Target: TypeAlias = ClassTarget | NumberTarget


def class_keys(table: Table, column: pl.Series) -> pl.Series:
    """Equal for two spellings of one class, such as 1 and 1.0 or Yes and yes; null where there is no label."""
    text = as_text(table.plain(column)).str.normalize("NFC")
    lower = text.str.to_lowercase()
    is_missing = lower.is_in(MISSING).fill_null(True)
    # Beside EU and APAC, NA is a region.
    is_code = text.str.contains(r"^[A-Z]{2,5}$") & ~lower.is_in(list(BOOLEANS))
    if is_code.filter(~is_missing).all() and not is_missing.all():
        is_missing = is_missing & text.ne_missing("NA")
    # Case tells short codes apart (Aa, AA), and a leading zero tells codes from numbers.
    keys = lower.zip_with(((text.str.len_chars() > 2) | lower.is_in(list(BOOLEANS))).fill_null(False), text)
    return keys.str.replace(r"^(-?\d+)[.,]0*$", "$1").set(is_missing, None)


def suggests_classes(table: Table, column: pl.Series) -> bool:
    """Text, booleans or a few distinct whole numbers. A stray word among many numbers does not make classes."""
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        return True
    numbers, wrong = try_numbers(table, column)
    numbers = numbers.fill_nan(None).drop_nulls()
    if wrong is not None and wrong.sum() > 0.1 * len(numbers):
        return True
    return numbers.n_unique() <= _MOST_WHOLE_CLASSES and bool((numbers == numbers.round()).all())


def number_labels(table: Table, column: pl.Series) -> np.ndarray:
    numbers = to_numbers(table, column, ", which regression needs. For classes, pass --classification")
    if (at := first(numbers.fill_nan(0).abs() > float(LARGEST))) is not None:
        raise table.error(at, f"the target is {column[at]}", column.name)
    return numbers.to_numpy()


def fit_numbers(name: str, labels: np.ndarray) -> NumberTarget:
    return NumberTarget(name, float(np.nanmean(labels)), float(np.nanstd(labels)) or 1.0)


def fit_classes(table: Table, column: pl.Series, keys: pl.Series, known: np.ndarray) -> tuple[ClassTarget, np.ndarray]:
    """The classes of the ``known`` rows, and every row's code. A class that they lack gets the next code."""
    is_typed = column.dtype.is_integer() or column.dtype.is_float() or column.dtype == pl.Boolean
    seen = pl.DataFrame({"key": keys, "spelling": column if is_typed else as_text(column)})[known].drop_nulls("key")
    classes = seen.group_by("key").agg(pl.col("spelling").mode().min(), pl.len())
    key = pl.col("key")
    classes = classes.sort(key.cast(pl.Float64, strict=False), key.str.to_lowercase(), key, nulls_last=True)
    if classes.height > MAX_CLASSES:
        raise InputError(
            f"{table.name}: column {column.name!r} has {classes.height:,} classes; the limit is {MAX_CLASSES:,}"
        )
    is_yes_or_no = classes["key"].is_in([*BOOLEANS, "0", "1", "-1"]).all()
    positive = 1 if classes.height != 2 or is_yes_or_no else int(classes["len"][1] <= classes["len"][0])
    codes = positions(keys, classes["key"]).fill_null(classes.height).cast(pl.Float64).set(keys.is_null(), None)
    return ClassTarget(column.name, classes["spelling"].to_list(), positive), codes.to_numpy()


def prediction_columns(targets: list[Target], predictions: list[np.ndarray]) -> list[pl.Series]:
    return [
        column.alias(f"{target.name}_{column.name}") if len(targets) > 1 else column
        for target, values in zip(targets, predictions, strict=True)
        for column in target.columns(values)
    ]
