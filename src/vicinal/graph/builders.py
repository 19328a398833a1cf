"""Graphs made from other things."""

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph.graph import Graph

MAX_REACH = 200_000_000  # pairs of nodes that a neighbourhood graph may hold


def grid(height: int, width: int, *, diagonal: bool = False) -> tuple[Graph, Tensor]:
    """Pixels in reading order, joined to their 4 neighbours or with ``diagonal`` 8; and each one's (row, column)."""
    pixels = np.arange(height * width).reshape(height, width)
    pairs = [(pixels[:, :-1], pixels[:, 1:]), (pixels[:-1], pixels[1:])]
    if diagonal:
        pairs += [(pixels[:-1, :-1], pixels[1:, 1:]), (pixels[:-1, 1:], pixels[1:, :-1])]
    source, target = (np.concatenate([pair[end].ravel() for pair in pairs]) for end in (0, 1))
    positions = torch.from_numpy(np.stack(np.divmod(pixels.ravel(), width), axis=1)).float()
    return Graph.from_edges(source, target, pixels.size), positions


def nearest_neighbours(points: np.ndarray, k: int = 8) -> Graph:
    """Join each point to its ``k`` nearest, undirected, as ChebNet does.

    An edge of length d weighs exp(-d^2 / s^2), where s is the mean distance to the k-th neighbour.
    """
    from scipy.spatial import KDTree  # slow to import

    n, k = len(points), min(k, len(points) - 1)
    if k < 1:
        return Graph.from_edges([], [], n)
    lengths, others = KDTree(points).query(points, k + 1)
    own = np.broadcast_to(np.arange(n)[:, None], others.shape)
    weights = np.exp(-((lengths / (lengths[:, -1].mean() or 1)) ** 2)).clip(1e-6)  # an outlier keeps its edges
    return Graph.from_edges(others[others != own], own[others != own], n, weights[others != own], merge="max")


def within_hops(graph: Graph, hops: int) -> tuple[Graph, Tensor]:
    """An edge to each node from itself and all that reach it in ``hops`` steps; and each such edge's distance."""
    graph.check_square("within_hops")
    step = graph.with_weights(None).with_self_loops().to_scipy().astype(bool)
    reach = Graph.from_edges(np.arange(graph.n_nodes), np.arange(graph.n_nodes)).to_scipy().astype(bool)
    closeness = reach.astype(np.int32)
    for hop in range(hops):
        most = np.minimum(reach @ np.diff(step.indptr).astype(float), graph.n_nodes).sum()
        if most > MAX_REACH:
            raise InputError(
                f"up to {most:,.0f} pairs of nodes lie within {hop + 1} hops; the limit is {MAX_REACH:,}. "
                "A polynomial filter reaches as far without listing them"
            )
        reach = reach @ step
        closeness = closeness + reach
    near = Graph.from_scipy(closeness)
    return near.with_weights(None), hops + 1 - near.weight.long()
