"""Splits that keep groups of rows together, and the folds of a cross-validation."""

from collections.abc import Iterator, Sequence

import numpy as np

from vicinal.data.splits import HELD_OUT, TINY_CLASS, Split
from vicinal.errors import InputError

_INNER = 0.1  # of a fold's training rows, for choosing the epoch


def deal(strata: np.ndarray, groups: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """Each row's part. Whole groups go, the largest first, to the part that is furthest short of that stratum."""
    shuffled = np.random.default_rng(seed).permutation(len(groups))
    _, examples, group, sizes = np.unique(groups[shuffled], return_index=True, return_inverse=True, return_counts=True)
    _, stratum, totals = np.unique(strata[shuffled], return_inverse=True, return_counts=True)
    wanted, filled, parts = np.outer(totals, shares), np.zeros(len(shares)), np.empty(len(sizes), np.int64)
    order = np.lexsort((examples, -sizes))
    for at in order[sizes[order] > 1]:
        own = wanted[stratum[examples[at]]]
        parts[at] = part = (own - 1e-6 * filled / len(groups)).argmax()
        own[part] -= sizes[at]
        filled[part] += sizes[at]
    singles = order[sizes[order] == 1]
    for at, own in enumerate(wanted):  # single rows fill what is left, all at once
        members, room = singles[stratum[examples[singles]] == at], own.clip(0) + 1e-9
        places = (np.arange(len(members)) + 0.5) / max(len(members), 1) * room.sum()
        turned = np.argsort(filled / shares, kind="stable")[::-1]
        parts[members] = turned[np.searchsorted(room[turned].cumsum(), places)]
        filled += np.bincount(parts[members], minlength=len(shares))
    return parts[group][np.argsort(shuffled)]


def _has_tiny_class(strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, whether its group has a row that training cannot spare."""
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    return np.isin(groups, groups[sizes[stratum] < TINY_CLASS])


def grouped_split(rows: np.ndarray, strata: np.ndarray, groups: np.ndarray, seed: int) -> Split:
    """70/15/15. ``strata`` and ``groups`` have an entry for each of ``rows``."""
    parts = deal(strata, groups, [1 - 2 * HELD_OUT, HELD_OUT, HELD_OUT], seed)
    parts[_has_tiny_class(strata, groups)] = 0
    return Split(*(rows[parts == part] for part in range(3)))


def folds(rows: np.ndarray, strata: np.ndarray, groups: np.ndarray, k: int, seed: int) -> Iterator[Split]:
    """Every row is tested once. Each fold's validation rows come out of its training rows."""
    if k > (n_groups := len(np.unique(groups))):
        raise InputError(f"--cv {k} needs {k} labelled rows or groups of rows, but there are {n_groups}")
    parts = deal(strata, groups, [1 / k] * k, seed)
    for part in range(k):
        rest = parts != part
        is_val = deal(strata[rest], groups[rest], [1 - _INNER, _INNER], seed + part) == 1
        is_val &= ~_has_tiny_class(strata[rest], groups[rest])
        yield Split(rows[rest][~is_val], rows[rest][is_val], rows[~rest])
