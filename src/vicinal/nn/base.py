"""What the layers have in common."""

import warnings

import torch
from torch.nn import Module, Parameter

from vicinal.graph import Graph
from vicinal.ops.random import generator


class Convolution(Module):
    """A layer that maps (nodes, in_features) to (targets, out_features) along a graph's edges."""

    uses_weights = True
    one_hop = True  # whether it gives exact results on a block

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}"

    def without_weights(self, graph: Graph) -> Graph:
        """For a layer whose definition has no place for edge weights: it must not drop them in silence."""
        if graph.weighted:
            warnings.warn(
                f"{type(self).__name__}({self.extra_repr()}) ignores edge weights; "
                "pass graph.with_weights(None) to confirm that",
                stacklevel=2,
            )
        return graph.with_weights(None)


def glorot(*shape: int) -> Parameter:
    """Uniform weights whose last two dimensions are the inputs and the outputs."""
    bound = (6 / max(sum(shape[-2:]), 1)) ** 0.5
    return Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator()))


def zeros(*shape: int) -> Parameter:
    return Parameter(torch.zeros(shape))
