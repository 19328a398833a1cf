"""A fitted node model: all that prediction needs, and all that a model file holds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch

from vicinal import ops
from vicinal.data import GraphData
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.rules import Rules
from vicinal.data.targets import Target, prediction_columns
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.models import NodeNetwork, Recipe
from vicinal.storage import storable
from vicinal.tasks.estimator import embedding_columns, restored
from vicinal.tasks.node_training import as_seen_by, predict_all
from vicinal.training.objectives import objective_for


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

    def _inputs(self, data: GraphData, device: torch.device) -> tuple[ops.Features, Graph, torch.Tensor | None]:
        if self.fingerprint is not None and self.fingerprint != data.fingerprint():
            raise InputError("this model is tied to the graph it was trained on, and this is another")
        edges = None if self.edge_encoder is None else self.edge_encoder.encode(data).to(device)
        return self.encoder.encode(data, self.recipe.row_norm, device), as_seen_by(self.network, data.graph), edges

    def predict(self, data: GraphData, device: torch.device) -> pl.DataFrame:
        with data.naming_edges():
            predictions = predict_all(self.network.to(device), *self._inputs(data, device), objective_for(self.targets))
        return pl.DataFrame([data.ids, *prediction_columns(self.targets, predictions)])

    def embed(self, data: GraphData, device: torch.device) -> pl.DataFrame:
        with data.naming_edges(), torch.no_grad():
            vectors = self.network.to(device).embedding(*self._inputs(data, device))
        return pl.DataFrame([data.ids, *embedding_columns(vectors)])
