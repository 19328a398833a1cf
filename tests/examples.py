"""Graphs for the tests, and the dense matrices that the formulas use."""

import numpy as np
import torch
from hypothesis import strategies as st

from vicinal import Graph


def random_graph(n=12, density=0.3, *, weighted=True, directed=True, n_targets=None, seed=0):
    """It has self-loops, and its last node is isolated."""
    random = np.random.default_rng(seed)
    matrix = (random.random((n, n_targets or n)) < density) * (
        random.uniform(0.5, 2, (n, n_targets or n)) if weighted else 1
    )
    if not directed:
        matrix = np.triu(matrix) + np.triu(matrix, 1).T
    matrix[-1] = matrix[:, -1] = 0
    return Graph.from_dense(matrix)


def receiving(graph):
    """A[i, j] weighs the edge from j to i."""
    return graph.to_dense(torch.float64).T


def inverse(values):
    return torch.where(values > 0, 1 / values, 0)


def walk(a):
    return inverse(a.sum(1))[:, None] * a


def symmetric(a):
    scale = inverse(a.sum(1)).sqrt()
    return scale[:, None] * a * scale


def looped(a):
    return a + torch.eye(len(a))


def path():
    return Graph.from_edges([0, 1], [1, 2])


def star(n_leaves):
    return Graph.from_edges(np.zeros(n_leaves, int), np.arange(1, n_leaves + 1))


def close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(
        torch.as_tensor(actual).double(), torch.as_tensor(expected).double(), atol=tolerance, rtol=tolerance
    )


graphs = st.builds(
    random_graph,
    st.integers(1, 20),
    st.sampled_from([0, 0.1, 0.4, 1]),
    weighted=st.booleans(),
    directed=st.booleans(),
    seed=st.integers(0, 1000),
)
