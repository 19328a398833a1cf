"""Which labelled rows train, which validate and which test."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from vicinal.data.cells import as_words

_SPELLINGS = {
    "train": ["train", "training"],
    "val": ["val", "valid", "validation", "dev"],
    "test": ["test", "testing"],
}
HELD_OUT = 0.15
TINY_CLASS = 4  # a class with fewer rows goes wholly to training


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    @staticmethod
    def from_column(column: pl.Series, labelled: np.ndarray) -> Split:
        words = as_words(column)
        return Split(*(np.flatnonzero(words.is_in(names).to_numpy() & labelled) for names in _SPELLINGS.values()))

    @staticmethod
    def at_random(rows: np.ndarray, strata: np.ndarray, seed: int) -> Split:
        """70/15/15 within each stratum. ``strata`` has an entry for each of ``rows``."""
        val, test = _held_out(rows, strata, seed, 2)
        return Split(np.setdiff1d(rows, np.concatenate([val, test])), val, test)

    def with_validation(self, strata: np.ndarray, seed: int) -> Split:
        """Carve validation rows from the training rows, each of which has an entry in ``strata``."""
        (val,) = _held_out(self.train, strata, seed, 1)
        return Split(np.setdiff1d(self.train, val), val, self.test)

    def describe(self) -> str:
        return f"{len(self.train):,} train, {len(self.val):,} val, {len(self.test):,} test"


def unknown_names(column: pl.Series) -> list[str]:
    """The values of a split column that name no part."""
    known = {"", *(name for names in _SPELLINGS.values() for name in names)}
    return sorted(set(as_words(column).unique()) - known)


def _held_out(rows: np.ndarray, strata: np.ndarray, seed: int, n_parts: int) -> list[np.ndarray]:
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    sizes = np.unique(strata, return_counts=True)[1]
    place = np.arange(len(rows)) - np.repeat(sizes.cumsum() - sizes, sizes)
    share = np.repeat(np.where(sizes < TINY_CLASS, 0, np.round(HELD_OUT * sizes)), sizes)
    return [np.sort(rows[order[(part * share <= place) & (place < (part + 1) * share)]]) for part in range(n_parts)]


def class_strata(keys: list[pl.Series]) -> np.ndarray:
    """Each row's rarest class among all the targets."""
    strata, least = np.zeros(len(keys[0]), np.int64), np.full(len(keys[0]), np.inf)
    for at, column in enumerate(keys):
        codes = column.rank("dense").fill_null(0).to_numpy().astype(np.int64)
        counts = np.where(codes > 0, np.bincount(codes)[codes], np.inf)
        strata, least = np.where(counts < least, codes * len(keys) + at, strata), np.minimum(counts, least)
    return strata


def number_strata(values: np.ndarray) -> np.ndarray:
    """Up to ten bands of equally many rows."""
    return values.argsort(kind="stable").argsort() * np.clip(len(values) // 20, 1, 10) // max(len(values), 1)
