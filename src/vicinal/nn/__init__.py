"""Graph layers: ordinary PyTorch modules, called as ``layer(x, graph)``."""

from vicinal.nn.appnp import APPNPConv
from vicinal.nn.base import Convolution
from vicinal.nn.cheb import ChebConv
from vicinal.nn.dcnn import DCNNConv
from vicinal.nn.decoders import DotDecoder, MLPDecoder
from vicinal.nn.diffusion import DiffusionConv
from vicinal.nn.directed import DirectedConv
from vicinal.nn.fingerprint import FingerprintConv
from vicinal.nn.gat import GATConv, GATv2Conv
from vicinal.nn.gcn import GCNConv
from vicinal.nn.gcnii import GCNIIConv
from vicinal.nn.gin import GINConv, GINEConv
from vicinal.nn.graph_conv import GraphConv
from vicinal.nn.graph_network import EdgeEmbedding, GraphNetwork, GraphState
from vicinal.nn.lgcl import LGCLConv
from vicinal.nn.linear import MLP, Linear
from vicinal.nn.message_passing import MessagePassing
from vicinal.nn.monet import GaussianKernel, MoNetConv
from vicinal.nn.norm import BatchNorm
from vicinal.nn.patchy import FieldConv
from vicinal.nn.pooling import GraclusPool
from vicinal.nn.rank import RankConv
from vicinal.nn.readout import AttentionReadout, Readout
from vicinal.nn.recurrent import GraphGRU
from vicinal.nn.sage import SAGEConv
from vicinal.nn.sgc import SGConv
from vicinal.nn.spectral import SpectralConv
from vicinal.nn.structure_aware import StructureAwareConv

__all__ = [
    "MLP",
    "APPNPConv",
    "AttentionReadout",
    "BatchNorm",
    "ChebConv",
    "Convolution",
    "DCNNConv",
    "DiffusionConv",
    "DirectedConv",
    "DotDecoder",
    "EdgeEmbedding",
    "FieldConv",
    "FingerprintConv",
    "GATConv",
    "GATv2Conv",
    "GCNConv",
    "GCNIIConv",
    "GINConv",
    "GINEConv",
    "GaussianKernel",
    "GraclusPool",
    "GraphConv",
    "GraphGRU",
    "GraphNetwork",
    "GraphState",
    "LGCLConv",
    "Linear",
    "MLPDecoder",
    "MessagePassing",
    "MoNetConv",
    "RankConv",
    "Readout",
    "SAGEConv",
    "SGConv",
    "SpectralConv",
    "StructureAwareConv",
]
