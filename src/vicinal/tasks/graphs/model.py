"""A fitted model of whole graphs: all that prediction needs, and all that a model file holds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch

from vicinal.data.graphs import GraphSet
from vicinal.data.graphs.encoding import SetEncoder
from vicinal.data.rules import Rules
from vicinal.data.targets import Target, prediction_columns
from vicinal.models import GraphPredictor, Packed, Recipe
from vicinal.storage import storable
from vicinal.tasks.estimator import embedding_columns, restored
from vicinal.tasks.graphs.training import Shape, over_batches
from vicinal.training.objectives import objective_for
from vicinal.training.ridge import KernelRidge
from vicinal.training.similarity import Profiles


def for_network(graphs: Packed, recipe: Recipe, device: torch.device) -> Packed:
    edges = graphs.edges.to(device) if graphs.edges is not None and recipe.uses_edge_features else None
    return replace(graphs, x=graphs.x.to(device), edges=edges, context=graphs.context.to(device))


def blended(network: list[np.ndarray], kernel: list[np.ndarray], kernel_share: float) -> list[np.ndarray]:
    return [(1 - kernel_share) * own + kernel_share * other for own, other in zip(network, kernel, strict=True)]


@storable("graph_model")
@dataclass(frozen=True)
class GraphModel:
    recipe: Recipe
    shape: Shape
    weights: dict[str, np.ndarray]
    ridge: KernelRidge | None
    kernel_share: float
    label_columns: list[np.ndarray]  # those of the nodes' and the edges' features that the kernel's colours start from
    targets: list[Target]
    rules: Rules
    encoder: SetEncoder
    weighted: bool
    metric: str
    summary: list[str]
    scores: dict[str, Any]

    is_tied = False

    @property
    def n_features(self) -> int:
        return self.shape.features

    @cached_property
    def network(self) -> GraphPredictor:
        return restored(lambda: self.shape.network(self.recipe, objective_for(self.targets).n_outputs), self.weights)

    def _prepared(self, encoded: Packed, device: torch.device) -> Packed:
        return self.network.to(device).encoder.prepared(for_network(encoded, self.recipe, device))

    def predict(self, graphs: GraphSet, device: torch.device) -> pl.DataFrame:
        return _with_ids(
            graphs, prediction_columns(self.targets, self.predictions(self.encoder.encode(graphs), device))
        )

    def predictions(self, encoded: Packed, device: torch.device) -> list[np.ndarray]:
        rows, objective = np.arange(encoded.graph.n_graphs), objective_for(self.targets)
        own = objective.predictions(over_batches(self.network, self._prepared(encoded, device), rows))
        if self.ridge is None:
            return own
        outputs = self.ridge.outputs(Profiles.of(encoded, *self.label_columns, unary=True), rows)
        return blended(own, objective.predictions(outputs), self.kernel_share)

    def embed_graphs(self, graphs: GraphSet, device: torch.device) -> pl.DataFrame:
        prepared = self._prepared(self.encoder.encode(graphs), device)
        return _with_ids(graphs, embedding_columns(over_batches(self.network.embed, prepared, np.arange(len(graphs)))))

    def embed_nodes(self, graphs: GraphSet, device: torch.device) -> pl.DataFrame:
        prepared, contents = self._prepared(self.encoder.encode(graphs), device), graphs.contents
        states = over_batches(
            lambda batch: self.network.encoder.node_states(batch)[-1], prepared, np.arange(len(graphs))
        )
        owners = graphs.ids.gather(graphs.graph.membership.numpy()).alias("graph_id")
        frame = pl.DataFrame([owners, contents.node_ids, *embedding_columns(states)])
        return frame if contents.node_rows is None else frame[np.argsort(contents.node_rows)]


def _with_ids(graphs: GraphSet, columns: list[pl.Series]) -> pl.DataFrame:
    """A molecule that did not parse keeps its row, with nothing in it."""
    unread = np.flatnonzero(~graphs.readable)
    return pl.DataFrame([graphs.ids, *(column.scatter(unread, None) if len(unread) else column for column in columns)])
