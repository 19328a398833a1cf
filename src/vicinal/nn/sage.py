"""GraphSAGE."""

import torch
from torch import Tensor

from vicinal import ops
from vicinal.errors import check_choice
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, glorot, zeros
from vicinal.nn.linear import Linear
from vicinal.nn.lstm import NeighbourLSTM


class SAGEConv(Convolution):
    """GraphSAGE (Hamilton, Ying & Leskovec, NeurIPS 2017, arXiv:1706.02216).

        y_i = x_i W_self + a_i W + b

    ``aggregate`` says what a_i is. It is 0 for a node with no neighbours.

    - ``"mean"``: the neighbours' mean, weighted by the edges.
    - ``"pool"``: the elementwise maximum of ReLU(x_j W_pool + b_pool).
    - ``"lstm"``: an LSTM's last state over the neighbours.
    - ``"gcn"``: the weighted mean over the neighbours and the node itself; there is no W_self.

    ``normalize`` scales each output row to length 1. On a two-sided graph, pass ``x`` as (sources, targets).
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        aggregate: str = "mean",
        *,
        normalize: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__(in_features, out_features)
        check_choice("aggregate", aggregate, ("mean", "pool", "lstm", "gcn"))
        self.aggregate, self.normalize = aggregate, normalize
        self.uses_weights = aggregate in ("mean", "gcn")
        self.weight = glorot(in_features, out_features)
        self.self_weight = None if aggregate == "gcn" else glorot(in_features, out_features)
        self.bias = zeros(out_features) if bias else None
        if aggregate == "pool":
            self.pool = Linear(in_features, in_features)
        if aggregate == "lstm":
            self.lstm = NeighbourLSTM(in_features, in_features)

    def forward(self, x: ops.Features | tuple[ops.Features, ops.Features], graph: Graph) -> Tensor:
        sources = x[0] if isinstance(x, tuple) else x
        own: Tensor | None = self.bias
        if self.self_weight is None:
            graph = graph.with_self_loops()
        else:
            own = ops.linear(x[1] if isinstance(x, tuple) else ops.target_rows(graph, x), self.self_weight, self.bias)
        if self.aggregate == "pool":
            pooled = ops.spmm(self.without_weights(graph), ops.activate(self.pool(sources)), "max")
            y = ops.linear(pooled, self.weight, own)
        elif self.aggregate == "lstm":
            y = ops.linear(self.lstm(sources, self.without_weights(graph)), self.weight, own)
        else:
            y = ops.propagate(graph.normalized("random_walk"), sources, self.weight, own)
        return torch.nn.functional.normalize(y, dim=-1) if self.normalize else y

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, aggregate={self.aggregate!r}"
