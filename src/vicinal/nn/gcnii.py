"""GCN with an initial residual and an identity mapping."""

import math

import torch
from torch import Tensor

from vicinal import ops
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, check_positive, glorot


class GCNIIConv(Convolution):
    """GCNII (Chen, Wei, Huang, Ding & Li, ICML 2020, arXiv:2007.02133).

        Y = ((1 - alpha) S X + alpha X_0) ((1 - beta) I + beta W),   beta = ln(1 + strength / depth)

    S is GCN's matrix, and ``depth`` counts the layers from 1. Call ``layer(x, graph, x_0)``; X_0 defaults to X.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int | None = None,
        *,
        depth: int = 1,
        alpha: float = 0.1,
        strength: float = 0.5,
    ) -> None:
        super().__init__(in_features, in_features)
        check_positive(depth=depth)
        if out_features not in (None, in_features):
            raise InputError(f"GCNIIConv keeps its width, so it cannot map {in_features} features to {out_features}")
        self.alpha, self.beta = alpha, math.log1p(strength / depth)
        self.weight = glorot(in_features, in_features)

    def forward(self, x: ops.Features, graph: Graph, initial: Tensor | None = None) -> Tensor:
        x = ops.dense(x, self.weight)
        initial = ops.dense(ops.target_rows(graph, x if initial is None else initial), x)
        identity = torch.eye(self.in_features, dtype=self.weight.dtype, device=self.weight.device)
        weight = torch.lerp(identity, self.weight, self.beta)
        graph = graph.with_self_loops().normalized()
        if not self.alpha:
            return ops.propagate(graph, x, weight)
        # alpha moves into the small matrix, which saves a pass over X_0 in each direction.
        return ops.linear(ops.spmm(graph, x, scale=(1 - self.alpha) / self.alpha, add=initial), self.alpha * weight)
