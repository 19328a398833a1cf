"""DCRNN's diffusion convolution."""

from torch import Tensor

from vicinal import ops
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, check_positive, glorot, zeros


class DiffusionConv(Convolution):
    """Random walks along and against the edges (Li, Yu, Shahabi & Liu, ICLR 2018, arXiv:1707.01926).

        Y = X W_0 + sum over k = 1..hops of (P_in^k X W_k + P_out^k X W'_k) + b

    P_in and P_out are A and its transpose with rows that sum to 1. These are the paper's powers; its released code
    uses a Chebyshev-like recurrence. On an undirected graph the two walks are one, and it is taken once.
    """

    one_hop = False

    def __init__(self, in_features: int, out_features: int, hops: int = 2, *, bias: bool = True) -> None:
        super().__init__(in_features, out_features)
        check_positive(hops=hops)
        self.weight = glorot(1 + 2 * hops, in_features, out_features, summed=True)
        self.bias = zeros(out_features) if bias else None

    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        graph.check_square("DiffusionConv")
        y = ops.linear(ops.target_rows(graph, x), self.weight[0], self.bias)
        along, against = self.weight[1:].chunk(2)
        for way, weights in (
            [(graph, along), (graph.reversed(), against)] if graph.directed else [(graph, along + against)]
        ):
            walk = way.normalized("random_walk")
            if isinstance(x, Tensor) and self.in_features <= self.out_features:
                spread = ops.dense(x, y)
                for weight in weights:
                    spread = ops.spmm(walk, spread)
                    y = ops.linear(spread, weight, y)
            else:  # Horner's rule keeps the walks on the narrower side
                far = ops.linear(x, weights[-1])
                for hop in reversed(range(len(weights) - 1)):
                    far = ops.spmm(walk, far, add=ops.linear(x, weights[hop]))
                y = ops.spmm(walk, far, add=y)
        return y
