"""Train one network to predict nodes, on the whole graph at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from vicinal import ops
from vicinal.data.splits import Split
from vicinal.graph import Graph
from vicinal.models import NodeNetwork, Recipe
from vicinal.ops.dispatch import tuned
from vicinal.ops.replay import Replayed
from vicinal.training.loop import Run, Validation, train
from vicinal.training.objectives import Objective

_CACHE_BYTES = 32 << 20


@dataclass(frozen=True)
class NodeProblem:
    graph: Graph
    labels: np.ndarray
    objective: Objective
    metric: str
    seed: int
    device: torch.device
    edges: Tensor | None = None  # features, in the graph's edge order
    order: np.ndarray | None = None  # the caller's number for each node here, if they were renumbered

    def localised(self, width: int) -> NodeProblem:
        """With neighbours numbered close together, if the hidden features are too large for the cache."""
        if self.edges is not None or 4 * width * self.graph.n_nodes < _CACHE_BYTES:
            return self
        order = tuned().locality_order(self.graph.matrix.pattern)
        return replace(self, graph=self.graph.permute(order), labels=self.labels[order], order=order)

    def arranged(self, x: ops.Features) -> ops.Features:
        """The caller's node features in the order used here."""
        return x if self.order is None else x[self.order]

    def renumbered(self, split: Split) -> Split:
        if self.order is None:
            return split
        return Split(*(np.flatnonzero(np.isin(self.order, rows)) for rows in (split.train, split.val, split.test)))

    def train(
        self, recipe: Recipe, x: ops.Features, rows: np.ndarray, val_rows: np.ndarray, label: str | None
    ) -> tuple[NodeNetwork, Run]:
        with ops.seeded(int(self.seed)):
            network = recipe.network(x.shape[1], self.objective.n_outputs, width_of(self.edges)).to(self.device)
            outputs = outputs_for(network, x, self.graph, self.edges, rows)
            loss = self.objective.loss(self.labels[rows], self.device)
            validate = self.validator(network, x, val_rows) if len(val_rows) and recipe.patience else None
            return network, train(network, recipe, lambda: [loss(outputs())], validate, label=label, static=True)

    def validator(self, network: NodeNetwork, x: ops.Features, rows: np.ndarray) -> Callable[[], Validation]:
        outputs = Replayed(outputs_for(network, x, self.graph, self.edges, rows))
        judge = self.objective.judge(self.metric, self.labels[rows], self.device)
        return lambda: judge(outputs())


def outputs_for(
    network: NodeNetwork, x: ops.Features, graph: Graph, edges: Tensor | None, rows: np.ndarray
) -> Callable[[], Tensor]:
    """A function that runs the network for some nodes, doing only the work that they need."""
    field = network.receptive_field(as_seen_by(network, graph), rows)
    inputs = field.inputs(x)
    return lambda: network(inputs, field, edges)


@torch.no_grad()
def predict_all(
    network: NodeNetwork, x: ops.Features, graph: Graph, edges: Tensor | None, objective: Objective
) -> list[np.ndarray]:
    return objective.predictions(network(x, as_seen_by(network, graph), edges))


def as_seen_by(network: NodeNetwork, graph: Graph) -> Graph:
    return graph if network.uses_weights else graph.with_weights(None)


def width_of(edges: Tensor | None) -> int:
    return 0 if edges is None else edges.shape[1]
