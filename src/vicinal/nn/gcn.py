"""The graph convolution of Kipf and Welling."""

from torch import Tensor

from vicinal import ops
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, glorot, zeros


class GCNConv(Convolution):
    """Graph convolution (Kipf & Welling, ICLR 2017, arXiv:1609.02907, eq. 8).

        Y = S X W + b,   S = D^-1/2 (A + I) D^-1/2,   D = diag(row sums of A + I)

    A[i, j] weighs the edge from j to i. The identity goes on top of any self-loop, where PyG keeps the loop alone.
    The bias is an addition to the paper; the activation is left to the caller.
    """

    def __init__(self, in_features: int, out_features: int, *, bias: bool = True) -> None:
        super().__init__(in_features, out_features)
        self.weight = glorot(in_features, out_features)
        self.bias = zeros(out_features) if bias else None

    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        return ops.propagate(graph.with_self_loops().normalized("symmetric"), x, self.weight, self.bias)
