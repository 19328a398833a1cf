"""The runs that make up a node estimator's fit: candidates for the features, the baseline, and the refit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.store import Store
from vicinal.data.supervision import Supervision
from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph
from vicinal.models import MODELS, Recipe
from vicinal.tasks.nodes.training import NodeProblem
from vicinal.training.plan import Plan, Trained
from vicinal.training.session import current_session
from vicinal.training.view import NodeData, View

_WORTH_THE_TIE = 0.95  # community features must cut the validation loss to this share, as they tie the model down


@dataclass(frozen=True)
class Candidate:
    encoder: FeatureEncoder
    seen: View
    whole: View
    trained: Trained


@dataclass(frozen=True)
class NodeFitter:
    data: NodeData
    supervision: Supervision
    problem: NodeProblem
    recipe: Recipe
    inductive: bool
    label: Callable[[str], str | None]

    @cached_property
    def _seen_nodes(self) -> np.ndarray:
        is_seen = np.ones(self.data.graph.n_nodes, bool)
        is_seen[self.supervision.held_out] = False
        return np.flatnonzero(is_seen)

    @cached_property
    def seen(self) -> NodeData:
        """All that training may look at."""
        return self.data.subset(self._seen_nodes) if self.inductive else self.data

    def _views(self, encoder: FeatureEncoder, edges: EdgeEncoder | None, row_norm: str) -> tuple[View, View]:
        whole = View.of(self.data, encoder, edges, row_norm)
        if not self.inductive:
            return whole, whole
        places = np.full(self.data.graph.n_nodes, -1)
        places[self._seen_nodes] = np.arange(len(self._seen_nodes))
        return replace(View.of(self.seen, encoder, edges, row_norm), places=places), whole

    def best(
        self,
        encoder: FeatureEncoder,
        edges: EdgeEncoder | None,
        graph_features: str,
        name: str,
        announce: Callable[[Plan], object],
    ) -> Candidate:
        check_choice("--graph-features", graph_features, ("auto", "none", "structure", "communities"))
        split = self.supervision.split

        def candidate(encoder: FeatureEncoder, announce: Callable[[Plan], object] = announce) -> Candidate:
            seen, whole = self._views(encoder, edges, self.recipe.row_norm)
            trained = self.problem.train(self.recipe, seen, split.train, whole, split.val, self.label(name), announce)
            return Candidate(encoder, seen, whole, trained)

        if graph_features in ("auto", "none") and encoder.has_own_features:
            return candidate(encoder)
        if graph_features == "none":
            raise InputError("the nodes have no usable columns, so --graph-features cannot be 'none'")
        assert not isinstance(self.seen, Store)
        structure = encoder.with_structure(self.seen)
        if graph_features == "structure" or not self.seen.graph.n_edges:
            return candidate(structure)
        tied = candidate(structure.with_communities(self.seen, self.problem.seed))
        if graph_features == "communities" or not len(split.val) or current_session().has_stopped:
            return tied
        free, problem = candidate(structure, id), self.problem
        judge = problem.objective.judge(problem.metric, problem.labels[split.val], "cpu")
        with_tie, without = (judge(problem.outputs(each.trained, each.whole, split.val)) for each in (tied, free))
        return tied if with_tie.merit > without.merit and with_tie.loss < _WORTH_THE_TIE * without.loss else free

    def scores(self, best: Candidate) -> dict[str, Any]:
        problem, split = self.problem, self.supervision.split
        parts = {name: rows for name, rows in (("val", split.val), ("test", split.test)) if len(rows)}
        if not parts:
            return {}
        outputs = problem.outputs(best.trained, best.whole, np.concatenate([*parts.values()]))
        return {
            name: problem.objective.score(problem.labels[rows], problem.objective.predictions(own))
            for (name, rows), own in zip(parts.items(), outputs.split([*map(len, parts.values())]), strict=True)
        }

    def baselines(self, encoder: FeatureEncoder, best: Candidate) -> dict[str, Any]:
        """On the test rows, or else the validation rows. Without features, no graph leaves the trivial guess."""
        problem, split, recipe = replace(self.problem, stated=frozenset()), self.supervision.split, MODELS["mlp"]
        rows, objective = split.test if len(split.test) else split.val, problem.objective
        trivial = no_graph = objective.trivial(problem.labels[split.train], len(rows))
        if encoder.has_own_features:
            is_same = best.encoder is encoder and (
                self.recipe.row_norm == recipe.row_norm or isinstance(self.data, Store)
            )
            x = best.whole.x if is_same else View.of(self.data, encoder, None, recipe.row_norm).x
            view = View(Graph.from_edges([], [], x.shape[0]), x)
            trained = problem.train(recipe, view, split.train, view, split.val, self.label("without the graph"))
            no_graph = objective.predictions(problem.outputs(trained, view, rows))
        guesses = {"trivial": trivial, "no_graph": no_graph}
        return {name: objective.score(problem.labels[rows], guess) for name, guess in guesses.items()}

    def refit(self, best: Candidate) -> Trained:
        """On every label, for as many epochs as the scored model kept."""
        labels, rows = self.supervision.every_label()
        recipe = replace(best.trained.recipe, epochs=best.trained.run.kept_epoch, patience=None)
        problem = replace(self.problem, labels=labels, stated=frozenset(["epochs", "learning_rate"]))
        return problem.train(recipe, best.whole, rows, best.whole, rows[:0], self.label("refit"))
