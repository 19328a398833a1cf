"""Seeded samplers of neighbours, layers, sub-graphs, walks and non-edges. They need no compiled add-on."""

from vicinal.sampling.base import Batch, Sampler
from vicinal.sampling.layers import LayerSampler
from vicinal.sampling.negatives import NegativeSampler
from vicinal.sampling.neighbours import NeighborSampler
from vicinal.sampling.subgraphs import SubgraphSampler
from vicinal.sampling.walks import WalkSampler

__all__ = ["Batch", "LayerSampler", "NegativeSampler", "NeighborSampler", "Sampler", "SubgraphSampler", "WalkSampler"]
