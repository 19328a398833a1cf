"""Graphs estimated from a table whose columns are the nodes. Each node gets edges from its ``k`` closest others."""

from collections.abc import Callable

import numpy as np

from vicinal.errors import InputError
from vicinal.graph.graph import Graph

MAX_NODES = 50_000  # every pair is compared
MAX_PARTIAL = 4000  # partial correlations invert a dense matrix
_CELLS = 1 << 23
_LAGS = 3


def strongest(affinity: Callable[[slice], np.ndarray], n: int, k: int, *, directed: bool) -> Graph:
    """``affinity(targets)`` has a row for each of those nodes and a column for every source."""
    ends, weights, _ = _top(affinity, n, k)
    return Graph.from_edges(ends[0], ends[1], n, weights, directed, merge="max")


def _top(affinity: Callable[[slice], np.ndarray], n: int, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if n > MAX_NODES:
        raise InputError(f"a graph can be learned among {MAX_NODES:,} sensors, not {n:,}; give one with --edges")
    k, step, sources, values = max(min(k, n - 1), 1), max(_CELLS // n, 1), [], []
    for start in range(0, n, step):
        block = affinity(slice(start, start + step))
        block[np.arange(len(block)), start + np.arange(len(block))] = -np.inf
        sources.append(np.argpartition(-block, k - 1, axis=1)[:, :k])
        values.append(np.take_along_axis(block, sources[-1], 1))
    top, ends = np.concatenate(values), np.stack([np.concatenate(sources).ravel(), np.arange(n).repeat(k)])
    is_edge = top.ravel() > 1e-6
    return ends[:, is_edge], top.ravel()[is_edge].astype(np.float64), top


def standardised(x: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1, so that their products are correlations. Gaps and constants become 0."""
    known = np.isfinite(x)
    x = np.where(known, x - np.where(known, x, 0).sum(0) / known.sum(0).clip(1), 0)
    x[:, np.ptp(x, axis=0) == 0] = 0
    return (x / np.linalg.norm(x, axis=0).clip(1e-300)).astype(np.float32)


def gaussian_kernel(x: np.ndarray, k: int, *, self_tuning: bool = False, signed: bool = True) -> Graph:
    """Henaff, Bruna & LeCun's exp(-|x_i - x_j|^2 / s^2) on standardised columns (arXiv:1506.05163).

    s is the mean distance to the k-th nearest column; ``self_tuning`` puts s_i s_j, each node's own, for s^2. Unless
    ``signed``, a column is as close to another as to its negative. A constant column has no edges.
    """
    z = standardised(x)
    n, varies = z.shape[1], np.ptp(z, axis=0) > 0

    def closeness(rows: slice) -> np.ndarray:
        r = z[:, rows].T @ z
        return np.where(varies[rows, None] & varies, 2 * (r if signed else abs(r)) - 2, -np.inf).clip(max=0)

    top = _top(closeness, n, k)[2]
    reach = np.sqrt(-np.where(np.isfinite(top), top, 0).min(1)).clip(1e-3)
    reach = reach if self_tuning or not varies.any() else np.full(n, reach[varies].mean())
    return strongest(lambda rows: np.exp(closeness(rows) / (reach[rows, None] * reach)), n, k, directed=False)


def lagged_correlation(x: np.ndarray, k: int) -> Graph:
    """For rows in time order: j -> i weighs the greatest correlation of j's changes with i's, up to three steps later.

    Changes are what a sensor's own last reading does not explain. If j follows i more than it leads, there is no edge.
    """
    z = standardised(x)
    known = np.isfinite(x[1:] + x[:-1])
    z = standardised(np.where(known, z[1:] - (z[1:] * z[:-1]).sum(0) * z[:-1], np.nan))

    def affinity(rows: slice) -> np.ndarray:
        together = abs(z[:, rows].T @ z)
        leads, follows = np.zeros((2, *together.shape), np.float32)
        for lag in range(1, min(_LAGS + 1, len(z))):
            leads = np.maximum(leads, abs(z[lag:, rows].T @ z[:-lag]))
            follows = np.maximum(follows, abs(z[:-lag, rows].T @ z[lag:]))
        ahead = np.maximum(leads, together)
        return np.where(ahead >= follows, ahead, 0)

    return strongest(affinity, z.shape[1], k, directed=True)


def partial_correlation(x: np.ndarray, k: int) -> Graph:
    """Edges weigh what is left of two columns' correlation once all the others are known."""
    z = standardised(x).astype(np.float64)
    n_rows, n = z.shape
    if n > MAX_PARTIAL:
        raise InputError(f"partial correlations suit up to {MAX_PARTIAL:,} sensors, not {n:,}; see --learn-graph")
    precision = np.linalg.inv(z.T @ z + np.eye(n) * max(n / n_rows, 1e-3) ** 2)
    scale = precision.diagonal() ** -0.5
    return strongest(lambda rows: abs(precision[rows]) * scale[rows, None] * scale, n, k, directed=False)
