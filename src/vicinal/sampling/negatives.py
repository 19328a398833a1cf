"""Pairs of nodes that are not linked."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.graph.arrays import as_distinct, as_numbers
from vicinal.graph.pattern import offsets
from vicinal.jit import kernel
from vicinal.sampling.base import Sampler


class NegativeSampler(Sampler[Tensor]):
    """For each given node, another that it has no edge to or from, all such being equally likely; -1 if there is none.

    ``targets`` limits the draws to some nodes, such as the items. Nothing is rejected, so a dense graph costs no more.
    """

    def __init__(self, graph: Graph, seed: int = 0, *, targets: Any = None) -> None:
        super().__init__(graph, seed)
        n_nodes, (source, target) = graph.n_nodes, (end.numpy() for end in graph.edges())
        self.targets = np.arange(n_nodes) if targets is None else np.sort(as_distinct(targets, n_nodes, "targets"))
        place = np.full(n_nodes, -1)
        place[self.targets] = np.arange(len(self.targets))
        rows = np.concatenate([source, target, self.targets])
        columns = place[np.concatenate([target, source, self.targets])]
        barred = Graph.from_edges(columns[columns >= 0], rows[columns >= 0], len(self.targets), n_targets=n_nodes)
        self._indptr, self._barred = barred.matrix.pattern.indptr.numpy(), barred.matrix.pattern.indices.numpy()
        self.n_free = len(self.targets) - np.diff(self._indptr)

    def _draw(self, nodes: np.ndarray, key: int) -> Tensor:
        ranks = (np.random.default_rng(key).random(len(nodes)) * self.n_free[nodes]).astype(np.int64)
        return torch.from_numpy(self.nth(nodes, ranks))

    def nth(self, nodes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Each node's free target of that rank, counted from 0."""
        nodes, ranks = as_numbers(nodes, self.graph.n_nodes, "nodes"), as_numbers(ranks, None, "ranks")
        if len(nodes) != len(ranks):
            raise InputError(f"nodes has {len(nodes):,} entries but ranks has {len(ranks):,}")
        result = np.empty(len(nodes), np.int64)
        _nth_free(self._indptr, self._barred, self.targets, nodes, ranks, result)
        return result

    def pairs(self, count: int, key: int, sources: np.ndarray | None = None) -> np.ndarray:
        """(2, count): distinct pairs in random order, all equally likely. Without ``sources``, i-j and j-i are one."""
        nodes, random = self.targets if sources is None else sources, np.random.default_rng(key)
        starts, n_ways = offsets(self.n_free[nodes]), 2 if sources is None else 1
        if count * n_ways > starts[-1]:
            raise InputError(
                f"the graph is too dense: scoring needs {count:,} pairs of nodes that are not linked, "
                f"and there are only {starts[-1] // n_ways:,}"
            )
        drawn = random.choice(starts[-1], count * n_ways, replace=False)
        rows = np.searchsorted(starts, drawn, "right") - 1
        pairs = np.array([nodes[rows], self.nth(nodes[rows], drawn - starts[rows])])
        _, first = np.unique(pairs.min(0) * self.graph.n_nodes + pairs.max(0), return_index=True)
        return pairs[:, np.sort(first)[:count]]


@kernel
def _nth_free(indptr: Any, barred: Any, targets: Any, nodes: Any, ranks: Any, result: Any) -> None:
    """The k-th barred place has k fewer free ones before it than its number, so a search finds how many to skip."""
    for at in range(len(nodes)):
        first, low, high = indptr[nodes[at]], indptr[nodes[at]], indptr[nodes[at] + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if barred[middle] - (middle - first) <= ranks[at] else (low, middle)
        place = ranks[at] + low - first
        result[at] = targets[place] if place < len(targets) else -1
