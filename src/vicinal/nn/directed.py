"""Convolution that tells an edge's two directions apart."""

from torch import Tensor

from vicinal import ops
from vicinal.errors import check_choice
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, glorot, zeros


class DirectedConv(Convolution):
    """Separate weights along and against the edges (as in Rossi et al., LoG 2023, arXiv:2305.10498).

        Y = X W_self + P_in X W_along + P_out X W_against + b

    P_in and P_out are A and its transpose with rows that sum to 1. ``direction`` is ``"both"``, ``"along"`` or
    ``"against"``.
    """

    def __init__(self, in_features: int, out_features: int, direction: str = "both", *, bias: bool = True) -> None:
        super().__init__(in_features, out_features)
        check_choice("direction", direction, ("both", "along", "against"))
        self.one_hop = direction == "along"  # a block holds only incoming edges
        self.self_weight = glorot(in_features, out_features)
        self.along = None if direction == "against" else glorot(in_features, out_features)
        self.against = None if direction == "along" else glorot(in_features, out_features)
        self.bias = zeros(out_features) if bias else None

    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        y = ops.linear(ops.target_rows(graph, x), self.self_weight, self.bias)
        if self.along is not None:
            y = ops.propagate(graph.normalized("random_walk"), x, self.along, y)
        if self.against is not None:
            graph.check_square("DirectedConv against the edges")
            y = ops.propagate(graph.reversed().normalized("random_walk"), x, self.against, y)
        return y
