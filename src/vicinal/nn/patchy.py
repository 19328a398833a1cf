"""PATCHY-SAN's convolution over receptive fields."""

from typing import TYPE_CHECKING

from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.graph import Graph
from vicinal.nn.base import check_positive, glorot, zeros
from vicinal.ops.edges import check_edges

if TYPE_CHECKING:
    from vicinal.graph.fields import Fields


class FieldConv(Module):
    """One linear map of each field's node channels, and another of its edge channels (Niepert et al., ICML 2016).

    These are the paper's 1-D convolutions, of size and stride ``size`` and ``size``². Call
    ``layer(x, graph, fields, edges)`` with what ``receptive_fields`` returned; it gives (graphs, width, out_features).
    """

    def __init__(self, in_features: int, out_features: int, size: int = 10, *, edge_features: int = 0) -> None:
        super().__init__()
        check_positive(size=size)
        self.edge_features, self.bias = edge_features, zeros(out_features)
        self.weight, self.edge_weight = glorot(size * in_features, out_features), None
        if edge_features:
            self.edge_weight = glorot(size * size * edge_features, out_features)

    def forward(self, x: ops.Features, graph: Graph, fields: "Fields", edges: Tensor | None = None) -> Tensor:
        channels = fields.node_channels(ops.dense(x, self.weight), graph)
        y = ops.linear(channels.flatten(0, 1).flatten(1), self.weight, self.bias)
        if self.edge_weight is not None:
            links = fields.edge_channels(check_edges(edges, graph, self.edge_features), graph)
            y = ops.linear(links.flatten(0, 1).flatten(1), self.edge_weight, y)
        return y.unflatten(0, channels.shape[:2])
