"""A fitted node model: all that prediction needs, and all that a model file holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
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
from vicinal.tasks.estimator import embedding_columns
from vicinal.tasks.nodes.members import Ensemble, Member, NetworkMember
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
    ensemble: Ensemble | None = None

    @cached_property
    def lead(self) -> NetworkMember:
        return NetworkMember(
            self.recipe, self.weights, [self.n_features, objective_for(self.targets).n_outputs, self.n_edge_features]
        )

    @property
    def network(self) -> NodeNetwork:
        return self.lead.network

    @property
    def members(self) -> list[Member]:
        return [self.lead, *(self.ensemble.members if self.ensemble else [])]

    @property
    def is_tied(self) -> bool:
        return self.fingerprint is not None or self.encoder.communities is not None

    def frames(
        self, data: NodeData, ids: Any, device: torch.device, budget: int, *, embedding: bool = False
    ) -> Iterator[pl.DataFrame]:
        """The predictions or embeddings of the nodes with these ids, or of all, some rows at a time."""
        if isinstance(data, Store) and (self.fingerprint or self.encoder.structure or self.ensemble):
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
        if nodes is not None and (near := self.neighbourhood(data, nodes)) is not None:
            data, nodes = data.subset(near, keep_degrees=True), np.searchsorted(near, nodes)
        view = self.view(data)
        if embedding:
            return exact_outputs(
                self.network.to(device), self.recipe, view.for_recipe(self.recipe), nodes, budget, embedding=True
            )
        return self.outputs(view, nodes, device, budget, self.places(data))

    def neighbourhood(self, data: NodeData, nodes: np.ndarray, more: int = 0) -> np.ndarray | None:
        hops = [member.n_hops for member in self.members]
        if None in hops or self.encoder.structure is not None:
            return None
        for _ in range(max(each or 0 for each in hops) + more):
            nodes = reach(data.graph, nodes)
        return nodes

    def view(self, data: NodeData) -> View:
        return View.of(data, self.encoder, self.edge_encoder, self.recipe.row_norm)

    def places(self, data: NodeData) -> np.ndarray | None:
        """Where the training graph's nodes are in this one, if their labels are inputs and it is that graph."""
        return None if self.ensemble is None or isinstance(data, Store) else self.ensemble.places(data)

    def outputs(
        self, view: View, nodes: np.ndarray | None, device: torch.device, budget: int, places: np.ndarray | None
    ) -> torch.Tensor:
        if self.ensemble is None:
            return self.lead.outputs(view, nodes, device, budget, None)
        factors = self.ensemble.factors_elsewhere if places is None else self.ensemble.factors
        parts = (
            factor * member.outputs(view, nodes, device, budget, places)
            for member, factor in zip(self.members, factors.tolist(), strict=True)
            if factor
        )
        return reduce(torch.add, parts)
