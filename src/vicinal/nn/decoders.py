"""From the vectors of two nodes to a result for the pair. Call ``decoder(z, source, target)``."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from vicinal import ops
from vicinal.nn.linear import Linear
from vicinal.ops.pairs import product_and_sum


class DotDecoder(Module):
    """z_i . z_j (Kipf & Welling, 2016, arXiv:1611.07308). If ``directed``, i's first half times j's second.

    ``scale`` multiplies it. ``bias`` starts a learned addend, as most pairs' products cannot all be far below 0.
    """

    def __init__(self, *, directed: bool = False, scale: float = 1.0, bias: float | None = None) -> None:
        super().__init__()
        self.directed, self.scale = directed, scale
        self.bias = None if bias is None else Parameter(torch.tensor(float(bias)))

    def sides(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes' vectors as sources and as targets."""
        half, z = z.shape[1] // 2, z if self.scale == 1 else z * self.scale**0.5
        return (z[:, :half], z[:, half : 2 * half]) if self.directed else (z, z)

    def forward(self, z: Tensor, source: Any, target: Any, features: Tensor | None = None) -> Tensor:
        products = ops.pair_dot(*self.sides(z), source, target)[:, None]
        return products if self.bias is None else products + self.bias


class MLPDecoder(Module):
    """An MLP of z_i * z_j, of z_i and z_j, and of the pair's own ``features``.

    Unless ``directed`` it takes the two vectors alike, so the order of a pair matters only through its features.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int = 1,
        *,
        pair_features: int = 0,
        hidden: int = 64,
        dropout: float = 0.0,
        directed: bool = False,
    ) -> None:
        super().__init__()
        self.dropout, self.product = dropout, Linear(in_features, hidden)
        self.of_source = Linear(in_features, hidden, bias=False)
        self.of_target = Linear(in_features, hidden, bias=False) if directed else None
        self.of_pair = Linear(pair_features, hidden, bias=False) if pair_features else None
        self.middle, self.output = Linear(hidden, hidden), Linear(hidden, out_features)

    def forward(self, z: Tensor, source: Any, target: Any, features: Tensor | None = None) -> Tensor:
        first, second = (ops.take_rows(z, torch.as_tensor(end)) for end in (source, target))
        product, total = product_and_sum(first, second)
        h = self.product(product)
        if self.of_target is None:
            h = ops.linear(total, self.of_source.weight, h)
        else:
            h = ops.linear(second, self.of_target.weight, ops.linear(first, self.of_source.weight, h))
        if self.of_pair is not None and features is not None:
            h = ops.linear(features, self.of_pair.weight, h)
        h = ops.activate(h, dropout=self.dropout, training=self.training)
        return self.output(ops.activate(self.middle(h)))
