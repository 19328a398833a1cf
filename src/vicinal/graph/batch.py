"""Several graphs as one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph.arrays import as_indices, as_numbers
from vicinal.graph.graph import Graph
from vicinal.graph.matrix import SparseMatrix
from vicinal.graph.memo import memoised
from vicinal.graph.pattern import Pattern, offsets, ranges


@dataclass(frozen=True, eq=False, repr=False)
class GraphBatch(Graph):
    """The disjoint union of some graphs. Nodes and edges keep their order, graph after graph.

    Pack a whole collection once; :meth:`take` then gathers any batch from it.
    """

    starts: np.ndarray = field(kw_only=True)  # each graph's first node, and then the number of nodes

    @staticmethod
    def of(graphs: Iterable[Graph]) -> GraphBatch:
        graphs = list(graphs)
        if not graphs or any(not isinstance(each, Graph) or each.n_nodes != each.n_targets for each in graphs):
            raise InputError("a batch needs one or more graphs, all square")
        patterns, starts = [each.matrix.pattern for each in graphs], offsets(np.array([g.n_nodes for g in graphs]))
        indptr = offsets(np.concatenate([pattern.indptr.diff().numpy() for pattern in patterns]))
        indices = np.concatenate([p.indices.numpy() + start for p, start in zip(patterns, starts, strict=False)])
        weighted = any(graph.weighted for graph in graphs)
        weight = torch.cat([graph.matrix.dense_values() for graph in graphs]) if weighted else None
        symmetric = not any(graph.directed for graph in graphs)
        return GraphBatch(SparseMatrix(Pattern.of(indptr, indices, starts[-1]), weight, symmetric), starts=starts)

    @staticmethod
    def from_sizes(graph: Graph, sizes: Any) -> GraphBatch:
        """See a graph as several, the first ``sizes[0]`` nodes being one, and so on. No edge may join two."""
        graph.check_square("a batch")
        batch = GraphBatch(graph.matrix, starts=offsets(as_numbers(sizes, None, "sizes")))
        if batch.starts[-1] != graph.n_nodes:
            raise InputError(f"the sizes add up to {batch.starts[-1]:,}, but the graph has {graph.n_nodes:,} nodes")
        (source, target), owner = graph.edges(), batch.membership
        for at in (owner[source] != owner[target]).nonzero()[:1, 0]:
            raise InputError(f"edge {source[at]} -> {target[at]} joins two graphs of the batch")
        return batch

    @property
    def n_graphs(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def membership(self) -> Tensor:
        """The graph that each node belongs to."""
        return torch.from_numpy(np.repeat(np.arange(self.n_graphs), self.sizes))

    @property
    def edge_starts(self) -> np.ndarray:
        return self.matrix.pattern.indptr.numpy()[self.starts]

    def take(self, graphs: Any) -> tuple[GraphBatch, Tensor, Tensor]:
        """Some of the graphs, and the numbers that their nodes and edges have here, for gathering features."""
        graphs, pattern = as_indices(graphs, self.n_graphs, "graphs"), self.matrix.pattern
        indptr, first, stop = pattern.indptr.numpy(), self.starts[graphs], self.starts[graphs + 1]
        n_edges, starts = indptr[stop] - indptr[first], offsets(stop - first)
        nodes, edges = ranges(first, stop - first), ranges(indptr[first], n_edges)
        indices = pattern.indices.numpy()[edges] + np.repeat(starts[:-1] - first, n_edges)
        part = Pattern.of(offsets(indptr[nodes + 1] - indptr[nodes]), indices, starts[-1])
        weight = None if self.matrix.values is None else self.matrix.values[edges]
        batch = GraphBatch(SparseMatrix(part, weight, self.matrix.symmetric), starts=starts)
        return batch, torch.from_numpy(nodes), torch.from_numpy(edges)

    def unbatch(self) -> list[Graph]:
        return [Graph(self.take([at])[0].matrix) for at in range(self.n_graphs)]

    def _like(self, matrix: SparseMatrix, whole_degree: Tensor | None = None) -> Graph:
        return GraphBatch(matrix, starts=self.starts)


def as_batch(graph: Graph) -> GraphBatch:
    """A plain graph is a batch of one."""
    return graph if isinstance(graph, GraphBatch) else _alone(graph)


@memoised
def _alone(graph: Graph) -> GraphBatch:
    graph.check_square("a batch")
    return GraphBatch(graph.matrix, starts=np.array([0, graph.n_nodes]))


@memoised
def gathering(graph: Graph, of_edges: bool = False) -> Graph:
    """The two-sided graph that leads from each node, or each edge, to the graph that it belongs to."""
    starts = as_batch(graph).edge_starts if of_edges else as_batch(graph).starts
    return Graph(SparseMatrix(Pattern.of(starts, np.arange(starts[-1]), starts[-1])))
