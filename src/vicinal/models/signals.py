"""The network that gives one answer for a whole signal on a fixed graph."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, ModuleList

from vicinal import nn, ops
from vicinal.graph import Graph
from vicinal.graph.coarsening import Coarsening, coarsen

_DENSE = 512
_LEAST_TO_POOL = 24  # nodes; among fewer, which node it was matters more than the saving


def hierarchy(graph: Graph, n_layers: int, seed: int) -> list[np.ndarray]:
    """For the pooling after each layer, every node's cluster: of up to four nodes where there are enough."""
    levels: list[np.ndarray] = []
    for _ in range(n_layers):
        coarse = coarsen(graph, min(graph.n_nodes // _LEAST_TO_POOL, 2), seed=seed)
        graph, levels = coarse.graph, [*levels, coarse.clusters.numpy()]
    return levels


class SignalNetwork(Module):
    """ChebNet's architecture with any convolution: layers that double in width, each with max pooling; two dense ones.

    ``levels`` is what :func:`hierarchy` gives. MoNet takes its pseudo-coordinates from ``positions``, if there are any.
    """

    def __init__(
        self,
        convolution: Callable[..., nn.Convolution] | None,
        graph: Graph,
        levels: Sequence[np.ndarray],
        out_features: int,
        *,
        hidden: int,
        dropout: float,
        norm: bool,
        positions: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.layers, self.norms, self.dropout, width = ModuleList(), ModuleList(), dropout, 1
        self.stages: list[tuple[tuple[Graph | Tensor, ...], Graph]] = []
        for depth, clusters in enumerate(levels if convolution else []):
            assert convolution is not None
            layer, coarse = convolution(width, hidden << depth), Coarsening.of(graph, clusters)
            geometry = () if positions is None else (_in_edge_lengths(graph, positions),)
            self.stages.append(
                ((graph if layer.uses_weights else graph.with_weights(None), *geometry), coarse.assignment)
            )
            self.layers.append(layer)
            self.norms.extend([nn.BatchNorm(layer.out_features)] * norm)
            graph, width = coarse.graph, layer.out_features
            positions = None if positions is None else ops.spmm(coarse.assignment, positions, "mean")
        self.dense, self.head = nn.Linear(graph.n_nodes * width, _DENSE), nn.Linear(_DENSE, out_features)

    def forward(self, signals: Tensor) -> Tensor:
        """From (samples, nodes)."""
        h = signals.T.contiguous().T[..., None]
        for depth, (layer, (on, assignment)) in enumerate(zip(self.layers, self.stages, strict=True)):
            h = ops.spmm(assignment, layer(h, *on), "max")  # before the ReLU, which then has fewer rows
            h = (
                ops.over_rows(lambda rows, _, at=depth: self.norms[at](rows, relu=True), h)
                if self.norms
                else ops.activate(h)
            )
        h = ops.dropout(h.flatten(1), self.dropout / 2, self.training)
        return self.head(ops.activate(self.dense(h), dropout=self.dropout, training=self.training))


def _in_edge_lengths(graph: Graph, positions: Tensor) -> Tensor:
    source, target = graph.edges()
    length = (positions[source] - positions[target]).norm(dim=1).nanmedian().nan_to_num()
    return positions / torch.where(length > 0, length, 1)
