"""The node estimators."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from vicinal.data import GraphData
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.rules import names, remembered
from vicinal.data.store import Store
from vicinal.data.supervision import Request
from vicinal.errors import InputError
from vicinal.models import MODELS, Recipe
from vicinal.tasks.estimator import Classifier
from vicinal.tasks.nodes.fitting import NodeFitter
from vicinal.tasks.nodes.model import NodeModel
from vicinal.tasks.nodes.training import NodeProblem
from vicinal.tasks.one_graph import OneGraphEstimator
from vicinal.training.loop import weights_of
from vicinal.training.view import NodeData


@dataclass(kw_only=True, eq=False, repr=False)
class NodeEstimator(OneGraphEstimator):
    """Adds one keyword to :class:`OneGraphEstimator`.

    Args:
        inductive: Hide the held-out nodes and their edges from training.
    """

    inductive: bool = False

    _works_in_teams = True

    def fit(self, data: NodeData, target: Any, split: Any = None) -> Self:
        """Train, and score on the held-out nodes.

        ``target`` names one column or several, or is an array with a row for each node; an empty cell is unlabelled.
        ``split`` likewise gives "train", "val" or "test" for each node. Without it a column named ``split`` is
        used, and without that a stratified 70/15/15.
        """
        _check_data(data)
        recipe, device, summary = self._recipe(MODELS), self._device(), self._say(data.summary())
        budget, (request, nodes) = self._budget(data, device), request_for(data, target, split)
        if self.inductive and recipe.tied_to_graph:
            raise InputError(f"{self.model} is tied to one graph, so it cannot be --inductive")
        supervision = request.supervise(
            classification=self._kind == "classifier", seed=self.seed, needs_validation=recipe.patience is not None
        ).spread(nodes, data.graph.n_nodes)
        objective, metric = self._objective(supervision)
        problem = NodeProblem(supervision.labels, objective, metric, self.seed, device, budget, self._stated())

        fitter = NodeFitter(data, supervision, problem, recipe, self.inductive, self._label)
        encoder, notes = FeatureEncoder.fit(fitter.seen.sample(), request.reserved)
        if isinstance(data, Store) and self._needs_everything(data, encoder, recipe):
            data = data.load()
            fitter = NodeFitter(data, supervision, problem, recipe, self.inductive, self._label)
        edge_encoder = None
        if recipe.uses_edge_features and isinstance(fitter.seen, GraphData):
            edge_encoder, edge_notes = EdgeEncoder.fit(fitter.seen)
            notes += edge_notes
        summary += self._say([*notes, *supervision.notes])

        with self._session(data, *supervision.arrays) as session, data.naming_edges():
            best = fitter.best(encoder, edge_encoder, self.graph_features, self.model, self._announce)
            unused = data.edge_columns if isinstance(data, GraphData) else []
            remarks = self._remarks(data, best.encoder, best.trained.network, recipe, best.trained.run, unused)
            summary += [best.trained.plan.describe(), *self._say(remarks)]
            scores, final = {"model": self.model.lower(), **fitter.scores(best)}, best.trained
            if self.baselines and len(scores) > 1 and not session.has_stopped:
                baselines = fitter.baselines(encoder, best)
                scores |= {} if session.has_stopped else {"baselines": baselines}
            if self.refit and not session.has_stopped:
                refitted = fitter.refit(best)
                final = final if session.has_stopped else refitted
            self.history_ = best.trained.run.history
            self.fitted_ = NodeModel(
                recipe=best.trained.recipe,
                weights=weights_of(final.network),
                targets=supervision.targets,
                rules=remembered(data.rules),
                encoder=best.encoder,
                n_features=best.whole.x.shape[1],
                edge_encoder=edge_encoder,
                n_edge_features=best.whole.edge_width,
                weighted=data.graph.weighted or bool(data.rules.weight),
                fingerprint=data.fingerprint() if recipe.tied_to_graph and isinstance(data, GraphData) else None,
                metric=metric,
                summary=summary + self._say(["stopped early, at the user's request"] * session.has_stopped),
                scores=scores,
            )
        return self

    def predict(self, data: NodeData, ids: Any = None) -> pl.DataFrame:
        """A row for every node in the input's order, or for the given ``ids``: prediction and probabilities."""
        return pl.concat(self.predict_pieces(data, ids))

    def embed(self, data: NodeData, ids: Any = None) -> pl.DataFrame:
        """As :meth:`predict`, but with what the network's output layer sees of each node."""
        return pl.concat(self.predict_pieces(data, ids, embedding=True))

    def predict_pieces(self, data: NodeData, ids: Any = None, *, embedding: bool = False) -> Iterator[pl.DataFrame]:
        """The same rows, some at a time, for results too large to hold."""
        self._check_fitted()
        _check_data(data)
        data, device = self._weighted_as_in_training(data.read_as(self.fitted_.rules)), self._device()
        return self.fitted_.frames(data, ids, device, self._budget(data, device), embedding=embedding)

    def _needs_everything(self, data: Store, encoder: FeatureEncoder, recipe: Recipe) -> bool:
        """Whether features must be worked out from the whole graph, in memory."""
        adds_features = self.graph_features in ("structure", "communities") or not encoder.has_own_features
        return adds_features or recipe.tied_to_graph or (recipe.uses_edge_features and data.graph.weighted)


@dataclass(kw_only=True, eq=False, repr=False)
class NodeClassifier(NodeEstimator, Classifier):
    """Predicts each node's class, for one target or several. See :class:`NodeEstimator` for the keywords."""


@dataclass(kw_only=True, eq=False, repr=False)
class NodeRegressor(NodeEstimator):
    """Predicts a number for each node, or several. See :class:`NodeEstimator` for the keywords."""

    _kind = "regressor"


def request_for(data: NodeData, target: Any, split: Any) -> tuple[Request, np.ndarray | None]:
    """The targets and the split; and the nodes that their rows stand for, if those are not all."""
    if isinstance(data, GraphData):
        return Request.of(data.node_table, data.graph.n_nodes, target, split), None
    columns = names(target) if isinstance(target, str | list | tuple) else None
    if not columns or not all(isinstance(name, str) for name in columns) or not isinstance(split, str | None):
        raise InputError("with a store, give the target and the split as names of its columns")
    table, nodes = data.labelled(columns, split)
    return Request.of(table, len(nodes), target, split), nodes


def _check_data(data: NodeData) -> None:
    if not isinstance(data, GraphData | Store):
        raise InputError(f"expected what read_graph, GraphData or open_store returns, not {type(data).__name__}")
    if data.rules.bipartite:
        raise InputError("--bipartite applies to links, edges and embeddings, not to predicting for nodes")
