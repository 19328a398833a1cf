"""Predict a column of the edge table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from vicinal.data import GraphData
from vicinal.data.columns import ColumnEncoder
from vicinal.data.known_labels import KnownLabels
from vicinal.data.link_splits import pair_numbers
from vicinal.data.rules import remembered
from vicinal.data.splits import Split
from vicinal.data.supervision import Request
from vicinal.errors import InputError
from vicinal.models import EDGE_MODELS, PairNetwork, Recipe
from vicinal.models.portfolios import EDGE_PORTFOLIO
from vicinal.tasks.estimator import Classifier
from vicinal.tasks.findings import Guesses, predicted, scatter_of, some_of
from vicinal.tasks.one_graph import OneGraphEstimator, check_graph_data
from vicinal.tasks.pairs.edge_model import EdgeInputs, EdgeModel, Sight, Sights, in_order, outputs_of
from vicinal.tasks.pairs.training import Lesson, PairProblem, Pairs, node_vectors
from vicinal.training.loop import Run, weights_of
from vicinal.training.objectives import Objective
from vicinal.training.plan import Plan, Trained
from vicinal.training.search import Race, sharpen


@dataclass(frozen=True)
class _Fitter:
    problem: PairProblem
    labels: np.ndarray
    objective: Objective
    metric: str

    def outputs(self, sights: Sights, rows: np.ndarray) -> Callable[[PairNetwork], torch.Tensor]:
        seen = [(places, sights.of(rows[places], fold)) for places, fold in sights.by_fold(rows)]
        return lambda network: in_order(
            [(at, outputs_of(network, sights.recipe, sight, self.problem.budget)) for at, sight in seen]
        )

    def _lesson(self, sight: Sight, rows: np.ndarray) -> Lesson:
        def pairs(examples: np.ndarray, key: int) -> Pairs:
            features = None if sight.features is None else sight.features[examples]
            return Pairs(*sight.ends[:, examples], features, lambda outputs: loss(outputs, examples))  # type: ignore[call-arg]

        loss = self.objective.batch_loss(self.labels[rows], np.arange(len(rows)), self.problem.device)
        return Lesson(sight.view, len(rows), pairs)

    def train(
        self,
        sights: Sights,
        recipe: Recipe,
        rows: np.ndarray,
        val_rows: np.ndarray,
        label: str | None,
        announce: Callable[[Plan], object] = id,
    ) -> tuple[Trained, list[int]]:
        """With the widths of the inputs. The recipe must take the inputs that the sights' own does."""
        seen = [(sights.of(rows[at], fold), rows[at]) for at, fold in sights.by_fold(rows)]
        view, _, features = seen[0][0]
        nodes, edges, own = widths = [view.x.shape[1], view.edge_width, 0 if features is None else features.shape[1]]
        validate = None
        if len(val_rows):
            outputs = self.outputs(sights, val_rows)
            judge = self.objective.judge(self.metric, self.labels[val_rows], "cpu")
            validate = lambda network: judge(outputs(network))  # noqa: E731

        def build() -> PairNetwork:
            return recipe.pair_network(nodes, edges, own, self.objective.n_outputs, False, sights.data.is_ordered)

        return self.problem.train(
            recipe, build, [self._lesson(*each) for each in seen], validate, label, announce
        ), widths


@dataclass(kw_only=True, eq=False, repr=False)
class EdgeEstimator(OneGraphEstimator):
    """Adds one keyword to :class:`OneGraphEstimator`.

    Args:
        known_labels: Whether the training labels of other pairs of nodes are inputs. The model file then holds them.
    """

    known_labels: bool = True

    def fit(self, data: GraphData, target: Any, split: Any = None) -> Self:
        """Train, and score on the held-out rows. ``target`` and ``split`` are as for nodes, but of the edge table.

        A random split keeps all the rows between two nodes together.
        """
        data, request = request_for(data, target, split)
        recipe, device, summary = self._recipe(EDGE_MODELS), self._device(), self._say(data.summary())
        supervision = request.supervise(
            classification=self._kind == "classifier",
            seed=self.seed,
            needs_validation=recipe.patience is not None,
            groups=pair_numbers(data.row_ends),
        )
        (objective, metric), parts, table = self._objective(supervision), supervision.split, data.row_table
        nodes, edges, notes = self._encoders(data, request.reserved, recipe, otherwise="structure")
        excluded = {table.find(name) for name in [*request.reserved, *(data.rules.ignore or [])]}
        rows, row_notes = ColumnEncoder.fit(table, [name for name in table.columns if name not in excluded], data.rules)
        summary += self._say([*dict.fromkeys([*notes, *(f"edge {note}" for note in row_notes)]), *supervision.notes])

        def sights(labels: np.ndarray, known: np.ndarray, recipe: Recipe) -> Sights:
            values = (
                KnownLabels.of(data, known, objective.as_numbers(labels[known]), self.seed)
                if self.known_labels
                else None
            )
            return Sights(data, EdgeInputs(nodes, edges, rows, values), recipe)

        problem = PairProblem(self.seed, device, self._budget(data, device), self._stated())
        fitter = _Fitter(problem, supervision.labels, objective, metric)
        seen = sights(supervision.labels, parts.train, recipe)

        def attempt(recipe: Recipe, name: str) -> tuple[tuple[Trained, list[int]], Run]:
            announce = id if race.trials else self._announce
            result = fitter.train(seen, recipe, parts.train, parts.val, self._label(name), announce)
            return result, result[0].run

        def outputs(rows: np.ndarray) -> torch.Tensor:
            return fitter.outputs(seen, rows)(trained.network)

        def refit() -> tuple[Trained, Sights]:
            labels, everything = supervision.every_label()
            again = sights(labels, everything, replace(trained.recipe, epochs=trained.run.kept_epoch, patience=None))
            refitter = replace(fitter, labels=labels, problem=problem.exactly())
            refitted = refitter.train(again, again.recipe, everything, everything[:0], self._label("refit"))[0]
            if refitted.network.mlp is not None:
                sharpen(refitted.network.mlp.output, factor)
            return refitted, again

        with self._session(data, *supervision.arrays), data.naming_edges():
            race = Race(attempt)
            trained, widths = race.among(self._candidates(recipe, EDGE_PORTFOLIO)).result
            remarks = self._say(
                self._remarks(data, nodes, trained.network.encoder, recipe, trained.run, []) + race.remarks()
            )
            factor, decoder = 1.0, trained.network.mlp
            if decoder is not None:
                factor = self._calibrate(
                    decoder.output, objective, fitter.labels[parts.val], lambda: outputs(parts.val)
                )
            held_out = predicted(parts, lambda rows: objective.predictions(outputs(rows)))
            scores = self._scored(objective, fitter.labels, held_out, partial(self._baselines, fitter, seen, parts))
            final, seen = self._refitted((trained, seen), refit)
            self.history_ = trained.run.history
            self.fitted_ = EdgeModel(
                recipe=trained.recipe,
                weights=weights_of(final.network),
                targets=supervision.targets,
                rules=remembered(data.rules),
                inputs=seen.inputs,
                widths=widths,
                weighted=data.has_weights,
                summary=[*summary, trained.plan.describe(), *remarks],
                scores=scores | race.listed(objective.sign(metric)),
            )
            scatter = None
            if self.report is not None:
                vectors = node_vectors(trained.network, recipe, seen.of(parts.train[:1], -1).view, problem.budget)
                scatter = scatter_of("nodes", vectors[some_of(data.graph.n_nodes)])
            self._note(objective, metric, supervision, held_out, scatter)
        return self

    def predict(self, data: GraphData) -> pl.DataFrame:
        """A row for every row of the edge table: its two ends, the prediction and each class's probability."""
        data, device = self._as_in_training(data), self._device()
        if not data.row_ends.size:
            raise InputError("there are no edges to predict for")
        sights, known = Sights(data, self.fitted_.inputs, self.fitted_.recipe), self.fitted_.inputs.known
        if sights.labels is not None and len(sights.labels.folds) < len(known.folds):
            self._say(
                [f"these data have {len(sights.labels.folds):,} of the {len(known.folds):,} edges labelled in training"]
            )
        return self.fitted_.predict(sights, device, self._budget(data, device))

    def _baselines(self, fitter: _Fitter, seen: Sights, parts: Split, rows: np.ndarray) -> Guesses:
        """Without the graph, a row has its own columns and those of its two ends."""
        objective, inputs = fitter.objective, seen.inputs
        trivial = no_graph = objective.trivial(fitter.labels[parts.train], len(rows))
        if inputs.nodes.has_own_features or not inputs.rows.is_empty:
            own = replace(inputs, nodes=replace(inputs.nodes, structure=None, communities=None), edges=None, known=None)
            blind = Sights(seen.data, own, EDGE_MODELS["mlp"])
            fitter = replace(fitter, problem=replace(fitter.problem, stated=frozenset()))
            trained, _ = fitter.train(blind, blind.recipe, parts.train, parts.val, self._label("without the graph"))
            no_graph = objective.predictions(fitter.outputs(blind, rows)(trained.network))
        return {"trivial": trivial, "no_graph": no_graph}


@dataclass(kw_only=True, eq=False, repr=False)
class EdgeClassifier(EdgeEstimator, Classifier):
    """Predicts each edge row's class, for one target or several. See :class:`EdgeEstimator` for the keywords."""


@dataclass(kw_only=True, eq=False, repr=False)
class EdgeRegressor(EdgeEstimator):
    """Predicts a number for each edge row, or several. See :class:`EdgeEstimator` for the keywords."""

    _kind = "regressor"


def request_for(data: GraphData, target: Any, split: Any) -> tuple[GraphData, Request]:
    """The data, read again if a target had been taken for the weight; and the targets and the split."""
    check_graph_data(data)
    request = Request.of(data.row_table, data.row_ends.shape[1], target, split)
    if data.rules.weight and data.row_table.find(data.rules.weight) in map(data.row_table.find, request.reserved):
        data = data.unweighted_by(data.rules.weight)
    return data, request
