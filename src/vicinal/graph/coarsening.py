"""Graclus coarsening (Dhillon, Guan & Kulis, 2007), as ChebNet uses it for pooling."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from vicinal.graph.graph import Graph
from vicinal.jit import kernel


@dataclass(frozen=True)
class Coarsening:
    graph: Graph  # among the clusters; the edges inside them are dropped
    assignment: Graph  # two-sided, from each node to its cluster

    @staticmethod
    def of(graph: Graph, clusters: np.ndarray) -> Coarsening:
        """From each node's cluster, counted from 0."""
        n_clusters = int(clusters.max(initial=-1)) + 1
        assignment = Graph.from_edges(np.arange(graph.n_nodes), clusters, graph.n_nodes, n_targets=n_clusters)
        merge = assignment.to_scipy()
        between = sp.triu(merge.T @ graph.symmetrized().to_scipy() @ merge, 1, format="coo")
        return Coarsening(Graph.from_edges(between.row, between.col, n_clusters, between.data), assignment)

    @property
    def clusters(self) -> Tensor:
        """Each node's cluster."""
        return self.assignment.reversed().edges()[0]


def coarsen(graph: Graph, levels: int = 1, *, seed: int = 0) -> Coarsening:
    """Merge pairs of neighbours, ``levels`` times over, so that a cluster has at most 2**levels nodes.

    Each unmatched node i takes the unmatched neighbour j with the greatest A_ij (1/d_i + 1/d_j). Nodes are visited
    at random on the first level and by rising degree afterwards, so the result depends on their numbering.
    A directed graph is symmetrised first.
    """
    graph.check_not_negative()
    matrix, clusters = graph.symmetrized().to_scipy(), np.arange(graph.n_nodes)
    for level in range(levels):
        degree, n_nodes = matrix.sum(axis=1), matrix.shape[0]
        order = np.argsort(degree, kind="stable") if level else np.random.default_rng(seed).permutation(n_nodes)
        pairs = np.full(n_nodes, -1)
        n_pairs = _match(matrix.indptr, matrix.indices, matrix.data, degree, order, pairs)
        merge = sp.csr_array((np.ones(n_nodes), pairs, np.arange(n_nodes + 1)), shape=(n_nodes, n_pairs))
        matrix, clusters = (merge.T @ matrix @ merge).tocsr(), pairs[clusters]
    return Coarsening.of(graph, clusters)


@kernel
def _match(indptr: Any, indices: Any, weights: Any, degree: Any, order: Any, pairs: Any) -> int:
    n_pairs = 0
    for node in order:
        if pairs[node] >= 0:
            continue
        pairs[node], partner, best = n_pairs, node, 0.0
        for entry in range(indptr[node], indptr[node + 1]):
            other = indices[entry]
            gain = weights[entry] * (1 / degree[node] + 1 / degree[other])
            if pairs[other] < 0 and gain > best:
                partner, best = other, gain
        pairs[partner] = n_pairs
        n_pairs += 1
    return n_pairs
