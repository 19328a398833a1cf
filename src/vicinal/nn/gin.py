"""Graph isomorphism networks."""

import torch
from torch import Tensor
from torch.nn import Parameter

from vicinal import ops
from vicinal.graph import Graph
from vicinal.graph.quotient import counts_of
from vicinal.nn.base import Convolution, each_signal, glorot, zeros
from vicinal.nn.linear import MLP
from vicinal.ops.edges import check_edges


class GINConv(Convolution):
    """GIN (Xu, Hu, Leskovec & Jegelka, ICLR 2019, arXiv:1810.00826).

        y_i = MLP((1 + eps) x_i + sum over j of A_ij x_j)

    The MLP has two layers. ``batch_norm`` puts the paper's normalisation between them.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        eps: float = 0.0,
        train_eps: bool = False,
        batch_norm: bool = False,
    ) -> None:
        super().__init__(in_features, out_features)
        self.one_hop = not batch_norm
        self.eps: Tensor | float = Parameter(torch.tensor(float(eps))) if train_eps else eps
        self.mlp = MLP(in_features, out_features, out_features, batch_norm=batch_norm)

    def _own(self, x: Tensor, graph: Graph) -> Tensor:
        own = ops.dense(ops.target_rows(graph, x), x)
        return (1 + self.eps) * own if isinstance(self.eps, Tensor) or self.eps else own

    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        mapped = ops.linear(x, self.mlp.first.weight)  # the first layer commutes with the sum
        return self.mlp.finish(ops.spmm(graph, mapped, add=self._own(mapped, graph)), counts_of(graph))


class GINEConv(GINConv):
    """GINE (Hu et al., ICLR 2020, arXiv:1905.12265): GIN with the messages ReLU(x_j + e_ij W_e + b_e)."""

    uses_weights = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        edge_features: int = 0,
        eps: float = 0.0,
        train_eps: bool = False,
        batch_norm: bool = False,
    ) -> None:
        super().__init__(in_features, out_features, eps=eps, train_eps=train_eps, batch_norm=batch_norm)
        self.edge_features = edge_features
        self.edge_weight, self.edge_bias = glorot(edge_features, in_features), zeros(in_features)

    @each_signal
    def forward(self, x: ops.Features, graph: Graph, edges: Tensor | None = None) -> Tensor:
        edges, graph = check_edges(edges, graph, self.edge_features), self.without_weights(graph)
        x = ops.dense(x, self.edge_bias)
        if self.edge_features:
            shifted = ops.activate(x, None, bias=self.edge_bias)
            summed = ops.sum_rectified(graph, shifted, edges, self.edge_weight) + self._own(x, graph)
        else:
            summed = ops.spmm(graph, ops.activate(x, bias=self.edge_bias), add=self._own(x, graph))
        return self.mlp.finish(ops.linear(summed, self.mlp.first.weight), counts_of(graph))
