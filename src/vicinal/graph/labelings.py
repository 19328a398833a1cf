"""PATCHY-SAN's labelings: ways to rank the nodes of each graph that owe nothing to their numbers."""

from collections.abc import Callable

import numpy as np

from vicinal.graph.batch import GraphBatch
from vicinal.graph.canonical import as_igraph, each_graph
from vicinal.graph.colouring import wl_ranks

_DAMPING, _STEPS = 0.85, 150  # which leaves an error below 1e-10
_SAME = 1e-9


def degree(batch: GraphBatch, labels: np.ndarray) -> np.ndarray:
    return batch.degree(weighted=False).numpy()


def pagerank(batch: GraphBatch, labels: np.ndarray) -> np.ndarray:
    """What a dead end would hand to all nodes alike only scales the scores, and is left out."""
    walk = batch.with_weights(None).reversed().normalized("random_walk").to_scipy()
    scores = np.ones(batch.n_nodes)
    for _ in range(_STEPS):
        scores = 1 + _DAMPING * (walk @ scores)
    return _ranked(batch, scores)


def betweenness(batch: GraphBatch, labels: np.ndarray) -> np.ndarray:
    scores = np.empty(batch.n_nodes)
    for nodes, _, source, target in each_graph(batch):
        scores[nodes] = as_igraph(nodes.stop - nodes.start, np.column_stack([source, target]).tolist()).betweenness()
    return _ranked(batch, scores)


def _ranked(batch: GraphBatch, scores: np.ndarray) -> np.ndarray:
    """Scores that differ only by rounding tie."""
    order, ranks = np.lexsort((scores, batch.membership.numpy())), np.empty(len(scores), np.int64)
    ranks[order] = np.cumsum(np.diff(scores[order], prepend=0) > _SAME * scores[order])
    return ranks


# Each gives whole numbers, the highest for the node that comes first. Weights play no part.
LABELINGS: dict[str, Callable[[GraphBatch, np.ndarray], np.ndarray]] = {
    "wl": wl_ranks,
    "degree": degree,
    "pagerank": pagerank,
    "betweenness": betweenness,
}
