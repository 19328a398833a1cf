"""Simplified graph convolution."""

from torch import Tensor

from vicinal import ops
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, check_positive, glorot, zeros


class SGConv(Convolution):
    """SGC (Wu et al., ICML 2019, arXiv:1902.07153): Y = S^hops X W + b, with GCN's S."""

    one_hop = False

    def __init__(self, in_features: int, out_features: int, hops: int = 2, *, bias: bool = True) -> None:
        super().__init__(in_features, out_features)
        check_positive(hops=hops)
        self.hops = hops
        self.weight = glorot(in_features, out_features)
        self.bias = zeros(out_features) if bias else None

    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        graph.check_square("SGConv")
        graph = graph.with_self_loops().normalized()
        maps_last = isinstance(x, Tensor) and self.in_features < self.out_features
        h = ops.dense(x, self.weight) if maps_last else ops.linear(x, self.weight)
        for _ in range(self.hops - 1):
            h = ops.spmm(graph, h)
        return (
            ops.linear(ops.spmm(graph, h), self.weight, self.bias) if maps_last else ops.spmm(graph, h, add=self.bias)
        )
