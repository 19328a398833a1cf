"""Gradient-boosted trees whose leaves hold every output, so that many classes cost little more than two.

Splits are chosen on at most seven random mixtures of the gradients (as in SketchBoost, Iosipoi & Vakhrushev 2022).
The trees are plain arrays, which a model file can hold.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from vicinal.errors import ModelFileError
from vicinal.jit import inlined, kernel
from vicinal.ops.cpu import simd, threads
from vicinal.storage import storable
from vicinal.training.objectives import Objective

_LANES = 8  # seven gradients and the curvature
_RATE, _PENALTY, _PATIENCE = 0.1, 1.0, 25
_MOST_ROWS, _ROW_SHARE, _MOST_COLUMNS = 30_000, 0.8, 128  # for one tree


@storable("forest")
@dataclass(frozen=True)
class Forest:
    """Whole binary trees. Node k sends a row to 2k + 2 if its value exceeds the threshold, and else to 2k + 1."""

    columns: np.ndarray  # (trees, inner nodes)
    thresholds: np.ndarray
    leaves: np.ndarray  # (trees, leaves, outputs)
    start: np.ndarray

    def __call__(self, x: np.ndarray) -> Tensor:
        n_trees, n_inner = self.columns.shape
        fits = self.thresholds.shape == self.columns.shape and self.leaves.shape == (
            n_trees,
            n_inner + 1,
            len(self.start),
        )
        if not fits or not 0 <= self.columns.min(initial=0) <= self.columns.max(initial=0) < x.shape[1]:
            raise ModelFileError("the model's trees do not fit its features")
        out, bounds = np.tile(self.start, (len(x), 1)), threads.split_evenly(len(x), 64 * n_trees)
        threads.run(_add_leaves, bounds, np.ascontiguousarray(x), self.columns, self.thresholds, self.leaves, out)
        return torch.from_numpy(out)

    @staticmethod
    def fit(
        x: np.ndarray,
        labels: np.ndarray,
        objective: Objective,
        val_x: np.ndarray,
        val_loss: Callable[[Tensor], Tensor] | None,
        rounds: int,
        seed: int,
    ) -> Forest:
        """It keeps as many rounds as give the least validation loss."""
        random, (n_rows, width) = np.random.default_rng(seed), x.shape
        n_bins, depth = 32 if n_rows < 2000 else 128, int(np.clip(np.log2(n_rows / 12), 2, 7))
        cuts = np.sort(x[:: 1 + n_rows // _MOST_ROWS], 0)
        cuts = np.ascontiguousarray(cuts[np.arange(1, n_bins) * len(cuts) // n_bins].T)
        bins = np.array([np.searchsorted(own, column) for own, column in zip(cuts, x.T, strict=True)], np.uint8)
        cuts = np.pad(cuts, ((0, 0), (0, 1)), constant_values=np.inf)
        start, slopes = objective.start(labels).astype(np.float32), objective.slopes(labels)
        outputs, val_outputs = (torch.from_numpy(start).repeat(len(each), 1) for each in (x, val_x))
        trees, losses = [], []
        for _ in range(rounds):
            rows = np.flatnonzero(random.random(n_rows) < min(_ROW_SHARE, _MOST_ROWS / n_rows))
            offered = np.sort(random.choice(width, min(-(-4 * width // 5), _MOST_COLUMNS), replace=False))
            gradient, curvature = (each[rows] for each in slopes(outputs))
            columns, limits, leaves = _grown(bins, rows, offered, gradient, curvature, depth, n_bins, random)
            trees.append(Forest(columns[None], cuts[columns, limits][None], leaves[None], 0 * start))
            outputs += trees[-1](x)
            if val_loss:
                losses.append(val_loss(val_outputs.add_(trees[-1](val_x))).item())
                if len(losses) - np.argmin(losses) > _PATIENCE:
                    break
        kept = trees[: np.argmin(losses) + 1 if losses else None]
        columns, thresholds, leaves = (
            np.concatenate([getattr(tree, part) for tree in kept]) for part in ("columns", "thresholds", "leaves")
        )
        return Forest(columns, thresholds, leaves, start)


def _grown(
    bins: np.ndarray,
    rows: np.ndarray,
    offered: np.ndarray,
    gradient: Tensor,
    curvature: Tensor,
    depth: int,
    n_bins: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One tree, a level at a time: each node's column and last bin to the left, and the leaves."""
    n_outputs, sketch = gradient.shape[1], np.zeros((len(rows), _LANES), np.float32)
    mixing = (
        random.standard_normal((n_outputs, _LANES - 1), np.float32)
        if n_outputs >= _LANES
        else np.eye(n_outputs, _LANES - 1, dtype=np.float32)
    )
    sketch[:, :-1], sketch[:, -1] = gradient @ torch.from_numpy(mixing), curvature.sum(1)
    least = np.float32(min(10, len(rows) / 30) * sketch[:, -1].mean())  # of the curvature on each side of a split
    place, columns, limits = np.zeros(len(rows), np.int64), [], []
    bounds = threads.split_evenly(len(offered), 8 * len(rows) + 4 * n_bins * _LANES, 1)
    for level in range(depth):
        gains, cut = np.zeros((len(offered), 1 << level), np.float32), np.full((len(offered), 1 << level), n_bins - 1)
        sums, wholes = np.empty((len(bounds), n_bins * _LANES << level), np.float32), _by_node(sketch, place, level)
        given = bins, rows, offered, place, sketch, wholes, least
        threads.run(_best_splits, bounds, np.array(bounds), *given, sums, gains, cut)
        best = gains.argmax(0)
        columns.append(offered[best])
        limits.append(cut[best, np.arange(len(best))])
        place = 2 * place + (bins[columns[-1][place], rows] > limits[-1][place])
    slopes, curvatures = (_by_node(each.numpy(), place, depth) for each in (gradient, curvature))
    return np.concatenate(columns), np.concatenate(limits), -_RATE * slopes / (curvatures + _PENALTY)


def _by_node(values: np.ndarray, place: np.ndarray, level: int) -> np.ndarray:
    members = sp.csc_array(
        (np.ones(len(place), np.float32), place, np.arange(len(place) + 1)), (1 << level, len(place))
    )
    return members @ values


@inlined
def _worth(sums: Any, curvature: float) -> float:
    return (simd.total(simd.multiply(sums, sums)) - curvature * curvature) / (curvature + np.float32(_PENALTY))


@kernel
def _best_splits(
    start: int,
    stop: int,
    bounds: Any,
    bins: Any,
    rows: Any,
    offered: Any,
    place: Any,
    sketch: Any,
    wholes: Any,
    least: float,
    scratch: Any,
    gains: Any,
    cut: Any,
) -> None:
    """The lowest bin, which holds most rows of a sparse column, is never added up: it is what the others leave."""
    n_nodes, own = gains.shape[1], 0
    while bounds[own] < start:
        own += 1
    sums, span = scratch[own], scratch.shape[1] // n_nodes
    for at in range(start, stop):
        column = bins[offered[at]]
        for each in range(len(sums)):
            sums[each] = 0
        for row in range(len(rows)):
            own_bin = column[np.uint64(rows[row])]
            if own_bin:
                cell = place[row] * span + own_bin * 8
                simd.store(sums, cell, simd.add(simd.load(sums, cell, 8), simd.load(sketch, row * 8, 8)))
        for node in range(n_nodes):
            first, last = node * span, (node + 1) * span - 8
            for cell in range(last, first + 8, -8):
                simd.store(sums, cell - 8, simd.add(simd.load(sums, cell, 8), simd.load(sums, cell - 8, 8)))
            whole, total = simd.load(wholes, node * 8, 8), wholes[node, 7]
            before = _worth(whole, total)
            for cell in range(first + 8, last + 8, 8):
                right, weight = simd.load(sums, cell, 8), sums[cell + 7]
                if weight > least and total - weight > least:
                    gain = _worth(right, weight) + _worth(simd.subtract(whole, right), total - weight) - before
                    if gain > gains[at, node]:
                        gains[at, node], cut[at, node] = gain, (cell - first) // 8 - 1


@kernel
def _add_leaves(start: int, stop: int, x: Any, columns: Any, thresholds: Any, leaves: Any, out: Any) -> None:
    n_inner = columns.shape[1]
    for row in range(start, stop):
        for tree in range(len(columns)):
            node = 0
            while node < n_inner:
                node = 2 * node + 1 + (x[row, columns[tree, node]] > thresholds[tree, node])
            for output in range(out.shape[1]):
                out[row, output] += leaves[tree, node - n_inner, output]
