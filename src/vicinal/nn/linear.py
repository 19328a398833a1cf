"""The dense layer."""

from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.nn.base import glorot, zeros


class Linear(Module):
    """``X W + b`` for dense or sparse features. ``weight`` is (in_features, out_features)."""

    def __init__(self, in_features: int, out_features: int, *, bias: bool = True) -> None:
        super().__init__()
        self.weight = glorot(in_features, out_features)
        self.bias = zeros(out_features) if bias else None

    def forward(self, x: ops.Features) -> Tensor:
        return ops.linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return "{}, {}".format(*self.weight.shape)
