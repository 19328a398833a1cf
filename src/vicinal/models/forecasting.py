"""Networks that forecast every sensor's next steps. Each gives the change from the last reading."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module, ModuleList, Parameter

from vicinal import nn, ops
from vicinal.graph import Graph
from vicinal.graph.memo import memoised
from vicinal.nn.base import glorot, zeros

_HEADS, _SENSOR_WIDTH = 4, 16


class Windows(NamedTuple):
    """What is known at some origins, standardised. A gap holds the reading before it."""

    values: Tensor  # (origins, sensors, window)
    gaps: Tensor  # the same shape with 1 for a gap; or of width 0, if training saw none
    seasonal: Tensor  # (origins, sensors, any): readings a season before, less the last one
    calendar: Tensor  # (origins, any)


class Sizes(NamedTuple):
    window: int
    horizon: int
    gaps: int
    seasonal: int
    calendar: int


class WindowNetwork(Module):
    """Residual dense layers on each sensor's window, its neighbours' windows, a vector of its own and the calendar.

    Each edge has learned weights, so a sensor can tell the neighbour that leads it from the one that follows.
    """

    def __init__(self, sizes: Sizes, graph: Graph, *, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.graph, self.dropout, n_heads = _both_ways(graph), dropout, _HEADS * bool(graph.n_edges)
        self.edge_scores = Parameter(_first_scores(graph, self.graph)[:, :n_heads].clone())
        self.sensors = zeros(graph.n_nodes, _SENSOR_WIDTH)
        n_inputs = (1 + n_heads) * sizes.window + sizes.gaps + sizes.seasonal
        self.embed, self.place = glorot(n_inputs, hidden), glorot(_SENSOR_WIDTH, hidden)
        self.calendar, self.bias = zeros(sizes.calendar, hidden), zeros(hidden)
        self.layers: Any = ModuleList(nn.MLP(hidden, hidden, hidden) for _ in range(layers))
        self.head, self.direct = zeros(hidden, sizes.horizon), zeros(n_inputs, sizes.horizon)

    def forward(self, windows: Windows) -> Tensor:
        """(origins, sensors, horizon)."""
        values = windows.values.transpose(0, 1)
        (n_sensors, n_origins, _), last = values.shape, values[..., -1:]
        shapes = torch.cat([values[..., :-1] - last, last.asinh()], 2)  # a level never seen must not run away
        parts = [shapes]
        if self.edge_scores.numel():
            shares = ops.edge_softmax(self.graph, self.edge_scores)
            around = ops.spmm_heads(self.graph, shapes.flatten(1)[:, None], shares)
            parts += around.view(n_sensors, -1, n_origins, shapes.shape[2]).unbind(1)
        x = torch.cat([*parts, windows.gaps.transpose(0, 1), windows.seasonal.transpose(0, 1)], 2).flatten(0, 1)
        context = (self.sensors @ self.place + self.bias)[:, None] + windows.calendar @ self.calendar
        h = ops.linear(x, self.embed, context.flatten(0, 1))
        for layer in self.layers:
            inner = ops.activate(layer.first(h), dropout=self.dropout, training=self.training)
            h = layer.second(inner) + h
        return ops.linear(h, self.head, ops.linear(x, self.direct)).view(n_sensors, n_origins, -1).transpose(0, 1)


@memoised
def _both_ways(graph: Graph) -> Graph:
    return graph.symmetrized().with_weights(None)


def _first_scores(graph: Graph, both: Graph) -> Tensor:
    """The heads start as sharp and as flat means along and against the edges."""
    weight, (source, target) = torch.cat([graph.weight, torch.zeros(1)]), both.edges()
    along, against = (weight[graph.edge_ids(*ends)] for ends in ((source, target), (target, source)))
    floor = 1e-3 * weight.max()
    return torch.stack([3 * (along + floor).log(), 3 * (against + floor).log(), (along + floor).log(), 0 * along], 1)


class RecurrentNetwork(Module):
    """Graph GRUs read the window, and a dense layer gives every step from the last state, as in T-GCN."""

    def __init__(
        self,
        convolution: Callable[[int, int], Module] | None,
        sizes: Sizes,
        graph: Graph,
        *,
        hidden: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        widths = [1 + bool(sizes.gaps), *[hidden] * layers]
        self.layers = ModuleList(nn.GraphGRU(convolution, width, hidden) for width in widths[:-1])
        uses_weights = getattr(self.layers[0].gates, "uses_weights", False)
        self.graph, self.dropout = graph if uses_weights else graph.with_weights(None), dropout
        self.calendar, self.head = zeros(sizes.calendar, hidden), zeros(hidden, sizes.horizon)
        self.direct, self.bias = zeros(sizes.window + sizes.seasonal, sizes.horizon), zeros(sizes.horizon)

    def forward(self, windows: Windows) -> Tensor:
        values = windows.values
        start = (windows.calendar @ self.calendar).tanh().to(values.dtype)
        states = [start.expand(values.shape[1], -1, -1).transpose(0, 1)] * len(self.layers)
        for step in range(values.shape[2]):
            x = ops.side_by_side([each[..., step : step + 1] for each in (values, windows.gaps)])
            for depth, layer in enumerate(self.layers):
                x = states[depth] = layer(x, self.graph, states[depth])
        own = ops.linear(ops.side_by_side([values, windows.seasonal]), self.direct, self.bias)
        return ops.linear(ops.dropout(x, self.dropout, self.training), self.head, own)
