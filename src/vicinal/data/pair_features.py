"""What a graph says of a pair of nodes, leaving aside any edge between the two. It means the same in every graph."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch
from torch import Tensor

from vicinal import ops
from vicinal.data.structure import simple_matrix, smooth_basis
from vicinal.graph import Graph
from vicinal.graph.colouring import mixed
from vicinal.jit import kernel
from vicinal.ops.cpu import threads

COMMON, ADAMIC_ADAR, ALLOCATION, THREE_STEPS, VALUE_PRODUCTS, VALUE_SUMS = range(6)
N_FEATURES = 12
HUB = 1000  # paths of three steps do not go through nodes of higher degree
_DIMENSIONS = 64


def shared(matrix: sp.csr_array, source: np.ndarray, target: np.ndarray, *, three_steps: bool = False) -> np.ndarray:
    """(pairs, 6): sums over the paths between two nodes of a symmetric matrix without a diagonal."""
    degree = np.diff(matrix.indptr)
    is_turned = degree[source] < degree[target]  # the work for a pair is then its lesser degree
    hubs, others = np.where(is_turned, target, source), np.where(is_turned, source, target)
    order, sums = np.argsort(hubs), np.zeros((len(source), 6))
    cuts = np.array(threads.split_evenly(len(source), 256, per_thread=1))
    scratch = np.zeros((len(cuts) - 1, len(degree), 3))
    weights = np.stack([1 / np.log(degree.clip(2)), 1 / degree.clip(1), (degree <= HUB) / degree.clip(1) ** 0.5], 1)
    graph = (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(float, copy=False),
    )
    threads.run(_shared, list(range(len(cuts))), cuts, order, hubs, others, *graph, weights, three_steps, scratch, sums)
    return sums


@kernel
def _shared(
    start: int,
    stop: int,
    cuts: Any,
    order: Any,
    hubs: Any,
    others: Any,
    indptr: Any,
    indices: Any,
    values: Any,
    weights: Any,
    three_steps: bool,
    scratch: Any,
    sums: Any,
) -> None:
    """A node's marks: the last hub that it is a neighbour of, that edge's value, and its two-step paths from it."""
    for part in range(start, stop):
        marks, at = scratch[part], cuts[part]
        while at < cuts[part + 1]:
            hub = hubs[order[at]]
            for entry in range(indptr[hub], indptr[hub + 1]):
                near = indices[entry]
                marks[near, 0], marks[near, 1] = hub + 1, values[entry]
                for far in indices[indptr[near] : indptr[near + 1] if three_steps and weights[near, 2] else 0]:
                    marks[far, 2] += weights[near, 2]
            while at < cuts[part + 1] and hubs[order[at]] == hub:
                other, own, at = others[order[at]], sums[order[at]], at + 1
                direct = weights[other, 2] if marks[other, 0] == hub + 1 else 0.0
                for entry in range(indptr[other], indptr[other + 1]):
                    near = indices[entry]
                    if marks[near, 0] == hub + 1:
                        own[COMMON] += 1
                        own[ADAMIC_ADAR] += weights[near, 0]
                        own[ALLOCATION] += weights[near, 1]
                        own[VALUE_PRODUCTS] += marks[near, 1] * values[entry]
                        own[VALUE_SUMS] += marks[near, 1] + values[entry]
                    if three_steps and near != hub:
                        own[THREE_STEPS] += (marks[near, 2] - direct) * weights[near, 2]
            for near in indices[indptr[hub] : indptr[hub + 1] if three_steps else 0]:
                for far in indices[indptr[near] : indptr[near + 1] if weights[near, 2] else 0]:
                    marks[far, 2] = 0


@dataclass(frozen=True)
class PairFeatures:
    graph: Graph
    keys: pl.Series  # the nodes' ids, as text
    ordered: bool  # whether a pair's two ends differ in kind

    @cached_property
    def matrix(self) -> sp.csr_array:
        return simple_matrix(self.graph)

    @cached_property
    def degree(self) -> np.ndarray:
        return np.diff(self.matrix.indptr)

    @cached_property
    def coordinates(self) -> list[Tensor]:
        """Rows of length 1 in the graph's smoothest modes, fine and coarse, and in those modes at their strength.

        Only their dot products are used, which no choice of basis changes. The search starts from a hash of the ids,
        so that the order of the rows does not change them either.
        """
        names = mixed(np.array([zlib.crc32(key.encode()) for key in self.keys], np.uint64))
        width = min(_DIMENSIONS, max(len(names) // 4, 1))
        start = torch.from_numpy(
            (mixed(names[:, None] + np.arange(width, dtype=np.uint64)) >> np.uint64(40)).astype(np.float32)
        )
        basis, operator = smooth_basis(self.matrix, start / 2**23 - 1)
        basis[torch.from_numpy(self.degree == 0)] = 0
        values, vectors = torch.linalg.eigh((basis.T @ ops.spmm(operator, basis)).double())
        strength = (values / values.max().clamp(min=1e-9)).clamp(min=0).float()
        basis = basis @ vectors.float()
        unit = [torch.nn.functional.normalize(basis * strength**power, dim=1, eps=1e-4) for power in (1, 8)]
        return [*unit, basis * strength.sqrt() * len(names) ** 0.5]

    def on(self, graph: Graph) -> PairFeatures:
        """For nearly the same graph, whose smooth modes are taken to be these."""
        features = PairFeatures(graph, self.keys, self.ordered)
        vars(features)["coordinates"] = self.coordinates
        return features

    def of(self, source: np.ndarray, target: np.ndarray) -> Tensor:
        sums = shared(self.matrix, source, target, three_steps=True)
        degrees = np.array([self.degree[source], self.degree[target]])
        low, high = degrees if self.ordered else np.sort(degrees, 0)
        common, paths = sums[:, COMMON], sums[:, THREE_STEPS].clip(0)
        fine, coarse, strong = (ops.pair_dot(each, each, source, target).numpy() for each in self.coordinates)
        columns = [
            *(np.log1p(each) for each in (common, sums[:, ADAMIC_ADAR], 10 * sums[:, ALLOCATION], 10 * paths)),
            common.clip(max=1),
            3 * common / (low + high - common).clip(1),
            np.log1p(100 * paths / (low * high).clip(1) ** 0.5),
            *(np.log1p(each) / 2 for each in (low, high)),
            2 * fine,
            2 * coarse,
            np.arcsinh(strong) / 2,
        ]
        return torch.from_numpy(np.stack(columns, 1, dtype=np.float32))
