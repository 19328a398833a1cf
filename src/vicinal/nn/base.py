"""What the layers have in common."""

import warnings
from functools import wraps
from numbers import Integral
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.graph.memo import Function
from vicinal.ops.random import generator


class Convolution(Module):
    """A layer that maps (nodes, in_features) to (targets, out_features) along a graph's edges."""

    uses_weights = True
    one_hop = True  # whether it gives exact results on a block

    def __init__(self, in_features: int, out_features: int, edge_features: int = 0) -> None:
        super().__init__()
        self.in_features, self.out_features, self.edge_features = in_features, out_features, edge_features

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}"

    def without_weights(self, graph: Graph) -> Graph:
        """For a layer whose definition has no place for edge weights: it must not drop them in silence."""
        if graph.own_weights:
            warnings.warn(
                f"{type(self).__name__}({self.extra_repr()}) ignores edge weights; "
                "pass graph.with_weights(None) to confirm that",
                stacklevel=2,
            )
        return graph.with_weights(None)


def each_signal(forward: Function) -> Function:
    """For a layer whose edge weights depend on the signal: run a batch of signals on one graph one by one."""

    @wraps(forward)
    def call(self: Module, x: Any, *args: Any, **kwargs: Any) -> Tensor:
        if len(x.shape) > 2:
            return torch.stack([call(self, signal, *args, **kwargs) for signal in x])
        return forward(self, x, *args, **kwargs)

    return cast(Function, call)


def check_positive(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"{name} must be a whole number of 1 or more, not {count!r}")


def glorot(*shape: int, summed: bool = False) -> Parameter:
    """Uniform weights whose last two axes are the inputs and the outputs. ``summed``: the first adds inputs too."""
    bound = (6 / max(shape[-2] * (shape[0] if summed else 1) + shape[-1], 1)) ** 0.5
    return Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator()))


def zeros(*shape: int) -> Parameter:
    return Parameter(torch.zeros(shape))
