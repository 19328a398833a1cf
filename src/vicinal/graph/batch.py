"""Several graphs as one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph.graph import Graph
from vicinal.graph.matrix import SparseMatrix
from vicinal.graph.pattern import Pattern, offsets


@dataclass(frozen=True, eq=False, repr=False)
class GraphBatch(Graph):
    """The disjoint union of some graphs. Nodes and edges keep their order, graph after graph."""

    sizes: tuple[int, ...] = ()

    @staticmethod
    def of(graphs: Iterable[Graph]) -> GraphBatch:
        graphs = list(graphs)
        if not graphs or any(graph.n_nodes != graph.n_targets for graph in graphs):
            raise InputError("a batch needs one or more graphs, all square")
        patterns, sizes = [graph.matrix.pattern for graph in graphs], tuple(graph.n_nodes for graph in graphs)
        starts = offsets(np.array(sizes))
        indptr = offsets(np.concatenate([pattern.indptr.diff().numpy() for pattern in patterns]))
        indices = np.concatenate([p.indices.numpy() + start for p, start in zip(patterns, starts, strict=False)])
        weighted = any(graph.weighted for graph in graphs)
        weight = torch.cat([graph.matrix.dense_values() for graph in graphs]) if weighted else None
        symmetric = not any(graph.directed for graph in graphs)
        return GraphBatch(SparseMatrix(Pattern.of(indptr, indices, starts[-1]), weight, symmetric), sizes=sizes)

    @property
    def n_graphs(self) -> int:
        return len(self.sizes)

    @property
    def membership(self) -> Tensor:
        """The graph that each node belongs to."""
        return torch.repeat_interleave(torch.tensor(self.sizes))

    def unbatch(self) -> list[Graph]:
        starts = offsets(np.array(self.sizes))
        return [self.subgraph(np.arange(start, start + size)) for start, size in zip(starts, self.sizes, strict=False)]
