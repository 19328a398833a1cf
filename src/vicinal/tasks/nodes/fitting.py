"""The runs that make up a node estimator's fit: one recipe or a search, the baselines, and the refit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch import Tensor

from vicinal.data import GraphData
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.folds import deal
from vicinal.data.splits import Split
from vicinal.data.store import Store
from vicinal.data.supervision import Supervision
from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph
from vicinal.models import MODELS, Recipe
from vicinal.models.portfolios import NO_GRAPH
from vicinal.tasks.findings import Predicted
from vicinal.tasks.nodes.members import Ensemble, Member, NetworkMember, TreeMember
from vicinal.tasks.nodes.searching import TREE_ROUNDS, TREES, NodeSearch
from vicinal.tasks.nodes.training import NodeProblem
from vicinal.training.loop import Run, weights_of
from vicinal.training.plan import Plan
from vicinal.training.session import current_session
from vicinal.training.view import NodeData, View

_WORTH_THE_TIE = 0.95  # community features tie the model down, so they must lead clearly or cut the loss to this
_FEW_VALIDATION_ROWS, _FOLDS = 60, 4
_TREE_BYTES = 6000  # for each node
_MOST_TREE_OUTPUTS = 1000
_ROUNDS_UNWATCHED = 100


@dataclass(frozen=True)
class Fit:
    """What was trained, before any refit."""

    encoder: FeatureEncoder
    seen: View
    whole: View
    run: Run
    outputs: Callable[[np.ndarray], Tensor]
    validated: tuple[np.ndarray, Tensor] | None  # rows and their outputs, if those are not simply the validation rows'
    model: Callable[[bool], tuple[NetworkMember, Ensemble | None]]  # as it is, or refitted
    notes: list[str]
    rivals: dict[str, Callable[[np.ndarray | None], Tensor]] = field(default_factory=dict)  # baselines already trained
    candidates: list[dict[str, Any]] = field(default_factory=list)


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

    def _views(self, encoder: FeatureEncoder, edges: EdgeEncoder | None) -> tuple[View, View]:
        whole = View.of(self.data, encoder, edges, self.recipe.row_norm)
        if not self.inductive:
            return whole, whole
        places = np.full(self.data.graph.n_nodes, -1)
        places[self._seen_nodes] = np.arange(len(self._seen_nodes))
        return replace(View.of(self.seen, encoder, edges, self.recipe.row_norm), places=places), whole

    def encoders(self, encoder: FeatureEncoder, graph_features: str) -> list[FeatureEncoder]:
        """One; or two to choose between, of which the first ties the model to its graph."""
        check_choice("--graph-features", graph_features, ("auto", "none", "structure", "communities"))
        if graph_features in ("auto", "none") and encoder.has_own_features:
            return [encoder]
        if graph_features == "none":
            raise InputError("the nodes have no usable columns, so --graph-features cannot be 'none'")
        assert not isinstance(self.seen, Store)
        structure = encoder.with_structure(self.seen)
        if graph_features == "structure" or not self.seen.graph.n_edges:
            return [structure]
        tied = structure.with_communities(self.seen, self.problem.seed)
        return [tied] if graph_features == "communities" or not len(self.supervision.split.val) else [tied, structure]

    def alone(
        self,
        encoders: list[FeatureEncoder],
        edges: EdgeEncoder | None,
        name: str,
        announce: Callable[[Plan], object] = id,
    ) -> Fit:
        """The one recipe, with the better of the encoders."""
        problem, split = self.problem, self.supervision.split
        first = self._alone(encoders[0], edges, name, announce)
        if len(encoders) == 1 or current_session().has_stopped:
            return first
        free = self._alone(encoders[1], edges, name, id)
        judge = problem.objective.judge(problem.metric, problem.labels[split.val], "cpu")
        with_tie, without = (judge(each.outputs(split.val)) for each in (first, free))
        lead = with_tie.merit - without.merit
        return (
            first if lead > 2 * without.noise or (lead > 0 and with_tie.loss < _WORTH_THE_TIE * without.loss) else free
        )

    def _alone(
        self, encoder: FeatureEncoder, edges: EdgeEncoder | None, name: str, announce: Callable[[Plan], object]
    ) -> Fit:
        (seen, whole), problem, split = self._views(encoder, edges), self.problem, self.supervision.split
        trained = problem.train(self.recipe, seen, split.train, whole, split.val, self.label(name), announce)

        def model(refit: bool) -> tuple[NetworkMember, None]:
            member = NetworkMember.of(trained, whole, problem.objective.n_outputs)
            return self._refitted(member, trained.run, whole) if refit else member, None  # type: ignore[return-value]

        return Fit(
            encoder,
            seen,
            whole,
            trained.run,
            lambda rows: problem.outputs(trained, whole, rows),
            None,
            model,
            [trained.plan.describe()],
        )

    def searched(
        self, encoders: list[FeatureEncoder], edges: EdgeEncoder | None, candidates: dict[str, Recipe], effort: str
    ) -> Fit | None:
        """None if the graph is too large to train on whole."""
        assert isinstance(self.data, GraphData)
        search = NodeSearch(self.problem, self.data, *self._views(encoders[0], edges), self._splits(), self.label)
        if not search.fits(self.recipe) or not self._affords_trees():
            return None
        probe = None if len(encoders) == 1 else self.alone(encoders, None, "features")
        if current_session().has_stopped:
            return probe
        if (encoder := probe.encoder if probe else encoders[0]) is not encoders[0]:
            search = NodeSearch(self.problem, self.data, *self._views(encoder, edges), search.splits, self.label)
        is_blind = encoder.structure is None  # or else even a network without edges knows the graph
        with current_session().stopping_gently():
            search.run(
                {name if is_blind or name != NO_GRAPH else "mlp": each for name, each in candidates.items()}, effort
            )
        factors = search.blended(*search.entries)
        plain, listed = search.ensemble(factors, None), search.listed(factors)
        rivals = {"no_graph": NO_GRAPH, "trees": TREES}
        used = ", ".join(
            f"{row['name']} {row['share']:.0%}" for row in sorted(listed, key=lambda row: -row["share"]) if row["share"]
        )
        how = f"{len(search.splits)}-fold cross-validation" if len(search.splits) > 1 else "the validation rows"
        return Fit(
            encoder,
            search.seen,
            search.whole,
            search.entries[search.lead(factors)].runs[0],
            lambda rows: search.outputs(factors, rows),
            (np.concatenate([split.val for split in search.splits]), search.outputs(factors, None)),
            lambda refit: search.ensemble(factors, partial(self._refitted, whole=search.whole)) if refit else plain,
            [f"full-batch training of {len(listed)} candidates; by {how}, auto is {used}"],
            {key: partial(search.alone, name) for key, name in rivals.items() if name in search.entries},
            listed,
        )

    def _affords_trees(self) -> bool:
        n_outputs = self.problem.objective.n_outputs
        needed = (_TREE_BYTES + 40 * n_outputs) * self.data.graph.n_nodes + 2 * TREE_ROUNDS * 512 * n_outputs
        return isinstance(self.data, GraphData) and n_outputs <= _MOST_TREE_OUTPUTS and needed <= self.problem.budget

    def _splits(self) -> list[Split]:
        """Validation rows that are few, and not the user's choice, are pooled with the training rows and folded."""
        split = self.supervision.split
        if len(split.val) >= _FEW_VALIDATION_ROWS or self.supervision.has_stated_validation or self.inductive:
            return [split]
        rows = np.union1d(split.train, split.val)
        strata = self.problem.objective.strata(self.problem.labels[rows])
        parts = deal(strata, rows, [1 / _FOLDS] * _FOLDS, self.problem.seed)
        folds = [Split(rows[parts != part], rows[parts == part], split.test) for part in range(_FOLDS)]
        is_sound = all(len(each.val) and not np.isnan(self.problem.labels[each.train]).all(0).any() for each in folds)
        return folds if is_sound else [split]

    def held_out(self, fit: Fit) -> Predicted:
        """The validation and the test rows, with their predictions."""
        split, predictions = self.supervision.split, self.problem.objective.predictions
        parts = {"val": fit.validated} if fit.validated else {}
        wanted = {
            name: rows for name, rows in (("val", split.val), ("test", split.test)) if len(rows) and name not in parts
        }
        if wanted:
            outputs = fit.outputs(np.concatenate([*wanted.values()])).split([*map(len, wanted.values())])
            parts |= {name: (rows, own) for (name, rows), own in zip(wanted.items(), outputs, strict=True)}
        return {name: (rows, predictions(own)) for name, (rows, own) in parts.items()}

    def baselines(self, encoder: FeatureEncoder, fit: Fit, rows: np.ndarray) -> dict[str, list[np.ndarray]]:
        """Their predictions for the test rows, or else the validation rows. Without features, no graph is trivial."""
        problem, split, recipe = replace(self.problem, stated=frozenset()), self.supervision.split, MODELS["mlp"]
        objective, guesses = problem.objective, {}
        guesses["trivial"] = guesses["no_graph"] = objective.trivial(problem.labels[split.train], len(rows))
        if encoder.has_own_features and "no_graph" not in fit.rivals:
            is_same = fit.encoder is encoder and (
                self.recipe.row_norm == recipe.row_norm or isinstance(self.data, Store)
            )
            x = fit.whole.x if is_same else View.of(self.data, encoder, None, recipe.row_norm).x
            view = View(Graph.from_edges([], [], x.shape[0]), x)
            trained = problem.train(recipe, view, split.train, view, split.val, self.label("without the graph"))
            guesses["no_graph"] = objective.predictions(problem.outputs(trained, view, rows))
        if not fit.rivals and self._affords_trees():
            trees = TreeMember.fit(
                problem,
                fit.seen,
                split.train,
                fit.whole,
                split.val,
                TREE_ROUNDS if len(split.val) else _ROUNDS_UNWATCHED,
            )
            guesses["trees"] = objective.predictions(
                trees.outputs(fit.whole, rows, problem.device, problem.budget, None)
            )
        return guesses | {
            name: objective.predictions(rival(rows if len(split.test) else None)) for name, rival in fit.rivals.items()
        }

    def _refitted(self, member: Member, run: Run | None, whole: View) -> Member:
        """On every label, for as many epochs or rounds as the scored model kept. After Ctrl-C it stays as it is."""
        labels, rows = self.supervision.every_label()
        problem = replace(self.problem, labels=labels, stated=frozenset(["epochs", "learning_rate"]))
        if current_session().has_stopped:
            return member
        if isinstance(member, TreeMember):
            data: Any = self.data if member.labels else None
            return TreeMember.fit(problem, whole, rows, whole, rows[:0], len(member.forest.columns), data)
        assert run is not None
        recipe, view = replace(member.recipe, epochs=run.kept_epoch, patience=None), whole.for_recipe(member.recipe)
        trained = problem.train(recipe, view, rows, view, rows[:0], self.label("refit"))
        return member if current_session().has_stopped else replace(member, weights=weights_of(trained.network))
