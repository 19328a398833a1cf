"""What trees see of a node: its own features, and summaries of its neighbours' features and labels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from vicinal import ops
from vicinal.data.structure import simple_matrix
from vicinal.graph import Graph
from vicinal.storage import storable
from vicinal.training.view import as_matrix

_MOST_OWN, _MOST_AROUND, _DIRECTIONS = 192, 64, 32
_FEW = 24  # columns, of which the extremes and sums are affordable too


@storable("aggregates")
@dataclass(frozen=True)
class Aggregates:
    """Of wide features it keeps the columns that go most with the training labels, and the principal directions."""

    own: np.ndarray
    around: np.ndarray
    directions: np.ndarray  # (features, some)
    directed: bool

    @staticmethod
    def fit(graph: Graph, x: ops.Features, rows: np.ndarray, aims: np.ndarray, seed: int) -> Aggregates:
        matrix, width = as_matrix(x), x.shape[1]
        centred = np.zeros((graph.n_nodes, aims.shape[1]), np.float32)
        centred[rows] = np.nan_to_num(aims - np.nanmean(aims, 0))
        lengths = (matrix * matrix).sum(axis=0).clip(1e-12)

        def best(signal: np.ndarray, count: int) -> np.ndarray:
            return np.sort(np.argsort(-((matrix.T @ signal) ** 2).sum(1) / lengths, kind="stable")[:count])

        directions = np.random.default_rng(seed).standard_normal(
            (width, _DIRECTIONS * (width > _MOST_AROUND)), np.float32
        )
        for _ in range(4 if directions.size else 0):
            directions = np.linalg.qr(matrix.T @ (matrix @ directions)).Q
        spread = ops.spmm(_walk(graph).reversed(), torch.from_numpy(centred)).numpy()
        return Aggregates(best(centred, _MOST_OWN), best(spread, _MOST_AROUND), directions, graph.directed)

    def of(self, graph: Graph, x: ops.Features) -> np.ndarray:
        """It reaches two hops."""
        matrix, plain, walk = as_matrix(x), graph.with_weights(None), _walk(graph)
        principal = torch.from_numpy(matrix @ self.directions)
        own, around = (torch.from_numpy(_dense(matrix[:, columns])) for columns in (self.own, self.around))
        around = torch.cat([around, principal, plain.degree().log1p()[:, None].float()], 1)
        near = ops.spmm(walk, around)
        parts = [own, around[:, len(self.around) :], near, ops.spmm(walk, near)]
        if around.shape[1] <= _FEW:
            parts += [ops.spmm(plain, around, reduce) for reduce in ("max", "min", "sum")]
        if self.directed:
            parts += [ops.spmm(_walk(graph.reversed()), around), plain.degree("out").log1p()[:, None].float()]
        # Sums depend on the nodes' order in their last digits, which must not decide between two leaves.
        return torch.cat(parts, 1).numpy().round(4)


def labels_around(graph: Graph, nodes: np.ndarray, aims: np.ndarray) -> np.ndarray:
    """For every node, how many of some nodes lie one and two steps away, and their mean label. Never its own."""
    simple, known = simple_matrix(graph), np.zeros((graph.n_nodes, 1 + aims.shape[1]))
    known[nodes] = np.column_stack([np.ones(len(nodes)), aims])
    shares = 1 / simple.sum(axis=1).clip(1)[:, None]
    near = simple @ known
    far = simple @ (shares * near) - (simple @ shares) * known  # less the walks that come straight back
    return (
        np.hstack([np.column_stack([each[:, 0], each[:, 1:] / (each[:, :1] + 0.1)]) for each in (near, far)])
        .round(4)
        .astype(np.float32)
    )


def _walk(graph: Graph) -> Graph:
    is_signed = graph.weighted and bool((graph.weight < 0).any())
    return (graph.with_weights(None) if is_signed else graph).normalized("random_walk")


def _dense(matrix: np.ndarray | sp.csr_array) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
