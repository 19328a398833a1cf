"""Predict a column of the node table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from vicinal import ops
from vicinal.data import GraphData
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.graph_data import remembered
from vicinal.data.splits import Split
from vicinal.data.supervision import Request, Supervision
from vicinal.errors import InputError, check_choice, listing
from vicinal.graph import Graph
from vicinal.models import MODELS, NodeNetwork, Recipe
from vicinal.tasks.estimator import Classifier, Estimator, weights_of
from vicinal.tasks.node_model import NodeModel
from vicinal.tasks.node_training import NodeProblem, predict_all, width_of
from vicinal.training.loop import Run

_WORTH_THE_TIE = 0.95  # community features must cut the validation loss to this share, as they tie the model down


@dataclass(frozen=True)
class _Candidate:
    encoder: FeatureEncoder
    x: ops.Features
    network: NodeNetwork
    run: Run


@dataclass(kw_only=True, eq=False, repr=False)
class NodeEstimator(Estimator):
    """Adds one keyword to :class:`Estimator`.

    Args:
        graph_features: Features computed from the graph. "structure" carries over to any graph; "communities" adds
            coordinates that tie the model to this one; "none" adds nothing. "auto" adds nothing if the nodes have
            features of their own, and otherwise takes whichever of the two validates better.
    """

    graph_features: str = "auto"

    def fit(self, data: GraphData, target: Any, split: Any = None) -> Self:
        """Train, and score on the held-out nodes.

        ``target`` names one column or several, or is an array with a row for each node; an empty cell is unlabelled.
        ``split`` likewise gives "train", "val" or "test" for each node. Without it a column named ``split`` is
        used, and without that a stratified 70/15/15.
        """
        _check_data(data)
        recipe, device, summary = self._recipe(MODELS), self._device(), self._say(data.summary())
        request = Request.of(data.node_table, data.graph.n_nodes, target, split)
        supervision = request.supervise(
            classification=self._kind == "classifier", seed=self.seed, needs_validation=recipe.patience is not None
        )
        parts, labels = supervision.split, supervision.labels
        objective, metric = self._objective(supervision)
        encoder, column_notes = FeatureEncoder.fit(data, request.reserved)
        edge_encoder, edge_notes = EdgeEncoder.fit(data) if recipe.uses_edge_features else (None, [])
        summary += self._say([*column_notes, *edge_notes, *supervision.notes])

        edges = None if edge_encoder is None else edge_encoder.encode(data).to(device)
        problem = NodeProblem(data.graph, labels, objective, metric, self.seed, device, edges).localised(recipe.hidden)
        parts = problem.renumbered(parts)
        with data.naming_edges():
            best = self._best_candidate(data, encoder, recipe, problem, parts)
            summary += self._say(self._remarks(data, recipe, best))
            scores = self._scores(problem, parts, predict_all(best.network, best.x, problem.graph, edges, objective))
            if self.baselines and (len(parts.test) or len(parts.val)):
                is_same = best.encoder is encoder and recipe.row_norm == MODELS["mlp"].row_norm
                scores["baselines"] = self._baselines(data, encoder, best.x if is_same else None, problem, parts)
            network = self._refitted(recipe, best, problem, supervision) if self.refit else best.network

        self.history_ = best.run.history
        self.fitted_ = NodeModel(
            recipe=recipe,
            weights=weights_of(network),
            targets=supervision.targets,
            rules=remembered(data.rules),
            encoder=best.encoder,
            n_features=best.x.shape[1],
            edge_encoder=edge_encoder,
            n_edge_features=width_of(edges),
            weighted=data.graph.weighted or bool(data.rules.weight),
            fingerprint=data.fingerprint() if recipe.tied_to_graph else None,
            metric=metric,
            summary=summary,
            scores=scores,
        )
        return self

    def predict(self, data: GraphData) -> pl.DataFrame:
        """A row for every node, in the input's order: its id, the prediction and each class's probability."""
        data = self._as_in_training(data)
        return self.fitted_.predict(data, self._device())

    def embed(self, data: GraphData) -> pl.DataFrame:
        """A row for every node: its id, and what the network's output layer sees of it."""
        data = self._as_in_training(data)
        return self.fitted_.embed(data, self._device())

    def _as_in_training(self, data: GraphData) -> GraphData:
        self._check_fitted()
        _check_data(data)
        return self._weighted_as_in_training(data.read_as(self.fitted_.rules))

    def _best_candidate(
        self, data: GraphData, encoder: FeatureEncoder, recipe: Recipe, problem: NodeProblem, parts: Split
    ) -> _Candidate:
        check_choice("--graph-features", self.graph_features, ("auto", "none", "structure", "communities"))

        def candidate(encoder: FeatureEncoder) -> _Candidate:
            x = problem.arranged(encoder.encode(data, recipe.row_norm, problem.device))
            return _Candidate(encoder, x, *problem.train(recipe, x, parts.train, parts.val, self._label(self.model)))

        if self.graph_features in ("auto", "none") and encoder.has_own_features:
            return candidate(encoder)
        if self.graph_features == "none":
            raise InputError("the nodes have no usable columns, so --graph-features cannot be 'none'")
        structure = encoder.with_structure(data)
        if self.graph_features == "structure" or not data.graph.n_edges:
            return candidate(structure)
        tied = candidate(structure.with_communities(data, self.seed))
        if self.graph_features == "communities" or not len(parts.val):
            return tied
        free = candidate(structure)
        with torch.no_grad():
            with_tie, without = (problem.validator(each.network, each.x, parts.val)() for each in (tied, free))
        is_better = with_tie.merit > without.merit and with_tie.loss < _WORTH_THE_TIE * without.loss
        return tied if is_better else free

    def _remarks(self, data: GraphData, recipe: Recipe, best: _Candidate) -> list[str]:
        remarks = []
        if best.encoder.communities is not None:
            remarks.append("features from the graph's structure and communities; the model is tied to this graph")
        elif best.encoder.structure is not None:
            remarks.append("features from the graph's structure; they carry over to other graphs")
        if data.graph.weighted and not best.network.uses_weights and not recipe.uses_edge_features:
            remarks.append(f"{self.model} cannot use the edge weights")
        if data.edge_columns and not recipe.uses_edge_features:
            remarks.append(f"{self.model} cannot use the edge columns {listing(data.edge_columns, 4)}; see --weight")
        return [*remarks, f"{self.model}: kept epoch {best.run.kept_epoch} of {len(best.run.history)}"]

    def _scores(self, problem: NodeProblem, parts: Split, predictions: list[np.ndarray]) -> dict[str, Any]:
        scores: dict[str, Any] = {"model": self.model.lower()}
        for name, rows in (("val", parts.val), ("test", parts.test)):
            if len(rows):
                scores[name] = problem.objective.score(problem.labels[rows], [each[rows] for each in predictions])
        return scores

    def _baselines(
        self, data: GraphData, encoder: FeatureEncoder, x: ops.Features | None, problem: NodeProblem, parts: Split
    ) -> dict[str, Any]:
        """On the test rows, or else the validation rows. Without features, no graph leaves the trivial guess."""
        rows, objective = parts.test if len(parts.test) else parts.val, problem.objective
        trivial = no_graph = objective.trivial(problem.labels[parts.train], len(rows))
        if encoder.has_own_features:
            recipe = MODELS["mlp"]
            x = problem.arranged(encoder.encode(data, recipe.row_norm, problem.device)) if x is None else x
            network, _ = replace(problem, edges=None).train(
                recipe, x, parts.train, parts.val, self._label("without the graph")
            )
            no_graph = predict_all(network, x[rows], Graph.from_edges([], [], len(rows)), None, objective)
        guesses = {"trivial": trivial, "no_graph": no_graph}
        return {name: objective.score(problem.labels[rows], guess) for name, guess in guesses.items()}

    def _refitted(
        self, recipe: Recipe, best: _Candidate, problem: NodeProblem, supervision: Supervision
    ) -> NodeNetwork:
        """Trained on every label, for as many epochs as the scored model kept."""
        labels, rows = replace(supervision, labels=problem.labels).every_label()
        recipe = replace(recipe, epochs=best.run.kept_epoch, patience=None)
        return replace(problem, labels=labels).train(recipe, best.x, rows, rows[:0], self._label("refit"))[0]


@dataclass(kw_only=True, eq=False, repr=False)
class NodeClassifier(NodeEstimator, Classifier):
    """Predicts each node's class, for one target or several. See :class:`Estimator` for the shared keywords."""


@dataclass(kw_only=True, eq=False, repr=False)
class NodeRegressor(NodeEstimator):
    """Predicts a number for each node, or several. See :class:`Estimator` for the keywords."""

    _kind = "regressor"


def _check_data(data: GraphData) -> None:
    if not isinstance(data, GraphData):
        raise InputError(f"expected what read_graph or GraphData(graph, features) returns, not {type(data).__name__}")
