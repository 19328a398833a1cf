"""The diffusion-convolutional network's layer."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import Parameter

from vicinal import ops
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, check_positive, glorot, zeros


class DCNNConv(Convolution):
    """Diffusion convolution with its dense read-out (Atwood & Towsley, NeurIPS 2016, arXiv:1511.02136).

        Z_h = tanh(w_h * P^h X) for h = 0..hops,   Y = sum over h of Z_h W_h + b,   P = D^-1 A

    w_h scales each channel apart. P is applied hop by hop, so the time is linear in the edges.
    """

    one_hop = False

    def __init__(self, in_features: int, out_features: int, hops: int = 2, *, bias: bool = True) -> None:
        super().__init__(in_features, out_features)
        check_positive(**{"hops + 1": hops + 1})
        self.gain = Parameter(torch.ones(hops + 1, in_features))
        self.weight = glorot(hops + 1, in_features, out_features, summed=True)
        self.bias = zeros(out_features) if bias else None

    def activations(self, x: ops.Features, graph: Graph) -> Iterator[Tensor]:
        """Z_h for each hop."""
        graph.check_square("DCNNConv")
        x = ops.dense(x, self.gain)
        for hop, gain in enumerate(self.gain):
            x = ops.spmm(graph.normalized("random_walk"), x) if hop else x
            yield ops.scaled_tanh(x, gain)

    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        y: Tensor | None = self.bias
        for z, weight in zip(self.activations(x, graph), self.weight, strict=True):
            y = ops.linear(z, weight, y)
        assert y is not None
        return y
