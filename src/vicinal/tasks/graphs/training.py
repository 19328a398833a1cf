"""Train one network to predict whole graphs, in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vicinal import ops
from vicinal.models import GraphPredictor, Packed, Recipe
from vicinal.storage import storable
from vicinal.training.loop import Run, in_batches, train
from vicinal.training.objectives import Objective
from vicinal.training.stopping import Validation

_STEPS, _LEAST_BATCH, _MOST_BATCH = 24, 16, 128  # a small collection takes smaller batches, to have steps enough
_WORK_AT_ONCE = 200_000  # nodes and edges, or slots of fields


@storable("graph_shape")
@dataclass(frozen=True)
class Shape:
    """The sizes that a network is built for."""

    features: int
    edge_features: int
    context: int
    typical_size: int

    @staticmethod
    def of(graphs: Packed) -> Shape:
        typical = max(round(graphs.graph.n_nodes / max(int(np.count_nonzero(graphs.graph.sizes)), 1)), 1)
        return Shape(
            graphs.x.shape[1], 0 if graphs.edges is None else graphs.edges.shape[1], graphs.context.shape[1], typical
        )

    def network(self, recipe: Recipe, n_outputs: int) -> GraphPredictor:
        return recipe.graph_network(self.features, n_outputs, self.edge_features, self.context, self.typical_size)


def _work(graphs: Packed) -> np.ndarray:
    slots = 0 if graphs.fields is None else graphs.fields.nodes[0].size
    return 1 + slots + graphs.graph.sizes + np.diff(graphs.graph.edge_starts)


def batches(graphs: Packed, rows: np.ndarray) -> Iterator[Packed]:
    """In order, and as large as is comfortable."""
    batch_of = _work(graphs)[rows].cumsum() // _WORK_AT_ONCE
    return (graphs.take(part) for part in np.split(rows, 1 + np.flatnonzero(np.diff(batch_of))))


@torch.no_grad()
def over_batches(compute: Callable[[Packed], Tensor], graphs: Packed, rows: np.ndarray) -> Tensor:
    return torch.cat([compute(batch) for batch in batches(graphs, rows)])


@dataclass(frozen=True)
class GraphProblem:
    labels: np.ndarray
    objective: Objective
    metric: str
    seed: int

    def train(
        self, recipe: Recipe, graphs: Packed, rows: np.ndarray, val_rows: np.ndarray, label: str | None
    ) -> tuple[GraphPredictor, Run]:
        """``graphs`` are as the recipe's encoder has prepared them."""
        device = graphs.context.device
        size = recipe.batch_size or min(
            np.clip(len(rows) // _STEPS, _LEAST_BATCH, _MOST_BATCH), max(_WORK_AT_ONCE // _work(graphs).mean(), 2)
        )
        recipe = recipe.for_rows(len(rows))
        loss = self.objective.batch_loss(self.labels, rows, device)

        def step(part: np.ndarray) -> Tensor:
            return loss(network(graphs.take(part)), part)

        with ops.seeded(int(self.seed)):
            network = Shape.of(graphs).network(recipe, self.objective.n_outputs).to(device)
            validate: Callable[[], Validation] | None = None
            if len(val_rows) and recipe.patience:
                held_out = list(batches(graphs, val_rows))
                judge = self.objective.judge(self.metric, self.labels[val_rows], device)
                validate = lambda: judge(torch.cat([network(batch) for batch in held_out]))  # noqa: E731
            return network, train(network, recipe, in_batches(step, rows, size, self.seed), validate, label=label)
