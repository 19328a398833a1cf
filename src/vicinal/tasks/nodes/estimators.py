"""The node estimators."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from vicinal.data import GraphData
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.rules import names, remembered
from vicinal.data.store import Store
from vicinal.data.supervision import Request, Supervision
from vicinal.errors import InputError
from vicinal.models import MODELS, Recipe
from vicinal.models.portfolios import node_portfolio
from vicinal.report.diagnostics import Scatter
from vicinal.storage import PathLike
from vicinal.tasks.estimator import Classifier
from vicinal.tasks.explaining.nodes import explain_node
from vicinal.tasks.findings import scatter_of, some_of
from vicinal.tasks.nodes.fitting import Fit, NodeFitter
from vicinal.tasks.nodes.members import NetworkMember
from vicinal.tasks.nodes.model import NodeModel
from vicinal.tasks.nodes.searching import FEW_LABELS
from vicinal.tasks.nodes.training import NodeProblem
from vicinal.tasks.one_graph import OneGraphEstimator
from vicinal.training.inference import exact_outputs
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
        searches = self._can_search(data, supervision)
        edge_encoder, edge_notes = _edge_encoder(fitter.seen, recipe, searches, budget)
        summary += self._say([*notes, *edge_notes, *supervision.notes])

        with self._session(data, *supervision.arrays) as session, data.naming_edges():
            encoders = fitter.encoders(encoder, self.graph_features)
            fit = self._searched(fitter, encoders, edge_encoder) if searches and not session.team.is_joined else None
            fit = fit or fitter.alone(
                encoders, edge_encoder if recipe.uses_edge_features else None, self.model, self._announce
            )
            held_out = fitter.held_out(fit)
            scores = self._scored(objective, problem.labels, held_out, partial(fitter.baselines, encoder, fit), metric)
            scores |= {"candidates": fit.candidates} if fit.candidates else {}
            lead, ensemble = fit.model(self.refit and not session.has_stopped)
            members = [lead, *(ensemble.members if ensemble else [])]
            takes_edges = any(isinstance(each, NetworkMember) and each.recipe.uses_edge_features for each in members)
            unused = data.edge_columns if isinstance(data, GraphData) and not (fit.candidates and edge_encoder) else []
            remarks = self._remarks(data, fit.encoder, lead.network, lead.recipe, fit.run, unused)
            summary += [*fit.notes, *self._say(remarks[: -1 if fit.candidates else None])]
            self.history_ = fit.run.history
            self.fitted_ = NodeModel(
                recipe=lead.recipe,
                weights=lead.weights,
                targets=supervision.targets,
                rules=remembered(data.rules),
                encoder=fit.encoder,
                n_features=lead.sizes[0],
                edge_encoder=edge_encoder if takes_edges else None,
                n_edge_features=lead.sizes[2],
                weighted=data.graph.weighted or bool(data.rules.weight),
                fingerprint=data.fingerprint() if recipe.tied_to_graph and isinstance(data, GraphData) else None,
                metric=metric,
                summary=summary + self._say(["stopped early, at the user's request"] * session.has_stopped),
                scores=scores,
                ensemble=ensemble,
            )
            scatter = self._scatter(fitter, fit, lead) if self.report else None
            self._note(objective, metric, supervision, held_out, scatter)
        return self

    def _can_search(self, data: NodeData, supervision: Supervision) -> bool:
        """Samples and stores get the one recipe, as do data with nothing to choose by."""
        is_whole = isinstance(data, GraphData) and not (self.batch_size or self.sampler or self.fanouts is not None)
        return self._searches() and is_whole and bool(len(supervision.split.val))

    def _searched(self, fitter: NodeFitter, encoders: list[FeatureEncoder], edges: EdgeEncoder | None) -> Fit | None:
        graph = fitter.data.graph
        portfolio = node_portfolio(
            few_labels=len(fitter.supervision.split.train) <= FEW_LABELS * graph.n_nodes,
            classes=self._kind == "classifier",
            directed=graph.directed,
            edge_features=edges is not None,
        )
        fit = fitter.searched(encoders, edges, self._candidates(fitter.recipe, portfolio), self.effort)
        self._say(fit.notes if fit else [])
        return fit

    def _scatter(self, fitter: NodeFitter, fit: Fit, lead: NetworkMember) -> Scatter:
        rows, problem, view = some_of(fitter.data.graph.n_nodes), fitter.problem, fit.whole.for_recipe(lead.recipe)
        vectors = exact_outputs(
            lead.network.to(problem.device), lead.recipe, view, rows, problem.budget, embedding=True
        )
        return scatter_of("nodes", vectors, fitter.supervision.targets[0], problem.labels[rows])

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

    def explain(
        self, data: GraphData, id: Any, *, target: str | None = None, top: int = 10, plot: PathLike | None = None
    ) -> pl.DataFrame:
        """The ``top`` columns and neighbours that drove one node's prediction: ``kind``, ``name`` and ``effect``."""
        data = self._as_in_training(data)
        with data.naming_edges():
            return explain_node(
                self.fitted_, data, id, target, self._budget(data, self._device()), self._say, top=top, plot=plot
            )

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


def _edge_encoder(data: NodeData, recipe: Recipe, searches: bool, budget: int) -> tuple[EdgeEncoder | None, list[str]]:
    """A search tries the edge columns only if they take a small part of the memory."""
    if not isinstance(data, GraphData) or not (recipe.uses_edge_features or (searches and data.edge_columns)):
        return None, []
    encoder, notes = EdgeEncoder.fit(data)
    is_affordable = encoder is None or 32 * data.graph.n_edges * len(encoder.sources()) <= budget
    return (encoder, notes) if recipe.uses_edge_features or is_affordable else (None, [])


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
