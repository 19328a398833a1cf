"""FastGCN's layer-wise importance sampling (Chen, Ma & Xiao, ICLR 2018, arXiv:1801.10247)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from vicinal.graph import Graph, SparseMatrix
from vicinal.graph.memo import memoised
from vicinal.jit import kernel
from vicinal.sampling.base import Batch, Sampler, limits
from vicinal.sampling.blocks import Block, Operator
from vicinal.sampling.neighbours import NeighborSampler


class LayerSampler(Sampler[Batch]):
    """For each hop, first hop first, so many draws of nodes that serve the whole layer; -1 or None takes them all.

    A block is an unbiased estimate of rows of GCN's matrix S, and suits ``GCNConv`` alone. Nodes are drawn with
    replacement, in proportion to the squared norms of their columns of S, from those that the layer's rows touch.
    """

    def __init__(self, graph: Graph, sizes: Sequence[int | None], seed: int = 0) -> None:
        super().__init__(graph, seed)
        graph.check_not_negative()
        self.sizes, self._exact = limits("sizes", sizes), NeighborSampler(graph, [None])

    def _draw(self, nodes: np.ndarray, key: int) -> Batch:
        random, targets = np.random.default_rng(key), torch.from_numpy(nodes.copy())
        blocks: list[Block] = []
        for size in self.sizes:
            whole = self._exact.sample(nodes, 0)
            matrix, nodes = whole.blocks[0].with_self_loops().normalized().matrix, whole.nodes.numpy()
            if size is not None and len(nodes):
                chance = _importance(self.graph)[nodes]
                chance /= chance.sum()
                draws = random.multinomial(size, chance)
                kept = np.flatnonzero(draws)
                matrix, factors = matrix.select(np.arange(matrix.shape[0]), kept), draws[kept] / (size * chance[kept])
                matrix = SparseMatrix(
                    matrix.pattern, matrix.dense_values() * torch.from_numpy(factors)[matrix.pattern.indices]
                )
                nodes = nodes[kept]
            blocks.append(Operator(matrix))
        return Batch(blocks[::-1], torch.from_numpy(nodes.copy()), targets)


@memoised
def _importance(graph: Graph) -> np.ndarray:
    pattern, weights, norms = graph.matrix.pattern, graph.matrix.values, np.zeros(graph.n_nodes)
    given = np.empty(0) if weights is None else weights.numpy(force=True)
    _column_norms(pattern.indptr.numpy(), pattern.indices.numpy(), given, graph.matrix.row_sums().cpu().numpy(), norms)
    return norms


@kernel
def _column_norms(indptr: Any, indices: Any, weights: Any, degree: Any, norms: Any) -> None:
    for row in range(len(norms)):
        loop = 1.0
        for entry in range(indptr[row], indptr[row + 1]):
            column, weight = indices[entry], weights[entry] if len(weights) else 1.0
            if column == row:
                loop += weight
            else:
                norms[column] += weight * weight / (degree[row] + 1) / (degree[column] + 1)
        norms[row] += (loop / (degree[row] + 1)) ** 2
