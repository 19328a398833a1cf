"""What a network that predicts for nodes offers, and the usual one: a stack of convolutions."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import LayerNorm, Module, ModuleList, ParameterList

from vicinal import nn, ops
from vicinal.errors import check_choice
from vicinal.graph import Graph
from vicinal.models.field import ReceptiveField
from vicinal.nn.base import glorot

NORMS: dict[str | None, Callable[[int], Module] | None] = {None: None, "layer": LayerNorm, "batch": nn.BatchNorm}


def activated(
    x: Tensor, norm: Module | None, activation: str | None, dropout: float = 0.0, counts: Tensor | None = None
) -> Tensor:
    if isinstance(norm, nn.BatchNorm) and activation == "relu":
        return ops.dropout(norm(x, relu=True, counts=counts), dropout)
    return ops.activate(x if norm is None else norm(x), activation, dropout=dropout)


class Stage(NamedTuple):
    compute: Callable[..., Tensor]  # of the sources' features; and if it takes a block, of that and any edge features
    width: int
    takes_block: bool


def width_of(layer: Any) -> int:
    return layer.out_features


class NodeNetwork(Module):
    """Called as ``network(x, graph, edges=None)``, with a receptive field in place of the graph for only some nodes."""

    uses_weights = True
    n_hops: int | None = None  # None unless each layer can run on a block
    layers: ModuleList
    head: Any  # the output layer, or None if that is the last of the layers

    def receptive_field(self, graph: Graph, nodes: np.ndarray) -> ReceptiveField:
        return ReceptiveField.of(graph, nodes, 1, 0)

    def forward(self, x: ops.Features, graph: Graph | ReceptiveField, edges: Tensor | None = None) -> Tensor:
        field = ReceptiveField.whole(graph)
        return field.narrowed(self.on_whole_graph(x, field.graph, edges), 0)

    def on_whole_graph(self, x: ops.Features, graph: Graph, edges: Tensor | None) -> Tensor:
        raise NotImplementedError

    def embedding(self, x: ops.Features, graph: Graph, edges: Tensor | None = None) -> Tensor:
        """What the output layer sees of each node; or the outputs, if no layer lies before that one."""
        seen, last = [], self.get_submodule("head" if self.head is not None else f"layers.{len(self.layers) - 1}")
        with last.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            outputs = self(x, graph, edges)
        return seen[0] if isinstance(seen[0], Tensor) and seen[0] is not x else outputs


class Network(NodeNetwork):
    """``layers`` steps of ``dropout(activation(norm(conv(H) + H W_skip)))``; the skip and the norm are optional.

    ``convolution(in_features, out_features)`` makes a layer, as ``nn.GCNConv`` does; ``None`` gives a network that
    ignores the graph. ``embed`` puts a dense layer first. With ``head`` a dense layer gives the output. Without, the
    last convolution does and nothing follows it; ``last_convolution`` makes that one, if it is to differ.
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
        last_convolution: Callable[[int, int], nn.Convolution] | None = None,
    ) -> None:
        super().__init__()
        check_choice("norm", norm, NORMS)
        self.dropout, self.input_dropout, self.activation = dropout, input_dropout, activation
        self.embed = nn.Linear(in_features, hidden) if embed else None
        self.layers, self.skips, self.norms = ModuleList(), ParameterList(), ModuleList()
        width, make_norm = hidden if embed else in_features, NORMS[norm]
        for depth in range(layers):
            is_output = depth == layers - 1 and not head
            make = (last_convolution if is_output else None) or convolution or nn.Linear
            layer = make(width, out_features if is_output else hidden)
            self.layers.append(layer)
            if skip:
                self.skips.append(glorot(width, layer.out_features))
            if make_norm and not is_output:
                self.norms.append(make_norm(layer.out_features))
            width = layer.out_features
        self.head = nn.Linear(width, out_features) if head else None
        self.convolutions = [layer for layer in self.layers if isinstance(layer, nn.Convolution)]
        self.uses_weights = any(layer.uses_weights for layer in self.convolutions)
        self.n_hops = len(self.convolutions) if all(layer.one_hop for layer in self.convolutions) else None
        # Batch statistics take in every node, and edge features come in the whole graph's order.
        self.runs_on_blocks = norm != "batch" and all(c.one_hop and not c.edge_features for c in self.convolutions)

    def receptive_field(self, graph: Graph, nodes: np.ndarray) -> ReceptiveField:
        return ReceptiveField.of(graph, nodes, len(self.convolutions), len(self.convolutions) * self.runs_on_blocks)

    def forward(self, x: ops.Features, graph: Graph | ReceptiveField, edges: Tensor | None = None) -> Tensor:
        field, h = ReceptiveField.whole(graph), ops.dropout(x, self.input_dropout, self.training)
        if self.embed is not None:
            h = self._activate(self.embed(h))
        for depth in range(len(self.layers)):
            layers_left = len(self.layers) - depth
            y = self._layer(depth, h, field.graph_at(layers_left), edges if field.edges is None else field.edges[depth])
            h = y = field.narrowed(y, layers_left - 1)
        return y if self.head is None else self.head(y)

    def _layer(self, depth: int, h: ops.Features, graph: Graph | None = None, edges: Tensor | None = None) -> Tensor:
        layer, graph = self.layers[depth], graph if self.convolutions else None
        y = layer(h, *(each for each in (graph, edges) if each is not None))
        if self.skips:
            y = ops.linear(h if graph is None else ops.target_rows(graph, h), self.skips[depth], y)
        if depth < len(self.layers) - 1 or self.head is not None:
            y = self._activate(y, self.norms[depth] if self.norms else None)
        return y

    def stages(self, *, embedding: bool = False) -> list[Stage]:
        """The outputs, or the embedding, in steps that can each be taken for some nodes at a time."""
        embed, head, has_edges = self.embed, self.head, bool(self.convolutions)
        stages = [] if embed is None else [Stage(lambda x: self._activate(embed(x)), embed.out_features, False)]
        stages += [Stage(partial(self._layer, at), width_of(layer), has_edges) for at, layer in enumerate(self.layers)]
        if head is not None:
            stages.append(Stage(head, width_of(head), False))
        return stages[:-1] if embedding and len(stages) > 1 else stages

    def _activate(self, x: Tensor, norm: Module | None = None) -> Tensor:
        return activated(x, norm, self.activation, self.dropout if self.training else 0.0)
