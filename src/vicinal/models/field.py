"""The part of a graph that some nodes' outputs depend on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from vicinal import ops
from vicinal.graph import Graph

_WORTH_A_BLOCK = 0.5  # with a greater share of the nodes as targets, the whole graph is as quick


@dataclass(frozen=True)
class ReceptiveField:
    """Lets a network compute only the rows that are wanted, with exactly the whole graph's result.

    The first layers run on the whole graph, then the rows ``nodes`` are kept, and the last layers run on blocks.
    """

    graph: Graph
    blocks: Sequence[Graph]
    nodes: np.ndarray
    selection: Graph | None  # picks those rows; None when that is done once, to the input
    edges: Sequence[Tensor] | None = None  # each block's edge features

    @staticmethod
    def of(graph: Graph, nodes: np.ndarray, n_layers: int, n_prunable: int) -> ReceptiveField:
        """For a network of ``n_layers`` graph layers, the last ``n_prunable`` of which may run on blocks."""
        blocks: list[Graph] = []
        while len(blocks) < n_prunable and len(nodes) < _WORTH_A_BLOCK * graph.n_nodes:
            block, sources = graph.block(nodes)
            blocks, nodes = [block, *blocks], sources.numpy()
        selection = None
        if len(blocks) < n_layers:
            selection = Graph.from_edges(nodes, np.arange(len(nodes)), graph.n_nodes, n_targets=len(nodes))
        return ReceptiveField(graph, blocks, nodes, selection)

    @staticmethod
    def sampled(blocks: Sequence[Graph], edges: Sequence[Tensor] | None = None) -> ReceptiveField:
        """A sampler's blocks, one for each layer."""
        return ReceptiveField(blocks[0] if blocks else Graph.from_edges([], []), blocks, np.empty(0), None, edges)

    @staticmethod
    def whole(graph: Graph | ReceptiveField) -> ReceptiveField:
        """The field of every node, unless this is a field already."""
        return graph if isinstance(graph, ReceptiveField) else ReceptiveField(graph, [], np.empty(0), None)

    def inputs(self, x: ops.Features) -> ops.Features:
        """The rows of the node features that the network needs."""
        return x[self.nodes] if self.selection is None else x

    def graph_at(self, layers_left: int) -> Graph:
        return self.blocks[-layers_left] if layers_left <= len(self.blocks) else self.graph

    def narrowed(self, x: Tensor, layers_left: int) -> Tensor:
        """A layer's output, cut down if that layer was the last on the whole graph."""
        return ops.spmm(self.selection, x) if self.selection is not None and layers_left == len(self.blocks) else x
