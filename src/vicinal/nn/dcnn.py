"""The diffusion-convolutional network's layer."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import Parameter

from vicinal import ops
from vicinal.graph import Graph, SparseMatrix
from vicinal.graph.memo import memoised
from vicinal.nn.base import Convolution, check_positive, glorot, zeros
from vicinal.ops.sparse import check_rows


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

    def activations(self, x: ops.Features, graph: Graph) -> Iterator[ops.Features]:
        """Z_h for each hop. Constant sparse features are diffused once and stay sparse, as tanh(0) is 0."""
        graph.check_square("DCNNConv")
        check_rows(x, graph.n_nodes, "x")
        if type(x) is SparseMatrix and not graph.requires_grad and x.shape[1] == self.in_features:
            for spread, gain in zip(_diffused(x, graph, len(self.gain) - 1), self.gain, strict=True):
                gains = gain.index_select(0, spread.pattern.to(gain.device).indices)
                yield SparseMatrix(spread.pattern, (spread.values_like(gain) * gains).tanh())
            return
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


@memoised
def _diffused(x: SparseMatrix, graph: Graph, hops: int) -> list[SparseMatrix]:
    walk, powers = graph.normalized("random_walk").matrix.to_scipy(), [x.to_scipy()]
    while len(powers) <= hops:
        powers.append(walk.astype(powers[0].dtype) @ powers[-1])
    return [SparseMatrix.of(power) for power in powers]
