"""Train one network to predict nodes, on the whole graph or on samples of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from vicinal import ops
from vicinal.graph import Graph
from vicinal.models import NodeNetwork, Recipe
from vicinal.ops.replay import Replayed
from vicinal.training.batches import Batcher
from vicinal.training.inference import exact_outputs, outputs_for
from vicinal.training.loop import Step, train
from vicinal.training.objectives import Objective
from vicinal.training.plan import Plan, Trained, bytes_needed
from vicinal.training.session import current_session
from vicinal.training.stopping import Validation
from vicinal.training.view import View

_MOST_SAMPLED_VALIDATION = 20_000
_SHARPENING = 2


@dataclass(frozen=True)
class NodeProblem:
    """Labels and rows go by the caller's numbers, whatever a view's own."""

    labels: np.ndarray
    objective: Objective
    metric: str
    seed: int
    device: torch.device
    budget: int
    stated: frozenset[str] = frozenset()  # the recipe's settings that the user gave

    def train(
        self,
        recipe: Recipe,
        seen: View,
        rows: np.ndarray,
        whole: View,
        val_rows: np.ndarray,
        label: str | None,
        announce: Callable[[Plan], object] = id,
    ) -> Trained[NodeNetwork]:
        """Train on the view ``seen`` and validate on ``whole``, which is the same one unless training is inductive."""
        team = current_session().team
        with ops.seeded(int(self.seed)):
            network = recipe.network(seen.x.shape[1], self.objective.n_outputs, seen.edge_width).to(self.device)
            plan = Plan.choose(recipe, whole, network, len(rows), self.budget, team.size if team.is_joined else None)
            announce(plan)
            recipe, is_same = plan.adapted(recipe, len(rows), set(self.stated)), seen is whole
            if plan.sampler is None:
                seen = (seen.localised(recipe.hidden) if recipe.architecture else seen).to(self.device)
                whole, rows = seen if is_same else whole.to(self.device), rows[np.argsort(seen.rows(rows))]
                step = self._whole_step(network, recipe, seen, rows)
                steps: Callable[[int, int], Iterator[Step]] = lambda *_: iter([step])  # noqa: E731
            else:
                steps = partial(
                    self._sampled_steps,
                    network,
                    plan,
                    seen,
                    rows,
                    self.objective.batch_loss(self.labels, rows, self.device),
                )
            validate = (
                self._validator(network, recipe, plan, whole, val_rows) if len(val_rows) and recipe.patience else None
            )
            run = train(network, recipe.for_rows(len(rows)), steps, validate, label=label, static=plan.sampler is None)
        return Trained(network, recipe, plan, run)

    def _whole_step(self, network: NodeNetwork, recipe: Recipe, view: View, rows: np.ndarray) -> Step:
        loss = self.objective.loss(self.labels[rows], self.device)
        if not recipe.consistency:
            outputs = outputs_for(network, view, rows)
            return lambda: loss(outputs())
        view, n_nodes = view.seen_by(network), view.graph.n_nodes
        picked = Graph.from_edges(view.rows(rows), np.arange(len(rows)), n_nodes, n_targets=len(rows))

        def step() -> Tensor:
            """Two passes under dropout should agree with their sharpened mean, as in GRAND (Feng et al. 2020)."""
            passes = [network(view.x, view.graph, view.edges).float() for _ in range(2)]
            first, second = (self.objective.expected(each)[0] for each in passes)
            with torch.no_grad():
                aim = self.objective.expected((first + second).clamp_(1e-12).log_() * _SHARPENING)[0]
            agreement = ((first - aim).square().sum() + (second - aim).square().sum()) / (2 * n_nodes)
            return (
                loss(ops.spmm(picked, passes[0])) + loss(ops.spmm(picked, passes[1]))
            ) / 2 + recipe.consistency * agreement

        return step

    def outputs(self, trained: Trained, view: View, rows: np.ndarray) -> Tensor:
        return exact_outputs(trained.network, trained.recipe, view, rows, self.budget)

    def _batches(
        self, network: NodeNetwork, plan: Plan, view: View, jobs: list[tuple[np.ndarray, int]]
    ) -> Iterator[Callable[[], Tensor]]:
        """For each list of nodes and key, a function that gives their outputs. Other threads sample and gather."""
        from vicinal.sampling.base import ahead

        batcher = Batcher(network, plan, view, self.device)
        return ahead(lambda job: batcher.prepare(*job), jobs)

    def _sampled_steps(
        self,
        network: NodeNetwork,
        plan: Plan,
        view: View,
        rows: np.ndarray,
        loss: Callable[[Tensor, np.ndarray], Tensor],
        epoch: int,
        first: int,
    ) -> Iterator[Step]:
        """The ranks of a team share out each batch, so their steps are those that one process would take."""
        team, random = current_session().team, np.random.default_rng([self.seed, epoch])
        batches = np.array_split(random.permutation(rows), -(-len(rows) // plan.batch_size))
        keys = random.integers(2**62, size=len(batches)).tolist()
        jobs = [(team.share(batch), key + team.rank) for batch, key in zip(batches, keys, strict=True)][first:]

        def step(outputs: Callable[[], Tensor], own: np.ndarray, batch: np.ndarray) -> Tensor:
            return loss(outputs(), own) * (len(own) / len(batch))

        for outputs, (own, _), batch in zip(
            self._batches(network, plan, view, jobs), jobs, batches[first:], strict=True
        ):
            yield partial(step, outputs, own, batch)

    def _validator(
        self, network: NodeNetwork, recipe: Recipe, plan: Plan, view: View, rows: np.ndarray
    ) -> Callable[[], Validation]:
        """Exact if the graph fits in memory; otherwise on one fixed sample of the rows and their neighbours."""
        if plan.sampler is None or bytes_needed(recipe, view, network, training=False) <= self.budget:
            outputs = Replayed(outputs_for(network, view.to(self.device), rows))
            judge = self.objective.judge(self.metric, self.labels[rows], self.device)
            return lambda: judge(outputs())
        team = current_session().team
        rows = np.random.default_rng(self.seed).permutation(rows)[:_MOST_SAMPLED_VALIDATION]
        judge = self.objective.judge(self.metric, self.labels[rows], self.device)
        shares = [team.share(part) for part in np.array_split(np.arange(len(rows)), -(-len(rows) // plan.batch_size))]
        plan = replace(plan, fanouts=(None,) * len(plan.fanouts)) if plan.sampler == "layers" else plan

        def validate() -> Validation:
            result = torch.zeros(len(rows), self.objective.n_outputs, device=self.device)
            for share, outputs in zip(
                shares, self._batches(network, plan, view, [(rows[each], 0) for each in shares]), strict=True
            ):
                result[share] = outputs()
            return judge(team.sum_(result))

        return validate
