"""A stack of convolutions."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from torch import Tensor
from torch.nn import BatchNorm1d, LayerNorm, Module, ModuleList, ParameterList

from vicinal import nn, ops
from vicinal.errors import check_choice
from vicinal.graph import Graph
from vicinal.models.field import ReceptiveField
from vicinal.nn.base import glorot

NORMS: dict[str | None, Callable[[int], Module] | None] = {None: None, "layer": LayerNorm, "batch": BatchNorm1d}


class Network(Module):
    """``layers`` steps of ``dropout(activation(norm(conv(H) + H W_skip)))``; the skip and the norm are optional.

    ``convolution(in_features, out_features)`` makes a layer, as ``nn.GCNConv`` does; ``None`` gives a network that
    ignores the graph. ``embed`` puts a dense layer first. With ``head`` a dense layer gives the output; without, the
    last convolution does, and nothing follows it.
    """

    def __init__(
        self,
        convolution: Callable[[int, int], nn.Convolution] | None,
        in_features: int,
        out_features: int,
        *,
        hidden: int = 64,
        layers: int = 2,
        dropout: float = 0.5,
        input_dropout: float = 0.0,
        activation: str | None = "relu",
        skip: bool = False,
        norm: str | None = None,
        embed: bool = False,
        head: bool = False,
    ) -> None:
        super().__init__()
        check_choice("norm", norm, NORMS)
        self.dropout, self.input_dropout, self.activation, self.norm = dropout, input_dropout, activation, norm
        widths = list(pairwise([hidden if embed else in_features, *[hidden] * (layers - 1 + head), out_features]))
        make_norm = NORMS[norm]
        self.embed = nn.Linear(in_features, hidden) if embed else None
        self.layers = ModuleList((convolution or nn.Linear)(*pair) for pair in widths[:layers])
        self.skips = ParameterList(glorot(*pair) for pair in widths[:layers] if skip)
        self.norms = ModuleList(make_norm(hidden) for _ in widths[1:] if make_norm)
        self.head = nn.Linear(*widths[-1]) if head else None
        self.convolutions = [layer for layer in self.layers if isinstance(layer, nn.Convolution)]

    @property
    def uses_weights(self) -> bool:
        return any(layer.uses_weights for layer in self.convolutions)

    def receptive_field(self, graph: Graph, nodes: np.ndarray) -> ReceptiveField:
        """What to pass in place of the graph to compute only some nodes."""
        n_layers = len(self.convolutions)
        if self.norm == "batch" and n_layers:  # its statistics take in every node
            return ReceptiveField.of(graph, nodes, n_layers, 0)
        return ReceptiveField.of(graph, nodes, n_layers, n_layers * all(layer.one_hop for layer in self.convolutions))

    def forward(self, x: ops.Features, graph: Graph | ReceptiveField) -> Tensor:
        field = graph if isinstance(graph, ReceptiveField) else ReceptiveField(graph, [], np.empty(0), None)
        h = ops.dropout(x, self.input_dropout, self.training)
        if self.embed is not None:
            h = self._activate(self.embed(h))
        for depth, layer in enumerate(self.layers):
            layers_left = len(self.layers) - depth
            edges = field.graph_at(layers_left)
            y = layer(h, edges) if self.convolutions else layer(h)
            if self.skips:
                y = ops.linear(ops.target_rows(edges, h), self.skips[depth], y)
            if layers_left > 1 or self.head is not None:
                y = self._activate(self.norms[depth](y) if self.norms else y)
            h = y = field.narrowed(y, layers_left - 1)
        return y if self.head is None else self.head(y)

    def _activate(self, x: Tensor) -> Tensor:
        return ops.activate(x, self.activation, dropout=self.dropout, training=self.training)
