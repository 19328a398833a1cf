"""Parts of a graph that remember the whole."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph.graph import Graph
from vicinal.graph.matrix import SparseMatrix
from vicinal.graph.pattern import Pattern
from vicinal.jit import kernel
from vicinal.sampling.numbering import numbering_of

Allocate: TypeAlias = Callable[[Any, Any], np.ndarray]  # as np.empty(shape, dtype)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Block(Graph):
    """The edges that a sampler kept. Within a target they come in no set order."""

    edge_numbers: Tensor | None = None  # in the whole graph, for gathering edge features
    has_weights: bool = True  # False: the values only make up for the edges that were left out

    @property
    def own_weights(self) -> bool:
        return self.weighted and self.has_weights


@dataclass(frozen=True, eq=False, repr=False)
class Operator(Block):
    """Rows of GCN's matrix, normalised already. Its targets need not be among its sources."""

    targets_lead = False

    def with_self_loops(self) -> Graph:
        return self

    def normalized(self, kind: str = "symmetric") -> Graph:
        if kind != "symmetric":
            raise InputError("a block of LayerSampler holds GCN's matrix, and suits only GCNConv")
        return self


def induced(graph: Graph, nodes: np.ndarray, allocate: Allocate = np.empty) -> Block:
    """The graph among some distinct, valid nodes, in time that depends only on their edges."""
    pattern, weights = graph.matrix.pattern, graph.matrix.values
    with numbering_of(graph.n_nodes, nodes) as numbering:
        whole = (pattern.indptr.numpy(), pattern.indices.numpy(), numbering.nodes)
        starts = np.zeros(len(nodes) + 1, np.int64)
        _keep(*whole, numbering.table, starts, *np.empty((2, 0), np.int32))
        sources, entries = allocate(starts[-1], np.int32), allocate(starts[-1], np.int32)
        _keep(*whole, numbering.table, starts, sources, entries)
    numbers, values = torch.from_numpy(entries), None
    if weights is not None:
        values = torch.from_numpy(allocate(len(entries), np.float64))
        torch.index_select(weights.detach().cpu().double(), 0, numbers, out=values)
    matrix = SparseMatrix(Pattern.of(starts, sources, len(nodes)), values, graph.matrix.symmetric)
    return Block(matrix, graph.whole_degrees(nodes), edge_numbers=numbers)


@kernel
def _keep(indptr: Any, indices: Any, nodes: Any, table: Any, starts: Any, sources: Any, entries: Any) -> None:
    """With no room for the entries, it only counts them."""
    count = 0
    for row in range(len(nodes)):
        for entry in range(indptr[nodes[row]], indptr[nodes[row] + 1]):
            if table[indices[entry]]:
                if len(sources):
                    sources[count], entries[count] = table[indices[entry]] - 1, entry
                count += 1
        starts[row + 1] = count
