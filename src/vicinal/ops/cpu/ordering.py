"""A numbering of the nodes under which sparse products find more of their rows in the cache."""

from typing import Any

import numpy as np

from vicinal.graph import Pattern
from vicinal.jit import kernel

_ROUNDS = 12
_MOST_MEMBERS = 8192  # a community's rows should fit in the cache


def locality_order(pattern: Pattern) -> np.ndarray:
    """The nodes of a square pattern, community by community, as label propagation finds them."""
    labels = np.arange(pattern.n_rows, dtype=np.int32)
    sizes, votes = np.ones_like(labels), np.zeros_like(labels)
    for _ in range(_ROUNDS):
        if (
            _adopt_commonest_labels(pattern.indptr.numpy(), pattern.indices.numpy(), labels, sizes, votes)
            < len(labels) / 50
        ):
            break
    return np.argsort(labels, kind="stable")


@kernel
def _adopt_commonest_labels(indptr: Any, indices: Any, labels: Any, sizes: Any, votes: Any) -> int:
    """Give each node in turn its neighbours' commonest label that has room, and count the changes."""
    n_changed = 0
    for node in range(len(labels)):
        neighbours, old = indices[indptr[node] : indptr[node + 1]], labels[node]
        best, most = old, 0
        for neighbour in neighbours:
            label = labels[neighbour]
            votes[label] += 1
            if votes[label] > most and (label == old or sizes[label] < _MOST_MEMBERS):
                best, most = label, votes[label]
        if best != old and (votes[old] < most or most == 1):
            labels[node] = best
            sizes[old] -= 1
            sizes[best] += 1
            n_changed += 1
        for neighbour in neighbours:
            votes[labels[neighbour]] = 0
        votes[old] = 0
    return n_changed
