"""Fit a recipe and its baselines to one split of a collection. What no label touches is worked out once."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from vicinal import ops
from vicinal.data.graphs import GraphSet
from vicinal.data.graphs.encoding import SetEncoder
from vicinal.data.splits import Split
from vicinal.models import GRAPH_MODELS, GraphPredictor, Packed, Recipe
from vicinal.tasks.graphs.model import blended, for_network
from vicinal.tasks.graphs.training import GraphProblem, Shape, over_batches
from vicinal.training.loop import Run
from vicinal.training.ridge import BLENDED, SUBTREE, KernelRidge
from vicinal.training.search import Race, sharpen, sharpness
from vicinal.training.similarity import Profiles, label_columns

_KERNEL_SHARES = (0.5, 0.3, 0.7, 0.1, 0.9)  # in order of preference
_ROWS_FOR_ANY_SHARE = 200  # fewer validation rows choose only among the first three


@dataclass(frozen=True)
class Trained:
    recipe: Recipe
    network: GraphPredictor
    run: Run
    ridge: KernelRidge | None
    kernel_share: float
    sharpness: float = 1.0
    listed: dict[str, Any] = field(default_factory=dict)  # the candidates that it was chosen from


@dataclass(frozen=True)
class Fitter:
    graphs: GraphSet
    encoder: SetEncoder
    candidates: dict[str, Recipe]  # all of which take the same inputs
    device: torch.device
    calibrates: bool
    _prepared: dict[int, Packed] = field(default_factory=dict)

    @cached_property
    def encoded(self) -> Packed:
        return self.encoder.encode(self.graphs)

    @cached_property
    def plain(self) -> Packed:
        """With only the user's own features."""
        is_plain = self.encoder.descriptors is None and self.encoder.nodes.structure is None
        return self.encoded if is_plain else self.encoder.unenriched().encode(self.graphs)

    def prepared(self, recipe: Recipe) -> Packed:
        if recipe.layers not in self._prepared:
            graphs = for_network(self.encoded, recipe, self.device)
            with ops.seeded(0):
                self._prepared[recipe.layers] = Shape.of(graphs).network(recipe, 1).encoder.prepared(graphs)
        return self._prepared[recipe.layers]

    @cached_property
    def label_columns(self) -> list[np.ndarray]:
        """The user's own features come first, so their columns are the same with and without the added ones."""
        own = self.plain.x if self.encoder.nodes.has_own_features else None
        return [label_columns(own), label_columns(self.plain.edges)]

    @cached_property
    def profiles(self) -> Profiles:
        return Profiles.of(self.encoded, *self.label_columns, unary=True)

    @cached_property
    def subtrees(self) -> Profiles:
        return Profiles.of(self.plain, *self.label_columns, unary=False)

    def fit(self, problem: GraphProblem, split: Split, label: str | None) -> Trained:
        race = Race(lambda recipe, name: problem.train(recipe, self.prepared(recipe), split.train, split.val, label))
        best, factor = race.among(self.candidates), 1.0
        if self.calibrates and len(split.val):
            factor = sharpness(
                problem.objective,
                problem.labels[split.val],
                over_batches(best.result, self.prepared(best.recipe), split.val),
            )
            sharpen(best.result.head, factor)
        listed = race.listed(problem.objective.sign(problem.metric))
        ridge = self._ridge(best.recipe, problem, split.train)
        trained = Trained(best.recipe, best.result, best.run, ridge, _KERNEL_SHARES[0], factor, listed)
        if trained.ridge is None or not len(split.val):
            return trained
        both, objective = self._opinions(trained, problem, split.val), problem.objective

        def merit(share: float) -> float:
            return objective.merit(objective.loss_metric, problem.labels[split.val], blended(*both, share))

        return replace(
            trained, kernel_share=max(_KERNEL_SHARES[: None if len(split.val) >= _ROWS_FOR_ANY_SHARE else 3], key=merit)
        )

    def refit(self, problem: GraphProblem, rows: np.ndarray, like: list[Trained], label: str | None) -> Trained:
        """With nothing held out, and the median of the choices that validation made before."""
        recipe = max((each.recipe for each in like), key=[each.recipe for each in like].count)
        choices = [(each.run.kept_epoch, each.kernel_share, each.sharpness) for each in like if each.recipe == recipe]
        epochs, share, factor = np.median(choices, 0).tolist()
        network, run = problem.train(
            replace(recipe, epochs=round(epochs), patience=None), self.prepared(recipe), rows, rows[:0], label
        )
        sharpen(network.head, factor)
        return Trained(recipe, network, run, self._ridge(recipe, problem, rows), share)

    def predict(self, trained: Trained, problem: GraphProblem, rows: np.ndarray) -> list[np.ndarray]:
        return blended(*self._opinions(trained, problem, rows), trained.kernel_share)

    def baselines(self, problem: GraphProblem, split: Split, rows: np.ndarray) -> dict[str, list[np.ndarray]]:
        """The predictions for some rows of the trivial guess, a network blind to the edges, and the subtree kernel."""
        objective, recipe = problem.objective, GRAPH_MODELS["mlp"]
        blind = for_network(self.plain, recipe, self.device)
        network, _ = problem.train(recipe, blind, split.train, split.val, None)
        seen = np.union1d(split.train, split.val if len(split.test) else split.train)  # it needs no validation rows
        ridge = KernelRidge.fit(self.subtrees, problem.labels, seen, objective, SUBTREE, problem.seed)
        return {
            "trivial": objective.trivial(problem.labels[split.train], len(rows)),
            "no_graph": objective.predictions(over_batches(network, blind, rows)),
            "wl_kernel": objective.predictions(ridge.outputs(self.subtrees, rows)),
        }

    def _ridge(self, recipe: Recipe, problem: GraphProblem, rows: np.ndarray) -> KernelRidge | None:
        if not recipe.enriched:
            return None
        return KernelRidge.fit(self.profiles, problem.labels, rows, problem.objective, BLENDED, problem.seed)

    def _opinions(
        self, trained: Trained, problem: GraphProblem, rows: np.ndarray
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The network's predictions, and the kernel's if there is one."""
        own = problem.objective.predictions(over_batches(trained.network, self.prepared(trained.recipe), rows))
        return own, own if trained.ridge is None else problem.objective.predictions(
            trained.ridge.outputs(self.profiles, rows)
        )
