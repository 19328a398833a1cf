"""Seeded samplers of neighbours, layers, sub-graphs and walks. They need no compiled add-on."""

from vicinal.sampling.base import Batch, Sampler
from vicinal.sampling.layers import LayerSampler
from vicinal.sampling.neighbours import NeighborSampler
from vicinal.sampling.subgraphs import SubgraphSampler
from vicinal.sampling.walks import WalkSampler

__all__ = ["Batch", "LayerSampler", "NeighborSampler", "Sampler", "SubgraphSampler", "WalkSampler"]
