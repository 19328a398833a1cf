"""Predict a column of the node table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from vicinal import memory
from vicinal.data import GraphData
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.graph_data import names, remembered
from vicinal.data.sources import to_series
from vicinal.data.store import Store
from vicinal.data.supervision import Request
from vicinal.errors import InputError, listing
from vicinal.models import MODELS, Recipe
from vicinal.tasks.estimator import Classifier, Estimator
from vicinal.tasks.node_fitting import Candidate, NodeFitter
from vicinal.tasks.node_model import NodeModel
from vicinal.tasks.node_plan import default_budget
from vicinal.tasks.node_training import NodeProblem
from vicinal.tasks.node_view import NodeData
from vicinal.training.loop import weights_of


@dataclass(kw_only=True, eq=False, repr=False)
class NodeEstimator(Estimator):
    """Adds these keywords to :class:`Estimator`. Giving ``batch_size``, ``fanouts`` or ``sampler`` asks for sampling.

    Args:
        graph_features: Features computed from the graph. "structure" carries over to any graph; "communities" adds
            coordinates that tie the model to this one; "none" adds nothing. "auto" adds nothing if the nodes have
            features of their own, and otherwise takes whichever of the two validates better.
        inductive: Hide the held-out nodes and their edges from training.
        memory: Such as "4GB". Training samples, and prediction goes in chunks, if the whole graph would need more.
        batch_size: Nodes in a training step.
        fanouts: Neighbours to sample at each hop, first hop first; -1 takes all.
        sampler: "neighbours", "weighted", "layers" or "subgraph".
    """

    graph_features: str = "auto"
    inductive: bool = False
    memory: int | str | None = None
    batch_size: int | None = None
    fanouts: Sequence[int] | None = None
    sampler: str | None = None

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
        stated = frozenset(
            name for name in ("epochs", "patience", "learning_rate") if getattr(self, name) not in (None, "auto")
        )
        problem = NodeProblem(supervision.labels, objective, metric, self.seed, device, budget, stated)

        fitter = NodeFitter(data, supervision, problem, recipe, self.inductive, self._label)
        encoder, notes = FeatureEncoder.fit(fitter.seen.sample(), request.reserved)
        if isinstance(data, Store) and self._needs_everything(data, encoder, recipe):
            data = data.load()
            fitter = NodeFitter(data, supervision, problem, recipe, self.inductive, self._label)
        edge_encoder, edge_notes = None, []
        if recipe.uses_edge_features and isinstance(fitter.seen, GraphData):
            edge_encoder, edge_notes = EdgeEncoder.fit(fitter.seen)
        summary += self._say([*notes, *edge_notes, *supervision.notes])

        with self._session(data, supervision) as session, data.naming_edges():
            best = fitter.best(
                encoder, edge_encoder, self.graph_features, self.model, lambda plan: self._say([plan.describe()])
            )
            summary += [best.trained.plan.describe(), *self._say(self._remarks(data, best))]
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
        if ids is not None and not len(ids := to_series("id", [ids] if np.isscalar(ids) else ids)):
            raise InputError("no ids were given to predict for")
        data, device = self._weighted_as_in_training(data.read_as(self.fitted_.rules)), self._device()
        return self.fitted_.frames(data, ids, device, self._budget(data, device), embedding=embedding)

    def _budget(self, data: NodeData, device: torch.device) -> int:
        return default_budget(device, isinstance(data, Store)) if self.memory is None else memory.n_bytes(self.memory)

    def _needs_everything(self, data: Store, encoder: FeatureEncoder, recipe: Recipe) -> bool:
        """Whether features must be worked out from the whole graph, in memory."""
        adds_features = self.graph_features in ("structure", "communities") or not encoder.has_own_features
        return adds_features or recipe.tied_to_graph or (recipe.uses_edge_features and data.graph.weighted)

    def _remarks(self, data: NodeData, best: Candidate) -> list[str]:
        remarks, (recipe, run) = [], (best.trained.recipe, best.trained.run)
        if best.encoder.communities is not None:
            remarks.append("features from the graph's structure and communities; the model is tied to this graph")
        elif best.encoder.structure is not None:
            remarks.append("features from the graph's structure; they carry over to other graphs")
        if data.graph.weighted and not best.trained.network.uses_weights and not recipe.uses_edge_features:
            remarks.append(f"{self.model} cannot use the edge weights")
        if isinstance(data, GraphData) and data.edge_columns and not recipe.uses_edge_features:
            remarks.append(f"{self.model} cannot use the edge columns {listing(data.edge_columns, 4)}; see --weight")
        return [*remarks, f"{self.model}: kept epoch {run.kept_epoch} of {len(run.history)}"]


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
