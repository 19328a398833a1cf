"""Dense layers."""

from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.nn.base import glorot, zeros
from vicinal.nn.norm import BatchNorm


class Linear(Module):
    """``X W + b`` for dense or sparse features. ``weight`` is (in_features, out_features)."""

    def __init__(self, in_features: int, out_features: int, *, bias: bool = True) -> None:
        super().__init__()
        self.out_features = out_features
        self.weight = glorot(in_features, out_features)
        self.bias = zeros(out_features) if bias else None

    def forward(self, x: ops.Features) -> Tensor:
        return ops.linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return "{}, {}".format(*self.weight.shape)


class MLP(Module):
    """Two dense layers with a ReLU between them, after a batch normalisation if asked."""

    def __init__(self, in_features: int, hidden: int, out_features: int, *, batch_norm: bool = False) -> None:
        super().__init__()
        self.first, self.second = Linear(in_features, hidden, bias=not batch_norm), Linear(hidden, out_features)
        self.norm = BatchNorm(hidden) if batch_norm else None

    def forward(self, x: ops.Features) -> Tensor:
        return self.finish(ops.linear(x, self.first.weight))

    def finish(self, mapped: Tensor, counts: Tensor | None = None) -> Tensor:
        """Everything after the first layer's matrix product."""
        if self.norm is not None:
            return self.second(self.norm(mapped, relu=True, counts=counts))
        return self.second(ops.activate(mapped, bias=self.first.bias))
