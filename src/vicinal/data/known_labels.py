"""The labels of the training edges, as inputs for predicting other edges."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from vicinal.data.graph_data import GraphData
from vicinal.data.landmarks import packed_keys, places_among
from vicinal.data.link_splits import pair_numbers
from vicinal.data.pair_features import COMMON, VALUE_PRODUCTS, VALUE_SUMS, shared
from vicinal.storage import storable

N_FOLDS = 8
_MOST_VALUES, _MOST_IN_TRIANGLES = 32, 3
_DOUBT = 2  # labels that a node's mean is shrunk by


@storable("known_labels")
@dataclass(frozen=True)
class KnownLabels:
    """The pairs of nodes are dealt into folds. An edge sees the labels of the other folds, never its own pair's."""

    keys: np.ndarray  # a JSON list of ids in UTF-8
    ends: np.ndarray  # (2, rows), as places in that list
    values: np.ndarray  # (rows, values), centred, and 0 where there is no label
    folds: np.ndarray

    @staticmethod
    def of(data: GraphData, rows: np.ndarray, values: np.ndarray, seed: int) -> KnownLabels:
        nodes, ends = np.unique(data.row_ends[:, rows], return_inverse=True)
        values = np.nan_to_num(values - np.nanmean(values, 0))
        values = values[:, np.argsort(-values.std(0), kind="stable")[:_MOST_VALUES]]
        pair = pair_numbers(ends)
        folds = (np.random.default_rng(seed).permutation(pair.max() + 1) % N_FOLDS)[pair]
        keys = packed_keys(data.keys.gather(nodes))
        return KnownLabels(keys, ends, (values / values.std(0).clip(0.1)).astype(np.float32), folds)

    def placed(self, data: GraphData) -> Labels:
        """Those whose edges these data have, in their numbering."""
        nodes = places_among(self.keys, data.keys)
        ends, rows = nodes[self.ends], data.row_ends
        pair = pair_numbers(np.concatenate([rows, ends.clip(0)], 1))
        of_rows, own = pair[: rows.shape[1]], pair[rows.shape[1] :]
        found = (ends >= 0).all(0) & np.isin(own, of_rows)
        fold_of_pair = np.full(pair.max(initial=0) + 1, -1)
        fold_of_pair[own[found]] = self.folds[found]
        parts = ends[:, found], self.values[found], self.folds[found], own[found]
        return Labels(*parts, of_rows, fold_of_pair[of_rows], data.graph.n_nodes, data.is_ordered)


@dataclass(frozen=True)
class Labels:
    ends: np.ndarray
    values: np.ndarray
    folds: np.ndarray
    pairs: np.ndarray
    pair_of_row: np.ndarray
    fold_of_row: np.ndarray  # -1 where the row's pair has no label
    n_nodes: int
    ordered: bool

    def without(self, fold: int) -> Labels:
        kept = self.folds != fold
        parts = self.ends[:, kept], self.values[kept], self.folds[kept], self.pairs[kept]
        return Labels(*parts, self.pair_of_row, self.fold_of_row, self.n_nodes, self.ordered)

    def _summed(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """Each group's number of labels, and their sums."""
        members = sp.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (n_groups, len(groups)))
        return members @ np.column_stack([np.ones(len(groups)), self.values])

    def of_nodes(self) -> np.ndarray:
        """Summaries of the labels on each node's edges; outgoing and incoming apart, where those differ."""
        totals = [self._summed(end, self.n_nodes) for end in self.ends]
        columns = []
        for total in totals if self.ordered else [totals[0] + totals[1]]:
            count, sums = total[:, :1], total[:, 1:]
            columns += [np.log1p(count) / 2, sums / (count + _DOUBT), np.arcsinh(sums) / 2]
        return np.hstack(columns, dtype=np.float32)

    def of_rows(self) -> np.ndarray:
        """Whether each row's pair has a label here, and their mean."""
        total = self._summed(self.pairs, self.pair_of_row.max(initial=0) + 1)[self.pair_of_row]
        return (total / total[:, :1].clip(1)).astype(np.float32)

    def of_pairs(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The two ends' summaries, and the labels on the paths of two steps between them."""
        first, second = self.of_nodes()[[source, target], :]
        columns = [first, second] if self.ordered else [np.minimum(first, second), np.maximum(first, second)]
        proper = self.ends[0] != self.ends[1]
        both_ways = tuple(np.concatenate([self.ends[:, proper], self.ends[::-1, proper]], 1))
        for values in self.values.T[:_MOST_IN_TRIANGLES]:
            matrix = sp.csr_array((np.tile(values[proper], 2), both_ways), (self.n_nodes, self.n_nodes))
            matrix.data = np.arcsinh(matrix.data)
            sums = shared(matrix, source, target)
            count, signals = sums[:, [COMMON]], sums[:, [VALUE_PRODUCTS, VALUE_SUMS]]
            columns += [np.log1p(count), np.arcsinh(signals), signals / (count + 1)]
        return np.hstack(columns, dtype=np.float32)
