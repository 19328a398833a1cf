"""Compute once for all the nodes that message passing cannot tell apart.

Nodes of one Weisfeiler-Lehman colour after k rounds have one state after k layers. In a batch of molecules that leaves
a fraction of the rows, and the result is exact.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from vicinal.graph.batch import GraphBatch
from vicinal.graph.graph import Graph
from vicinal.graph.matrix import SparseMatrix
from vicinal.graph.pattern import Pattern, offsets, ranges


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Quotient(Graph):
    """One layer's edges, from the colours of a round to those of the next. Internal: a row may repeat a source."""

    own: SparseMatrix  # picks each target's earlier colour
    counts: Tensor  # the nodes that each target stands for
    edge_numbers: Tensor  # in the batch


@dataclass(frozen=True)
class Quotients:
    examples: Tensor  # a node of each colour of round 0
    layers: list[Quotient] = field(default_factory=list)
    readouts: list[Graph] = field(default_factory=list)  # from each round's colours to the graphs, once for each node

    @staticmethod
    def of(batch: GraphBatch, colours: np.ndarray) -> Quotients:
        """``colours`` is (rounds + 1, nodes), numbered from 0."""
        indptr, indices = batch.matrix.pattern.indptr.numpy(), batch.matrix.pattern.indices.numpy()
        rounds = [_classes(each) for each in colours]
        result = Quotients(torch.from_numpy(rounds[0][0]))
        for (earlier, was), (examples, now) in pairwise(rounds):
            degrees = indptr[examples + 1] - indptr[examples]
            edges = ranges(indptr[examples], degrees)
            result.layers.append(
                Quotient(
                    _ones(offsets(degrees), was[indices[edges]], len(earlier)),
                    own=_ones(np.arange(len(examples) + 1), was[examples], len(earlier)),
                    counts=torch.from_numpy(np.bincount(now).astype(np.float32)),
                    edge_numbers=torch.from_numpy(edges),
                )
            )
        result.readouts.extend(Graph(_ones(batch.starts, now, len(examples))) for examples, now in rounds)
        return result


def counts_of(graph: Graph) -> Tensor | None:
    """What a batch normalisation must weigh the targets by."""
    return graph.counts if isinstance(graph, Quotient) else None


def _ones(indptr: np.ndarray, indices: np.ndarray, n_columns: int) -> SparseMatrix:
    return SparseMatrix(Pattern.of(indptr, indices, n_columns))


def _classes(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A node of each colour that occurs, and each node's place in that list."""
    nodes, example_of = np.arange(len(colours)), np.empty(colours.max(initial=0) + 1, np.int64)
    example_of[colours] = nodes
    is_example = example_of[colours] == nodes
    return np.flatnonzero(is_example), (is_example.cumsum() - 1)[example_of[colours]]
