"""Random walks."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.graph import Graph
from vicinal.graph.memo import memoised
from vicinal.jit import kernel
from vicinal.sampling.base import Sampler, check_counts, first_state, uniform


class WalkSampler(Sampler[Tensor]):
    """A walk of ``length`` steps from each given node, as (nodes, length + 1).

    A step follows an outgoing edge, chosen in proportion to its weight. A walk that meets a dead end stays there.
    """

    def __init__(self, graph: Graph, length: int, seed: int = 0) -> None:
        super().__init__(graph, seed)
        check_counts(length=[length])
        graph.check_not_negative()
        self.length = length

    def _draw(self, nodes: np.ndarray, key: int) -> Tensor:
        outgoing, walks = self.graph.reversed(), np.empty((self.length + 1, len(nodes)), np.int64)
        pattern, walks[0] = outgoing.matrix.pattern, nodes
        _walk(pattern.indptr.numpy(), pattern.indices.numpy(), _running_totals(outgoing), first_state(key), walks)
        return torch.from_numpy(walks.T.copy())


@memoised
def _running_totals(graph: Graph) -> np.ndarray:
    """Of each row's shares, so that light rows keep their precision after heavy ones."""
    if not graph.weighted:
        return np.empty(0)
    return np.append(0, graph.normalized("random_walk").matrix.dense_values().cpu().double().cumsum(0).numpy())


@kernel
def _walk(indptr: Any, indices: Any, totals: Any, state: Any, walks: Any) -> None:
    """All walks take a step before any takes the next, so that their waits for memory overlap."""
    random = state[0]
    for step in range(1, len(walks)):
        for at in range(walks.shape[1]):
            node = walks[step - 1, at]
            random, share = uniform(random)
            low, high = indptr[node], indptr[node + 1]
            if low == high or (len(totals) and totals[low] == totals[high]):
                walks[step, at] = node
                continue
            if len(totals):
                aim = totals[low] + share * (totals[high] - totals[low])
                while low + 1 < high:
                    middle = (low + high) // 2
                    low, high = (middle, high) if totals[middle] <= aim else (low, middle)
            walks[step, at] = indices[low + np.int64(share * (high - low))]
