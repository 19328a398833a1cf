"""The learnable graph convolutional layer."""

import torch
from torch import Tensor

from vicinal import ops
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, check_positive, glorot, zeros


class LGCLConv(Convolution):
    """LGCL (Gao, Wang & Ji, KDD 2018, arXiv:1808.03965).

    Each node gets a sequence of k + 1 rows: its own features, then in each channel its neighbours' k largest values,
    then zeros if it has fewer. Two unpadded 1-D convolutions reduce that to one row. Nothing lies between them, so
    they are multiplied into a single matrix first. The paper's batch normalisation is left to the caller.
    """

    uses_weights = False

    def __init__(self, in_features: int, out_features: int, k: int = 8, *, bias: bool = True) -> None:
        super().__init__(in_features, out_features)
        check_positive(k=k)
        self.k, middle = k, (in_features + out_features) // 2
        self.first = glorot((k + 1) // 2 + 1, in_features, middle, summed=True)
        self.second = glorot(k // 2 + 1, middle, out_features, summed=True)
        self.bias = zeros(out_features) if bias else None

    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        products = torch.einsum("acm,bmf->abcf", self.first, self.second)
        first, second = (torch.arange(len(each), device=products.device) for each in (self.first, self.second))
        places = (first[:, None] + second).flatten()
        weight = products.new_zeros(self.k + 1, *products.shape[2:]).index_add(0, places, products.flatten(0, 1))
        x = ops.dense(x, self.first)
        own = ops.linear(ops.target_rows(graph, x), weight[0], self.bias)
        return ops.linear(ops.top_k(self.without_weights(graph), x, self.k).flatten(-2), weight[1:].flatten(0, 1), own)
