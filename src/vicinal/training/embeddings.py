"""A graph from learned sensor embeddings."""

import numpy as np
import torch
from torch import Tensor

from vicinal import ops
from vicinal.graph import Graph, estimation
from vicinal.models import Recipe
from vicinal.nn.base import glorot
from vicinal.training.loop import in_batches, train

_RECIPE = Recipe(None, hidden=64, learning_rate=0.02, weight_decay=1e-4, epochs=10, patience=None, anneal=True)
_BATCH, _STEPS = 128, 30


def embedding_graph(values: np.ndarray, k: int, seed: int) -> Graph:
    """Each sensor gets vectors u and v such that the sum of (u_i . v_j) x_j over the others tells x_i.

    An edge weighs the size of its two coefficients. No sensors-by-sensors matrix is trained.
    """
    x = torch.from_numpy(estimation.standardised(values)) * len(values) ** 0.5
    n, rows = x.shape[1], np.resize(np.arange(len(x)), max(len(x), _BATCH * _STEPS))
    with ops.seeded(int(seed)):
        vectors = torch.nn.ParameterList(0.1 * glorot(n, _RECIPE.hidden).detach() for _ in "uv")
    u, v = vectors

    def loss(batch: np.ndarray) -> Tensor:
        own = x[batch]
        return ((own @ v) @ u.T - own * (u * v).sum(1) - own).square().mean()

    train(vectors, _RECIPE, in_batches(loss, rows, _BATCH, seed, _BATCH * _STEPS), None)
    left, right = ((each.detach() * x.any(0)[:, None]).numpy() for each in vectors)
    return estimation.strongest(lambda own: abs(left[own] @ right.T + right[own] @ left.T) / 2, n, k, directed=False)
