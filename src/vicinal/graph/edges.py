"""From a list of edges, with repeats and in any order, to an adjacency matrix."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import InputError, check_choice
from vicinal.graph.matrix import SparseMatrix
from vicinal.graph.pattern import Pattern

MERGES = {"auto": "sum", "sum": "sum", "mean": "mean", "max": "amax", "min": "amin"}


def adjacency(
    source: np.ndarray, target: np.ndarray, weight: Tensor | None, shape: tuple[int, int], *, directed: bool, merge: str
) -> SparseMatrix:
    """The matrix with a row for each target and a column for each source, by the rules of ``Graph.from_edges``."""
    check_choice("merge", merge, MERGES)
    width = max(shape[1], 1)
    keys = target * width + source if directed else np.maximum(source, target) * width + np.minimum(source, target)
    if weight is not None:
        check_finite(weight, source, target)
    keys, weight = distinct(keys, weight, source < target, merge)
    if not directed:
        keys, weight = _mirrored(keys, weight, width)
    pattern = Pattern.from_sorted(keys // width, keys % width, shape)
    return SparseMatrix(pattern, weight, symmetric=not directed)


def check_finite(weight: Tensor, source: np.ndarray | Tensor, target: np.ndarray | Tensor) -> None:
    wrong = ~weight.isfinite()
    if wrong.any():
        at = int(wrong.nonzero()[0])
        raise InputError(f"edge {source[at]} -> {target[at]} has weight {weight[at].item()}; weights must be finite")


def distinct(keys: np.ndarray, weight: Tensor | None, upward: Any, merge: str) -> tuple[np.ndarray, Tensor | None]:
    """The distinct keys, rising, with one weight for each. ``upward`` tells the two directions of a pair apart."""
    if weight is None:
        keys = np.sort(keys)
        return keys[np.diff(keys, prepend=-1) != 0], None
    weight = weight.cpu().double()
    keys, inverse = np.unique(keys, return_inverse=True)
    pair, zeros = torch.from_numpy(inverse), weight.new_zeros(len(keys))
    merged = zeros.scatter_reduce(0, pair, weight, MERGES[merge], include_self=False)
    if merge == "auto":
        one_way = zeros.index_add(0, pair, weight * torch.tensor(upward))
        listed_both_ways = torch.isclose(2 * one_way, merged, rtol=1e-9, atol=0)
        merged = torch.where(listed_both_ways, merged / 2, merged)
    if merged.requires_grad:
        return keys, merged
    present = merged != 0
    keys, merged = keys[present.numpy()], merged[present]
    return keys, None if (merged == 1).all() else merged


def _mirrored(keys: np.ndarray, weight: Tensor | None, width: int) -> tuple[np.ndarray, Tensor | None]:
    """Add the reverse of every edge but the self-loops, and sort."""
    rows, columns = np.divmod(keys, width)
    proper = rows != columns
    keys = np.concatenate([keys, columns[proper] * width + rows[proper]])
    if weight is None:
        return np.sort(keys), None
    order = np.argsort(keys)
    return keys[order], torch.cat([weight, weight[torch.from_numpy(proper)]])[torch.from_numpy(order)]
