"""Which links are held out. A pair of nodes goes as one, with its reverse and all its rows."""

from dataclasses import dataclass

import numpy as np

from vicinal.data.cells import try_numbers
from vicinal.data.dates import to_dates
from vicinal.data.graph_data import GraphData
from vicinal.data.splits import Split
from vicinal.data.table import Table
from vicinal.errors import InputError

TRAIN, VAL, TEST, UNUSED = range(4)


def pair_numbers(ends: np.ndarray) -> np.ndarray:
    """For each row, a number from 0 that it shares with the rows between the same two nodes."""
    return np.unique(ends.min(0) << 32 | ends.max(0), return_inverse=True)[1]


@dataclass(frozen=True)
class LinkSplit:
    parts: np.ndarray  # of each edge row
    reserved: list[str]  # the columns that decided it
    how: str

    @staticmethod
    def of(data: GraphData, split: str | None, time: str | None, shares: tuple[float, float], seed: int) -> "LinkSplit":
        """``shares`` are those of validation and test. Self-loops are never held out."""
        table, ends = data.edge_table or Table("the graph", data.node_table.frame.select()), data.row_ends
        pair, is_link = pair_numbers(ends), (ends[0] != ends[1]) & (data.row_edges >= 0)
        if split and time:
            raise InputError("give --split or --time, not both")
        if time:
            column = table.column(time, " for --time, besides the two ends")
            return LinkSplit(
                _by_time(_moments(table, column.name, data), pair, is_link, shares),
                [column.name],
                f"by {column.name!r}",
            )
        if name := split or table.find("split"):
            column, marks = table.column(name, " for --split"), np.full(len(pair), -1)
            for part, rows in enumerate(vars(Split.from_column(column, np.ones(len(pair), bool))).values()):
                marks[rows] = part
            of_pair = np.full(pair.max(initial=-1) + 1, -1)
            np.maximum.at(of_pair, pair, marks)  # a pair that any row holds out is held out
            if not (of_pair == VAL).any():
                _hold_out(of_pair, np.unique(pair[is_link & (of_pair[pair] == TRAIN)]), (shares[0], 0), seed)
            parts = np.where((marks < 0) & (of_pair[pair] <= TRAIN), UNUSED, of_pair[pair])
            return LinkSplit(np.where(is_link | (parts == UNUSED), parts, TRAIN), [column.name], f"by {column.name!r}")
        of_pair = np.full(pair.max(initial=-1) + 1, TRAIN)
        _hold_out(of_pair, np.unique(pair[is_link]), shares, seed)
        return LinkSplit(of_pair[pair], [], "at random")


def _counts(n_pairs: int, shares: tuple[float, float]) -> tuple[int, int]:
    n_val, n_test = (round(share * n_pairs) for share in shares)
    if (shares[0] and not n_val) or (shares[1] and not n_test) or n_val + n_test >= n_pairs:
        raise InputError(
            f"too few edges to split: of {n_pairs:,} linked pairs, {shares[0]:.0%} must be held out for validation "
            f"and {shares[1]:.0%} for the test, with at least one in each part"
        )
    return n_val, n_test


def _hold_out(of_pair: np.ndarray, pairs: np.ndarray, shares: tuple[float, float], seed: int) -> None:
    (n_val, n_test), pairs = _counts(len(pairs), shares), np.random.default_rng(seed).permutation(pairs)
    of_pair[pairs[:n_val]], of_pair[pairs[n_val : n_val + n_test]] = VAL, TEST


def _moments(table: Table, name: str, data: GraphData) -> np.ndarray:
    column = table.column(name)
    numbers, wrong = (None, True) if column.dtype.is_temporal() else try_numbers(table, column)
    if numbers is None or wrong is not None:
        numbers = to_dates(table, column, data.rules.date_format)[0].dt.epoch("ms")
    moments = numbers.cast(float).to_numpy()
    for at in np.flatnonzero(~np.isfinite(moments))[:1]:
        raise table.error(at, "the time is missing", name)
    return moments


def _by_time(moments: np.ndarray, pair: np.ndarray, is_link: np.ndarray, shares: tuple[float, float]) -> np.ndarray:
    """A pair belongs to when it first appears. Later rows of a training pair are unused, as they lie in the future."""
    first = np.full(pair.max(initial=-1) + 1, np.inf)
    np.minimum.at(first, pair[is_link], moments[is_link])
    ordered = np.sort(first[np.isfinite(first)])
    n_val, n_test = _counts(len(ordered), shares)
    instants = np.unique(ordered)
    if len(instants) < (n_parts := 1 + bool(n_val) + bool(n_test)):
        raise InputError(
            f"--time: new links appear at only {len(instants)} distinct times, too few for {n_parts} parts"
        )
    instants = np.append(instants, np.inf)  # links of one instant stay together
    test_at = max(np.searchsorted(instants, ordered[-n_test]), n_parts - 1) if n_test else len(instants) - 1
    val_at = np.clip(np.searchsorted(instants, ordered[-n_test - n_val]), 1, test_at - 1) if n_val else test_at
    parts = np.searchsorted(instants[[val_at, test_at]], np.where(is_link, first[pair], -np.inf), "right")
    return np.where((parts == TRAIN) & (moments >= instants[val_at]), UNUSED, parts)
