"""LGCN's sub-graph training (Gao, Wang & Ji, KDD 2018, arXiv:1808.03965)."""

import numpy as np
import torch

from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.graph.pattern import ranges
from vicinal.sampling.base import Batch, Sampler, check_counts
from vicinal.sampling.blocks import induced
from vicinal.sampling.numbering import numbering_of


class SubgraphSampler(Sampler[Batch]):
    """Grow breadth-first from the given nodes, up to ``size`` nodes in all and ``ring`` from each ring.

    A batch has one square block, which any network can run on. It knows its nodes' degrees in the whole graph.
    """

    def __init__(self, graph: Graph, size: int = 2000, seed: int = 0, *, ring: int | None = None) -> None:
        super().__init__(graph, seed)
        check_counts(size=[size], ring=[ring or size])
        self.size, self.ring = size, ring or size

    def _draw(self, nodes: np.ndarray, key: int) -> Batch:
        random, pattern = np.random.default_rng(key), self.graph.matrix.pattern
        indptr, ring = pattern.indptr.numpy(), nodes
        with numbering_of(self.graph.n_nodes, nodes) as numbering:
            if len(numbering.nodes) < len(nodes):
                raise InputError(f"nodes holds {np.bincount(nodes).argmax()} more than once")
            while len(ring) and (room := min(self.size - len(numbering.nodes), self.ring)) > 0:
                reached = pattern.indices.numpy()[ranges(indptr[ring], indptr[ring + 1] - indptr[ring])]
                ring = np.unique(reached[~numbering.holds(reached)])
                ring = ring if len(ring) <= room else random.choice(ring, room, replace=False)
                numbering.add(ring)
            members = numbering.nodes
        return Batch([induced(self.graph, members)], torch.from_numpy(members), torch.from_numpy(nodes.copy()))
