"""A gated recurrent unit on a graph."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.nn.linear import Linear


class GraphGRU(Module):
    """A GRU whose matrix products are any convolution: T-GCN with ``GCNConv``, DCRNN's cell with ``DiffusionConv``.

        r, u = sigmoid(conv[x | h]),   c = tanh(conv[x | r * h]),   h' = u * h + (1 - u) * c

    ``convolution(in_features, out_features)`` makes a layer; ``None`` gives each node an ordinary GRU.
    """

    def __init__(self, convolution: Callable[[int, int], Module] | None, in_features: int, hidden: int) -> None:
        super().__init__()
        self.hidden, self.uses_graph, make = hidden, convolution is not None, convolution or Linear
        self.gates, self.candidate = make(in_features + hidden, 2 * hidden), make(in_features + hidden, hidden)
        if self.candidate.out_features != hidden:
            raise InputError("a GraphGRU needs a convolution whose output is as wide as asked; try concat=False")

    def forward(self, x: Tensor, graph: Graph, h: Tensor | None = None) -> Tensor:
        """One step: from (batch..., nodes, in_features) and the state, zero at first, to the next state."""
        if h is None:
            h = x.new_zeros(*x.movedim(-2, 0).shape[:-1], self.hidden).movedim(0, -2)
        on = (graph,) * self.uses_graph
        return ops.gru_step(x, h, lambda z: self.gates(z, *on), lambda z: self.candidate(z, *on))
