"""Weisfeiler-Lehman colours (Shervashidze et al., JMLR 2011), as names and as ranks.

A name is a fixed 64-bit hash of all that a colour stands for. It means the same in every graph, with no dictionary
to share. Model files hold names, so the hash is part of their format.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from vicinal.graph.batch import GraphBatch, as_batch
from vicinal.graph.graph import Graph
from vicinal.jit import inlined, kernel

MOST_ROUNDS = 32  # of ranking; a long chain would otherwise take a round for every second node


def mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64."""
    z = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def _multiset_names(names: np.ndarray, starts: np.ndarray) -> np.ndarray:
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(mixed(names))])
    return sums[starts[1:]] - sums[starts[:-1]]


def row_names(matrix: Any) -> np.ndarray:
    """A name for each row of a dense or sparse matrix, equal for equal rows."""
    csr = sp.csr_array(matrix, dtype=np.float64)
    return _multiset_names(mixed(csr.data.view(np.uint64)) ^ csr.indices.astype(np.uint64), csr.indptr)


def row_ranks(matrix: np.ndarray) -> np.ndarray:
    """Each row's place among the distinct rows, compared from their last column to their first."""
    _, examples, kind = np.unique(row_names(matrix), return_index=True, return_inverse=True)
    return np.argsort(np.lexsort(matrix[examples].T))[kind] if matrix.shape[1] else kind


def wl_colours(graph: Graph, rounds: int, labels: Any = None, edge_labels: Any = None) -> np.ndarray:
    """(rounds + 1, nodes): names that start from whole-number labels, or else degrees. No two rounds share one."""
    indptr, source = graph.matrix.pattern.indptr.numpy(), graph.matrix.pattern.indices.numpy()
    colours = [mixed(np.diff(indptr) if labels is None else np.asarray(labels))]
    along = np.uint64(0) if edge_labels is None else mixed(mixed(np.asarray(edge_labels)))
    for _ in range(rounds):
        colours.append(mixed(colours[-1] + _multiset_names(colours[-1][source] ^ along, indptr)))
    return np.array(colours)


def wl_features(
    graphs: Graph, rounds: int, labels: Any = None, edge_labels: Any = None
) -> tuple[sp.csr_array, np.ndarray]:
    """Each graph's count of each colour, and the colours' names. The rows' dot products are the subtree kernel."""
    batch = as_batch(graphs)
    return count_colours(batch, wl_colours(batch, rounds, labels, edge_labels))


def count_colours(batch: GraphBatch, colours: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    names, column = np.unique(colours.T.ravel(), return_inverse=True)
    shape = (batch.n_graphs, len(names))
    counts = sp.csr_array((np.ones(len(column), np.float32), column, batch.starts * len(colours)), shape)
    counts.sum_duplicates()
    return counts, names


def wl_ranks(batch: GraphBatch, labels: np.ndarray) -> np.ndarray:
    """Colours refined until they are stable, and ordered within each graph by their sorted signatures."""
    pattern = batch.matrix.pattern
    ends = pattern.indptr.numpy(), pattern.transposed()[0].indptr.numpy(), pattern.transposed()[0].indices.numpy()
    ranks, order = labels.astype(np.int64), np.lexsort((labels, batch.membership.numpy()))
    _refine(batch.starts, *ends, order, np.empty(batch.n_edges, np.int64), np.empty_like(ranks), ranks)
    return ranks


@inlined
def _compare(a: int, b: int, indptr: Any, heard: Any, ranks: Any) -> int:
    """By colour, then by degree, then by the neighbours' colours from the highest down."""
    if ranks[a] != ranks[b]:
        return ranks[a] - ranks[b]
    if indptr[a + 1] - indptr[a] != indptr[b + 1] - indptr[b]:
        return indptr[a + 1] - indptr[a] - indptr[b + 1] + indptr[b]
    for at in range(indptr[a + 1] - indptr[a]):
        if heard[indptr[a] + at] != heard[indptr[b] + at]:
            return heard[indptr[a] + at] - heard[indptr[b] + at]
    return 0


@kernel
def _refine(
    starts: Any, indptr: Any, out_indptr: Any, targets: Any, order: Any, heard: Any, scratch: Any, ranks: Any
) -> None:
    for graph in range(len(starts) - 1):
        nodes, n_colours = order[starts[graph] : starts[graph + 1]], 0
        for _ in range(MOST_ROUNDS):
            for node in nodes:
                scratch[node] = indptr[node + 1]
            for node in nodes:  # telling the targets in order of colour leaves each one's list sorted
                for target in targets[out_indptr[node] : out_indptr[node + 1]]:
                    scratch[target] -= 1
                    heard[scratch[target]] = ranks[node]
            gap = len(nodes)
            while gap > 1:  # Shell's sort, as kernels cannot allocate
                gap = max((5 * gap - 1) // 11, 1)
                for at in range(gap, len(nodes)):
                    node, place = nodes[at], at
                    while place >= gap and _compare(nodes[place - gap], node, indptr, heard, ranks) > 0:
                        nodes[place] = nodes[place - gap]
                        place -= gap
                    nodes[place] = node
            count = 0
            for at in range(len(nodes)):
                count += at == 0 or _compare(nodes[at - 1], nodes[at], indptr, heard, ranks) != 0
                scratch[nodes[at]] = count
            for node in nodes:
                ranks[node] = scratch[node]
            if count == n_colours:
                break
            n_colours = count
