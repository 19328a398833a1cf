"""A fitted node model: all that prediction needs, and all that a model file holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch

from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.rules import Rules
from vicinal.data.store import Store
from vicinal.data.targets import Target, prediction_columns
from vicinal.errors import InputError
from vicinal.models import NodeNetwork, Recipe
from vicinal.storage import storable
from vicinal.tasks.estimator import embedding_columns, restored
from vicinal.training.inference import exact_outputs, reach
from vicinal.training.objectives import objective_for
from vicinal.training.view import NodeData, View

_CELLS_AT_ONCE = 1 << 23


@storable("node_model")
@dataclass(frozen=True)
class NodeModel:
    recipe: Recipe
    weights: dict[str, np.ndarray]
    targets: list[Target]
    rules: Rules
    encoder: FeatureEncoder
    n_features: int
    edge_encoder: EdgeEncoder | None
    n_edge_features: int
    weighted: bool  # whether the training graph had edge weights
    fingerprint: str | None  # of the only graph that the model takes
    metric: str
    summary: list[str]
    scores: dict[str, Any]

    @cached_property
    def network(self) -> NodeNetwork:
        sizes = self.n_features, objective_for(self.targets).n_outputs, self.n_edge_features
        return restored(lambda: self.recipe.network(*sizes), self.weights)

    @property
    def is_tied(self) -> bool:
        return self.fingerprint is not None or self.encoder.communities is not None

    def frames(
        self, data: NodeData, ids: Any, device: torch.device, budget: int, *, embedding: bool = False
    ) -> Iterator[pl.DataFrame]:
        """The predictions or embeddings of the nodes with these ids, or of all, some rows at a time."""
        if isinstance(data, Store) and (self.fingerprint or self.encoder.structure):
            data = data.load()
        if self.fingerprint is not None and not isinstance(data, Store) and self.fingerprint != data.fingerprint():
            raise InputError("this model is tied to the graph it was trained on, and this is another")
        with data.naming_edges():
            if ids is None:
                outputs, pieces = self._outputs(data, None, device, budget, embedding), data.id_pieces()
            else:
                nodes, ids = data.find(ids)
                nodes, asked = np.unique(nodes, return_inverse=True)
                outputs, pieces = self._outputs(data, nodes, device, budget, embedding)[asked], iter([ids])
        objective, start = objective_for(self.targets), 0
        for piece in pieces:
            for part in piece.to_frame().iter_slices(max(_CELLS_AT_ONCE // outputs.shape[1], 1)):
                own, start = outputs[start : start + part.height], start + part.height
                columns = (
                    embedding_columns(own)
                    if embedding
                    else prediction_columns(self.targets, objective.predictions(own))
                )
                yield part.hstack(columns)

    def _outputs(
        self, data: NodeData, nodes: np.ndarray | None, device: torch.device, budget: int, embedding: bool
    ) -> torch.Tensor:
        """For a few nodes, only their neighbourhood is read, unless features or layers take in the whole graph."""
        if nodes is not None and self.network.n_hops is not None and self.encoder.structure is None:
            near = nodes
            for _ in range(self.network.n_hops):
                near = reach(data.graph, near)
            data, nodes = data.subset(near, keep_degrees=True), np.searchsorted(near, nodes)
        view = View.of(data, self.encoder, self.edge_encoder, self.recipe.row_norm)
        return exact_outputs(self.network.to(device), self.recipe, view, nodes, budget, embedding=embedding)
