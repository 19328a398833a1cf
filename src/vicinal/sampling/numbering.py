"""Number some nodes of a graph from 0, in time that does not depend on the graph's size."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from vicinal.jit import kernel
from vicinal.ops.cpu import simd

_AHEAD = 64
_AS_GIVEN = np.empty(0, np.int32)
_spare: list[np.ndarray] = []  # tables that are all zeros again


class Numbering:
    """``nodes`` lists those met so far, in order. Nodes must be in range: nothing here checks."""

    def __init__(self, table: np.ndarray) -> None:
        self.nodes, self.table = np.empty(0, np.int64), table  # a node's number plus 1, or 0

    def holds(self, nodes: np.ndarray) -> np.ndarray:
        return self.table[nodes] > 0

    def add(self, nodes: np.ndarray, picks: np.ndarray | None = None) -> np.ndarray:
        """The numbers of ``nodes``, or of ``nodes[picks]``."""
        count, numbers = len(self.nodes), np.empty(len(nodes if picks is None else picks), np.int32)
        met = np.empty(min(count + len(numbers), len(self.table)) + 1, np.int64)
        met[:count] = self.nodes
        picks = _AS_GIVEN if picks is None else picks
        self.nodes = met[: _number(nodes.astype(np.int32, copy=False), picks, count, self.table, met, numbers)]
        return numbers


@contextmanager
def numbering_of(n_nodes: int, first: np.ndarray) -> Iterator[Numbering]:
    """The table goes back to be used again, unless an exception leaves its state in doubt."""
    try:
        table = _spare.pop()
    except IndexError:
        table = _AS_GIVEN
    numbering = Numbering(table if len(table) >= n_nodes else np.zeros(n_nodes, np.int32))
    numbering.add(first)
    yield numbering
    numbering.table[numbering.nodes] = 0
    _spare.append(numbering.table)


@kernel
def _number(nodes: Any, picks: Any, count: int, table: Any, met: Any, numbers: Any) -> int:
    """Whether a node is new cannot be predicted, so the second loop has no branch."""
    last = len(numbers) - 1
    for at in range(len(numbers)):
        if len(picks):
            simd.prefetch(nodes, picks[np.uint64(min(at + _AHEAD, last))], 1)
        numbers[at] = nodes[np.uint64(picks[at] if len(picks) else at)]
    for at in range(len(numbers)):
        simd.prefetch(table, numbers[np.uint64(min(at + _AHEAD, last))], 1)
        node = np.uint64(numbers[at])
        known = table[node]
        met[np.uint64(count)] = node
        count += known == 0
        table[node] = known = known + count * (known == 0)
        numbers[at] = known - 1
    return count
