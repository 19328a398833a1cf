"""A fitted model of a column of the edge table."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch
from torch import Tensor

from vicinal import ops
from vicinal.data import GraphData
from vicinal.data.columns import ColumnEncoder, joined
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.known_labels import KnownLabels, Labels
from vicinal.data.pair_features import PairFeatures
from vicinal.data.rules import Rules
from vicinal.data.targets import Target, prediction_columns
from vicinal.graph import Graph, SparseMatrix
from vicinal.models import PairNetwork, Recipe
from vicinal.storage import storable
from vicinal.tasks.estimator import restored
from vicinal.tasks.pairs.training import decoded, node_vectors
from vicinal.training.objectives import objective_for
from vicinal.training.view import View, as_matrix


@storable("edge_inputs")
@dataclass(frozen=True)
class EdgeInputs:
    """All that is learned about turning tables into the network's inputs."""

    nodes: FeatureEncoder
    edges: EdgeEncoder | None
    rows: ColumnEncoder
    known: KnownLabels | None


class Sight(NamedTuple):
    """The graph as some rows see it, those rows' ends in it, and their own features."""

    view: View
    ends: np.ndarray
    features: Tensor | None


@dataclass(frozen=True)
class Sights:
    data: GraphData
    inputs: EdgeInputs
    recipe: Recipe

    @cached_property
    def _view(self) -> View:
        return View.of(self.data, self.inputs.nodes, self.inputs.edges, self.recipe.row_norm)

    @cached_property
    def _own(self) -> sp.csr_array:
        n_rows = self.data.row_ends.shape[1]
        return sp.csr_array(
            joined(self.inputs.rows.encode(self.data.row_table, self.data.rules, "length", n_rows), n_rows)
        )

    @cached_property
    def _pairs(self) -> PairFeatures:
        return PairFeatures(self.data.graph, self.data.keys, self.data.is_ordered)

    @cached_property
    def labels(self) -> Labels | None:
        return None if self.inputs.known is None else self.inputs.known.placed(self.data)

    def by_fold(self, rows: np.ndarray) -> list[tuple[np.ndarray, int]]:
        """The places in ``rows`` of each fold's rows, and that fold; -1 for rows that may see every known label."""
        folds = np.full(len(rows), -1) if self.labels is None else self.labels.fold_of_row[rows]
        return [(np.flatnonzero(folds == fold), fold) for fold in np.unique(folds).tolist()]

    def of(self, rows: np.ndarray, fold: int) -> Sight:
        view, labels, ends = self._view, self.labels and self.labels.without(fold), self.data.row_ends[:, rows]
        if self.recipe.decoder is None:
            return self._with_rows_as_nodes(rows, labels)
        parts = [
            self._own[rows].toarray(),
            *([self._pairs.of(*ends).numpy()] if self.recipe.decoder == "neighbours" else []),
        ]
        if labels is not None:
            parts.append(labels.of_pairs(*ends))
            edges = view.edges
            if self.recipe.uses_edge_features:
                on_edges = torch.from_numpy(self.data.row_means() @ labels.of_rows()).float()
                edges = on_edges if edges is None else torch.cat([edges, on_edges], 1)
            view = View(view.graph, _as_features([as_matrix(view.x), labels.of_nodes()], view.graph.n_nodes), edges)
        return Sight(view, ends, torch.from_numpy(np.hstack(parts, dtype=np.float32)))

    @cached_property
    def _augmented(self) -> Graph:
        (source, target), n_nodes, ends = self.data.graph.edges(), self.data.graph.n_nodes, self.data.row_ends
        added = np.tile(n_nodes + np.arange(ends.shape[1]), 2)
        return Graph.from_edges(np.append(source, ends.ravel()), np.append(target, added), n_nodes + ends.shape[1])

    def _with_rows_as_nodes(self, rows: np.ndarray, labels: Labels | None) -> Sight:
        """DCNN's edge form: each row is a node, joined to its two ends."""
        on_rows = sp.hstack(
            [self._own, np.ones((self._own.shape[0], 1)), *([] if labels is None else [labels.of_rows()])]
        )
        x = sp.block_diag([sp.csr_array(as_matrix(self._view.x)), on_rows], "csr", np.float32)
        nodes = self.data.graph.n_nodes + rows
        return Sight(View(self._augmented, torch.from_numpy(x.toarray())), np.array([nodes, nodes]), None)


def _as_features(parts: list[Any], n_rows: int) -> ops.Features:
    matrix = joined(parts, n_rows)
    return torch.from_numpy(matrix) if isinstance(matrix, np.ndarray) else SparseMatrix.of(matrix)


def outputs_of(network: PairNetwork, recipe: Recipe, sight: Sight, budget: int) -> Tensor:
    features, z = sight.features, node_vectors(network, recipe, sight.view, budget)
    return decoded(network, z, sight.ends, lambda part: None if features is None else features[part])


def in_order(parts: list[tuple[np.ndarray, Tensor]]) -> Tensor:
    """From the outputs for each of some lists of places."""
    return torch.cat([outputs for _, outputs in parts])[np.argsort(np.concatenate([places for places, _ in parts]))]


@storable("edge_model")
@dataclass(frozen=True)
class EdgeModel:
    recipe: Recipe
    weights: dict[str, np.ndarray]
    targets: list[Target]
    rules: Rules
    inputs: EdgeInputs
    widths: list[int]  # of the features of the nodes, the graph's edges and the rows
    weighted: bool
    summary: list[str]
    scores: dict[str, Any]

    @cached_property
    def network(self) -> PairNetwork:
        n_outputs, ordered = objective_for(self.targets).n_outputs, bool(self.rules.directed or self.rules.bipartite)
        nodes, edges, rows = self.widths
        return restored(lambda: self.recipe.pair_network(nodes, edges, rows, n_outputs, False, ordered), self.weights)

    @property
    def n_features(self) -> int:
        return self.widths[0]

    @property
    def is_tied(self) -> bool:
        return self.inputs.nodes.communities is not None

    def predict(self, sights: Sights, device: torch.device, budget: int) -> pl.DataFrame:
        data, network = sights.data, self.network.to(device)
        with data.naming_edges():
            folds = sights.by_fold(np.arange(data.row_ends.shape[1]))
            outputs = in_order(
                [(rows, outputs_of(network, self.recipe, sights.of(rows, fold), budget)) for rows, fold in folds]
            )
        predictions = objective_for(self.targets).predictions(outputs)
        return pl.DataFrame([*data.end_ids(data.row_ends), *prediction_columns(self.targets, predictions)])
