"""Graph layers: ordinary PyTorch modules, called as ``layer(x, graph)``."""

from vicinal.nn.base import Convolution
from vicinal.nn.gcn import GCNConv
from vicinal.nn.linear import Linear
from vicinal.nn.sage import SAGEConv

__all__ = ["Convolution", "GCNConv", "Linear", "SAGEConv"]
