"""Networks whose layers are not simply stacked."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import LayerNorm, ModuleList

from vicinal import nn, ops
from vicinal.graph import Graph
from vicinal.models.network import NodeNetwork


class GCNII(NodeNetwork):
    """A dense layer, GCNII layers that each look back at its output, and a dense head."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        hidden: int,
        layers: int,
        dropout: float,
        alpha: float = 0.1,
        strength: float = 0.5,
    ) -> None:
        super().__init__()
        self.dropout, self.embed, self.head = dropout, nn.Linear(in_features, hidden), nn.Linear(hidden, out_features)
        self.layers = ModuleList(
            nn.GCNIIConv(hidden, depth=1 + at, alpha=alpha, strength=strength) for at in range(layers)
        )

    def on_whole_graph(self, x: ops.Features, graph: Graph, edges: Tensor | None) -> Tensor:
        h = initial = ops.activate(self.embed(ops.dropout(x, self.dropout, self.training)))
        for layer in self.layers:
            h = layer(ops.activate(h, dropout=self.dropout, training=self.training), graph, initial)
        return self.head(ops.activate(h, dropout=self.dropout, training=self.training))


class LGCN(NodeNetwork):
    """A GCN layer embeds, each LGCL adds ``growth`` channels to its input, and a GCN layer classifies."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        hidden: int,
        layers: int,
        dropout: float,
        k: int = 8,
        growth: int = 8,
    ) -> None:
        super().__init__()
        self.dropout, self.embed = dropout, nn.GCNConv(in_features, hidden)
        self.layers = ModuleList(nn.LGCLConv(hidden + at * growth, growth, k) for at in range(layers))
        self.norms = ModuleList(nn.BatchNorm(growth) for _ in range(layers))
        for gain in (parameter for name, parameter in self.norms.named_parameters() if name.endswith("weight")):
            gain.data.fill_(0.05)  # at 1, the new channels would drown the embedding beside them
        self.head = nn.GCNConv(hidden + layers * growth, out_features)

    def on_whole_graph(self, x: ops.Features, graph: Graph, edges: Tensor | None) -> Tensor:
        def dropped(h: Any) -> Any:
            return ops.dropout(h, self.dropout, self.training)

        h = self.embed(dropped(x), graph)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            h = torch.cat([h, norm(layer(dropped(h), graph.with_weights(None)))], 1)
        return self.head(dropped(h), graph)


class EdgeStateNetwork(NodeNetwork):
    """Graph network blocks with residual node states. Without ``global_state`` it is the edge-embedding network."""

    uses_weights = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        hidden: int,
        layers: int,
        dropout: float,
        edge_features: int = 0,
        global_state: bool = True,
        aggregate: str = "mean",
    ) -> None:
        super().__init__()
        self.dropout, self.embed, self.head = dropout, nn.Linear(in_features, hidden), nn.Linear(hidden, out_features)
        self.layers = ModuleList(
            nn.GraphNetwork(
                hidden,
                hidden,
                edge_features=hidden if at else edge_features,
                graph_features=(hidden if at else 0) if global_state else None,
                aggregate=aggregate,
            )
            for at in range(layers)
        )
        self.norms = ModuleList(LayerNorm(hidden) for _ in range(layers))

    def on_whole_graph(self, x: ops.Features, graph: Graph, edges: Tensor | None) -> Tensor:
        h, graphs = ops.activate(self.embed(x), dropout=self.dropout, training=self.training), None
        for layer, norm in zip(self.layers, self.norms, strict=True):
            update, edges, graphs = layer(h, graph, edges, graphs)
            h = ops.dropout(norm(h + update), self.dropout, self.training)
        return self.head(h)
