"""Predict, then propagate."""

from torch import Tensor

from vicinal import ops
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, check_positive
from vicinal.nn.linear import Linear


class APPNPConv(Convolution):
    """APPNP (Gasteiger, Bojchevski & Günnemann, ICLR 2019, arXiv:1810.05997), with the last layer of its MLP.

        Z_0 = X W + b,   Z_(k+1) = (1 - alpha) S Z_k + alpha Z_0,   Y = Z_steps

    S is GCN's matrix. ``dropout`` applies to its entries, anew at each step.
    """

    one_hop = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        steps: int = 10,
        *,
        alpha: float = 0.1,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        super().__init__(in_features, out_features)
        check_positive(steps=steps)
        self.steps, self.alpha, self.dropout = steps, alpha, dropout
        self.linear = Linear(in_features, out_features, bias=bias)

    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        return self.propagate(self.linear(x), graph)

    def propagate(self, z: Tensor, graph: Graph) -> Tensor:
        """The steps alone, for predictions made elsewhere."""
        graph.check_square("APPNPConv")
        graph, restart = graph.with_self_loops().normalized(), self.alpha * z
        for _ in range(self.steps):
            thinned = ops.drop_edges(graph, self.dropout, self.training, z.device)
            z = ops.spmm(thinned, z, scale=1 - self.alpha, add=restart)
        return z
