"""``auto`` for nodes: race the portfolio, add boosted trees, and blend what is good."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal import ops
from vicinal.data import GraphData
from vicinal.data.splits import Split
from vicinal.models import Recipe
from vicinal.models.portfolios import NO_GRAPH
from vicinal.tasks.nodes.members import Ensemble, Member, NetworkMember, TreeMember
from vicinal.tasks.nodes.training import NodeProblem
from vicinal.training.loop import Run
from vicinal.training.plan import bytes_needed
from vicinal.training.search import Race, blend, candidate
from vicinal.training.session import current_session
from vicinal.training.view import View

TREES, TREES_WITH_LABELS = "trees", "trees with labels"
TREE_ROUNDS = 500
FEW_LABELS = 0.1  # as a share of the nodes
_WORK = {"low": 0, "normal": 6e11, "high": 2.5e12}  # multiply-adds, roughly, in forward passes
_SEEDS = {"low": 1, "normal": 3, "high": 6}  # of the leading recipe


@dataclass
class Entry:
    """A candidate: a member for each fold and seed, and their mean outputs for the held-out rows."""

    members: list[Member] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    was_dropped: bool = False

    @property
    def held_out(self) -> Tensor:
        return torch.stack(self.outputs).mean(0)


@dataclass
class NodeSearch:
    problem: NodeProblem
    data: GraphData
    seen: View
    whole: View
    splits: list[Split]  # one, or the folds of a cross-validation
    label: Callable[[str], str | None]
    entries: dict[str, Entry] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.labels = self.problem.labels[np.concatenate([split.val for split in self.splits])]
        self.judge = self.problem.objective.judge(self.problem.metric, self.labels, "cpu")
        self.race: Race[None] = Race(self._train)

    def run(self, candidates: dict[str, Recipe], effort: str) -> None:
        """The first candidate, the trees and the one without the graph always run; others while work is left."""
        session, left = current_session(), _WORK[effort]
        for name, recipe in candidates.items():
            is_owed = not self.entries or recipe.architecture is None
            if not session.has_stopped and (
                is_owed or (self._work(recipe, recipe.epochs) <= left and self.fits(recipe))
            ):
                trial = self.race.enter(name, recipe, must_finish=is_owed)
                self.entries[name].was_dropped = trial.was_dropped
                left -= self._work(recipe, len(trial.run.history))
        if session.has_stopped:
            return
        self._grow(TREES, None)
        if (
            len(self.splits) == 1
            and self.seen is self.whole
            and len(self.splits[0].train) > FEW_LABELS * self.data.graph.n_nodes
        ):
            self._grow(TREES_WITH_LABELS, self.data)
        leader, session.has_stopped = self.race.best, session.is_asked_to_stop
        for _ in range(1, _SEEDS[effort] if len(self.splits) == 1 else 1):
            left -= 3 * self._work(leader.recipe, len(leader.run.history))  # another seed is worth less than a recipe
            if left > 0 and not session.has_stopped:
                self._train(leader.recipe, leader.name)

    def fits(self, recipe: Recipe) -> bool:
        view = self.whole.for_recipe(recipe)
        with ops.seeded(0):
            network = recipe.network(view.x.shape[1], self.problem.objective.n_outputs, view.edge_width)
        return bytes_needed(recipe, view, network, training=True) <= self.problem.budget

    def _work(self, recipe: Recipe, epochs: int) -> float:
        """Counted, not timed, so that a seed repeats. A dense multiply-add costs a quarter of a sparse one."""
        graph, x = self.seen.graph, self.seen.x
        width = recipe.hidden * recipe.options.get("heads", 1)
        inputs = x.numel() / 4 if isinstance(x, Tensor) else x.pattern.n_entries
        in_layers = recipe.layers * (graph.n_edges + graph.n_nodes * (16 + width / 4))
        return width * (inputs + in_layers) * epochs * len(self.splits) * (2 if recipe.consistency else 1)

    def _train(self, recipe: Recipe, name: str) -> tuple[None, Run]:
        entry, members = self.entries.get(name, Entry()), list[Member]()
        seen = self.seen.for_recipe(recipe)
        whole = seen if self.seen is self.whole else self.whole.for_recipe(recipe)
        if len(self.splits) > 1:
            current_session().bar = -np.inf  # one small fold says too little
        for split in self.splits:
            if not members or not current_session().has_stopped:
                problem = replace(self.problem, seed=self.problem.seed + 1000 * len(entry.runs))
                trained = problem.train(recipe, seen, split.train, whole, split.val, self.label(name))
                entry.runs.append(trained.run)
            members.append(NetworkMember.of(trained, whole, problem.objective.n_outputs))
        if not (entry.members and current_session().has_stopped):  # a seed cut short would spoil the others
            self._enter(name, entry, members)
        return None, replace(entry.runs[-1], overall=self.judge(entry.held_out))

    def _grow(self, name: str, data: GraphData | None) -> None:
        members = [
            TreeMember.fit(self.problem, self.seen, each.train, self.whole, each.val, TREE_ROUNDS, data)
            for each in self.splits
        ]
        self._enter(name, Entry(), members)

    def _enter(self, name: str, entry: Entry, members: list[Any]) -> None:
        entry.members += members
        entry.outputs.append(
            torch.cat([self._outputs(each, split.val) for each, split in zip(members, self.splits, strict=True)])
        )
        self.entries[name] = entry

    def _outputs(self, member: Member, rows: np.ndarray) -> Tensor:
        return member.outputs(
            self.whole, rows, self.problem.device, self.problem.budget, np.arange(self.data.graph.n_nodes)
        )

    def outputs(self, factors: dict[str, float], rows: np.ndarray | None) -> Tensor:
        """Of a blend, for some rows; or for the held-out ones, each from the members that did not train on it."""
        entries = [(self.entries[name], factor) for name, factor in factors.items() if factor]
        if rows is None:
            return torch.stack([factor * entry.held_out for entry, factor in entries]).sum(0)
        parts = [
            factor / len(entry.members) * self._outputs(each, rows)
            for entry, factor in entries
            for each in entry.members
        ]
        return torch.stack(parts).sum(0)

    def alone(self, name: str, rows: np.ndarray | None) -> Tensor:
        return self.outputs(self.blended(name), rows)

    def blended(self, *names: str) -> dict[str, float]:
        factors = blend(
            self.problem.objective, self.problem.metric, self.labels, [self.entries[name].held_out for name in names]
        )
        return dict(zip(names, factors.tolist(), strict=True))

    def lead(self, factors: dict[str, float]) -> str:
        """The network that counts most in a blend."""
        return max(
            (name for name in factors if self.entries[name].runs),
            key=lambda name: (name != NO_GRAPH or factors[name] > 0, factors[name], name == self.race.best.name),
        )

    def ensemble(
        self, factors: dict[str, float], refit: Callable[[Member, Run | None], Member] | None
    ) -> tuple[NetworkMember, Ensemble]:
        """The leading network, which also gives the embeddings; and the rest."""
        portable = (
            self.blended(*(name for name in factors if name != TREES_WITH_LABELS))
            if factors.get(TREES_WITH_LABELS)
            else factors
        )
        members, table = [], []
        for name in dict.fromkeys(
            [self.lead(factors), *(name for name in factors if factors[name] or portable.get(name))]
        ):
            entry = self.entries[name]
            for at, member in enumerate(entry.members):
                members.append(refit(member, entry.runs[at] if entry.runs else None) if refit else member)
                table.append([each.get(name, 0) / len(entry.members) for each in (factors, portable)])
        first = members[0]
        assert isinstance(first, NetworkMember)
        return first, Ensemble(members[1:], *np.array(table).T)

    def listed(self, factors: dict[str, float]) -> list[dict[str, Any]]:
        objective, rows = self.problem.objective, []
        for name, entry in self.entries.items():
            value = objective.merit(
                self.problem.metric, self.labels, objective.predictions(entry.held_out)
            ) * objective.sign(self.problem.metric)
            rounds = [len(run.history) for run in entry.runs] or [len(each.forest.columns) for each in entry.members]  # type: ignore[union-attr]
            rows.append(candidate(name, value, sum(rounds), entry.was_dropped, factors[name] / sum(factors.values())))
        return rows
