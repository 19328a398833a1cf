"""A network for nodes, and a decoder for pairs of them."""

from typing import Any

from torch import Tensor
from torch.nn import Module

from vicinal import nn
from vicinal.models.network import NodeNetwork

DECODERS = ("dot", "mlp", "neighbours")  # the last is the MLP, given what the graph says of the pair


class PairNetwork(Module):
    """The result is the sum of the decoders'. With neither, a "pair" is one node, and the encoder gives its result."""

    def __init__(self, encoder: NodeNetwork, dot: nn.DotDecoder | None, mlp: nn.MLPDecoder | None) -> None:
        super().__init__()
        self.encoder, self.dot, self.mlp = encoder, dot, mlp

    def forward(self, z: Tensor, source: Any, target: Any, features: Tensor | None = None) -> Tensor:
        first, *rest = [each(z, source, target, features) for each in (self.dot, self.mlp) if each is not None] or [
            z[source]
        ]
        return sum(rest, first)
