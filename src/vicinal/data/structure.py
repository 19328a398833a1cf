"""Features for a graph that has none: each node's local structure, and where it lies among the communities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch

from vicinal import ops
from vicinal.data.landmarks import Landmarks
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.storage import storable

STRUCTURE_NAMES = [*["(degree)"] * 4, *["(neighbours' degrees)"] * 4, "(PageRank)", *["(triangles)"] * 2]
_DIMENSIONS = 64
_ROWS_AT_ONCE = 8192


def structural_features(graph: Graph) -> np.ndarray:
    """Degrees, the neighbours' degrees, PageRank, triangles and clustering. They mean the same in any graph."""
    plain, simple = graph.with_weights(None), simple_matrix(graph)
    degree = torch.from_numpy(simple.sum(axis=1)).double()
    columns = [
        *(plain.degree(way).log1p() for way in ("in", "out")),
        *(graph.degree(way).asinh() for way in ("in", "out") if graph.weighted),
        *(ops.spmm(plain, degree.log1p(), reduce) for reduce in ("mean", "max", "min")),
        ops.spmm(plain, degree).log1p(),
    ]
    if not graph.weighted:  # the same width either way
        columns[2:2] = columns[:2]
    walk, rank = plain.reversed().normalized("random_walk").reversed(), torch.ones_like(degree)
    for _ in range(20):
        rank = 0.15 + 0.85 * ops.spmm(walk, rank)
    triangles = torch.from_numpy(_triangles(simple))
    columns += [rank.log(), triangles.log1p(), 2 * triangles / (degree * (degree - 1)).clamp(min=1)]
    # Sums depend on the order of the nodes in their last digits, which must not pass for variation.
    return torch.stack([column.double() for column in columns], 1).numpy().round(6)


def simple_matrix(graph: Graph) -> sp.csr_array:
    """The undirected 0/1 matrix without self-loops."""
    source, target = graph.edges()
    return Graph.from_edges(source[source != target], target[source != target], graph.n_nodes).matrix.to_scipy()


def _triangles(simple: sp.csr_array) -> np.ndarray:
    """Edges point from the lower degree to the higher, so that hubs start no paths."""
    order = np.argsort(np.diff(simple.indptr), kind="stable")
    up = sp.triu(simple[order][:, order], format="csr")
    down, counts = up.T.tocsr(), np.zeros(len(order))
    for start in range(0, len(order), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        lowest_and_highest = (up[rows] @ up) * up[rows]
        counts += lowest_and_highest.sum(axis=0)
        counts[rows] += lowest_and_highest.sum(axis=1) + ((down[rows] @ up) * up[rows]).sum(axis=1)
    return counts[np.argsort(order)]


def smooth_basis(simple: sp.csr_array, basis: torch.Tensor) -> tuple[torch.Tensor, Graph]:
    """Subspace iteration on the normalised adjacency, regularised so that small components don't dominate; and that."""
    degree = simple.sum(axis=1)
    scale = sp.diags_array((degree + degree.mean() + 1e-9) ** -0.5)
    operator = Graph.from_scipy(scale @ simple @ scale)
    for _ in range(8):
        for _ in range(5):
            basis = ops.spmm(operator, basis, scale=2.5, add=basis)  # the shift favours the smooth end of the spectrum
        basis = torch.linalg.qr(basis).Q.contiguous()
    return basis, operator


@storable("communities")
@dataclass(frozen=True)
class Communities:
    """Spectral coordinates of the training graph's nodes, by id. They tie a model to that graph as it changes."""

    ids: np.ndarray  # a JSON list in UTF-8
    coordinates: np.ndarray
    landmarks: np.ndarray  # (2, some edges), by which the graph is known again

    @staticmethod
    def fit(graph: Graph, ids: pl.Series, seed: int) -> Communities:
        simple, random = simple_matrix(graph), np.random.default_rng(seed)
        start = random.standard_normal((graph.n_nodes, min(_DIMENSIONS, graph.n_nodes)), np.float32)
        (basis, operator), degree = smooth_basis(simple, torch.from_numpy(start)), simple.sum(axis=1)
        basis = basis * (basis * ops.spmm(operator, basis)).sum(0).clamp(min=0)
        basis[torch.from_numpy(degree == 0)] = 0
        coordinates = torch.nn.functional.normalize(basis, dim=1) * basis.shape[1] ** 0.5
        landmarks = Landmarks.of(graph, ids, random)
        return Communities(landmarks.ids, coordinates.numpy().astype(np.float16), landmarks.edges)

    def encode(self, graph: Graph, ids: pl.Series) -> np.ndarray:
        """A new node takes the mean of its nearest known neighbours."""
        now_at = Landmarks(self.ids, self.landmarks).places(graph, ids)
        undirected = Graph.from_scipy(simple_matrix(graph))
        if now_at is None:
            raise InputError(
                "this model is tied to the graph it was trained on: it knows nodes by their communities there, and "
                "this graph has other ids or edges. For a model that carries over, fit with --graph-features structure"
            )
        coordinates = torch.zeros(graph.n_nodes, self.coordinates.shape[1])
        coordinates[now_at[now_at >= 0]] = torch.from_numpy(self.coordinates[now_at >= 0]).float()
        for _ in range(4):
            placed = coordinates.any(1, keepdim=True)
            if placed.all():
                break
            mean = ops.spmm(undirected, coordinates) / ops.spmm(undirected, placed.float()).clamp(min=1)
            coordinates = torch.where(placed, coordinates, mean)
        return coordinates.numpy()
