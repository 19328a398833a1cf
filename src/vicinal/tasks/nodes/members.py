"""What an ensemble for nodes is made of: networks, and boosted trees."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from vicinal.data import GraphData
from vicinal.data.landmarks import Landmarks
from vicinal.models import NodeNetwork, Recipe
from vicinal.storage import storable
from vicinal.tasks.estimator import restored
from vicinal.tasks.nodes.training import NodeProblem
from vicinal.training.aggregates import Aggregates, labels_around
from vicinal.training.inference import exact_outputs
from vicinal.training.loop import weights_of
from vicinal.training.plan import Trained
from vicinal.training.trees import Forest
from vicinal.training.view import View

_MOST_LABEL_COLUMNS = 64


@storable("network_member")
@dataclass(frozen=True)
class NetworkMember:
    recipe: Recipe
    weights: dict[str, np.ndarray]
    sizes: list[int]  # of the features, the outputs and the edges' features

    @staticmethod
    def of(trained: Trained, view: View, n_outputs: int) -> NetworkMember:
        return NetworkMember(trained.recipe, weights_of(trained.network), [view.x.shape[1], n_outputs, view.edge_width])

    @cached_property
    def network(self) -> NodeNetwork:
        return restored(lambda: self.recipe.network(*self.sizes), self.weights)

    @property
    def n_hops(self) -> int | None:
        return self.network.n_hops

    def outputs(
        self, view: View, nodes: np.ndarray | None, device: torch.device, budget: int, places: np.ndarray | None
    ) -> Tensor:
        return exact_outputs(self.network.to(device), self.recipe, view.for_recipe(self.recipe), nodes, budget)


@storable("node_labels")
@dataclass(frozen=True)
class NodeLabels:
    """The training labels, which are inputs only on the graph that they belong to."""

    landmarks: Landmarks
    nodes: np.ndarray
    aims: np.ndarray

    @staticmethod
    def of(data: GraphData, rows: np.ndarray, aims: np.ndarray, seed: int) -> NodeLabels:
        aims = np.nan_to_num(aims - np.nanmean(aims, 0)).astype(np.float32)
        varied = np.sort(np.argsort(-aims.std(0), kind="stable")[:_MOST_LABEL_COLUMNS])
        return NodeLabels(Landmarks.of(data.graph, data.keys, seed), rows, aims[:, varied])


@storable("tree_member")
@dataclass(frozen=True)
class TreeMember:
    aggregates: Aggregates
    forest: Forest
    labels: NodeLabels | None

    @staticmethod
    def fit(
        problem: NodeProblem,
        seen: View,
        rows: np.ndarray,
        whole: View,
        val: np.ndarray,
        rounds: int,
        data: GraphData | None = None,
    ) -> TreeMember:
        """With ``data``, whose graph the views must have, the neighbours' labels are inputs too."""
        objective, labels = problem.objective, problem.labels
        aims = objective.as_numbers(labels[rows])
        aggregates = Aggregates.fit(seen.graph, seen.x, seen.rows(rows), aims, problem.seed)
        known = None if data is None else NodeLabels.of(data, rows, aims, problem.seed)
        x = _inputs(aggregates, known, seen, np.arange(seen.graph.n_nodes))
        val_x = (x if whole is seen else _inputs(aggregates, None, whole, None))[whole.rows(val)]
        val_loss = objective.loss(labels[val], "cpu") if len(val) else None
        return TreeMember(
            aggregates,
            Forest.fit(x[seen.rows(rows)], labels[rows], objective, val_x, val_loss, rounds, problem.seed),
            known,
        )

    @property
    def n_hops(self) -> int | None:
        return None if self.labels or self.aggregates.directed else 3  # the degrees of nodes two hops away

    def outputs(
        self, view: View, nodes: np.ndarray | None, device: torch.device, budget: int, places: np.ndarray | None
    ) -> Tensor:
        """``places`` says where the training graph's nodes are in this one."""
        x = _inputs(self.aggregates, self.labels, view, places)
        return self.forest(x if nodes is None else x[view.rows(nodes)])


def _inputs(aggregates: Aggregates, labels: NodeLabels | None, view: View, places: np.ndarray | None) -> np.ndarray:
    x = aggregates.of(view.graph, view.x)
    if labels is None or places is None:
        return x
    nodes = places[labels.nodes]
    return np.hstack([x, labels_around(view.graph, nodes[nodes >= 0], labels.aims[nodes >= 0])])


Member: TypeAlias = NetworkMember | TreeMember


@storable("ensemble")
@dataclass(frozen=True)
class Ensemble:
    """A sum of outputs. The first of each list of factors is that of the model's own network, which is no member."""

    members: list[Member]
    factors: np.ndarray
    factors_elsewhere: np.ndarray  # on another graph, where the training labels mean nothing

    def places(self, data: GraphData) -> np.ndarray | None:
        known = next((each.labels for each in self.members if isinstance(each, TreeMember) and each.labels), None)
        return None if known is None else known.landmarks.places(data.graph, data.keys)
