"""Structure-aware convolution."""

import torch
from torch import Tensor
from torch.nn import Parameter

from vicinal import ops
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, check_positive, each_signal, glorot, zeros


class StructureAwareConv(Convolution):
    """Structure-aware convolution (Chang, Gu, Wang, Meng, Xiang & Pan, NeurIPS 2018).

        r_ij = tanh(x_j^T M x_i),   y_i = sum over j, and k < terms, of (A + I)_ij T_k(r_ij) x_j V_k + b

    The polynomials act on one number for each edge, so the reach is one hop for any number of terms. Two additions
    to the paper: ``rank`` factors M, for wide inputs, and ``normalize`` puts GCN's matrix in place of A + I.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        terms: int = 5,
        *,
        rank: int | None = None,
        normalize: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__(in_features, out_features)
        check_positive(terms=terms, rank=rank or 1)
        self.normalize = normalize
        self.weight = glorot(terms, in_features, out_features, summed=True)
        self.left = Parameter(0.1 * glorot(in_features, rank or in_features).detach())  # small, or tanh saturates
        self.right = glorot(in_features, rank) if rank else None  # M = left right^T
        self.bias = zeros(out_features) if bias else None

    @each_signal
    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        graph = graph.with_self_loops().normalized() if self.normalize else graph.with_self_loops()
        own = ops.target_rows(graph, x)
        own = ops.dense(own, self.left) if self.right is None else ops.linear(own, self.right)
        relation = ops.sddmm(graph, ops.linear(x, self.left), own).tanh()
        weight = graph.matrix.values_like(relation)
        terms = [torch.ones_like(relation), relation] if weight is None else [weight, weight * relation]
        while len(terms) < len(self.weight):
            terms.append(torch.addcmul(-terms[-2], relation, terms[-1], value=2))
        return ops.mix(graph, x, torch.stack(terms[: len(self.weight)], 1), self.weight, self.bias)
