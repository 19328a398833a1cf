"""One label or number for each whole signal on a fixed graph."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from vicinal import ops
from vicinal.data.linking import distinct_keys
from vicinal.data.rules import Rules, remembered
from vicinal.data.signals import SignalData
from vicinal.data.signals.layout import SensorGraph
from vicinal.data.signals.series import Scaler
from vicinal.data.supervision import Request
from vicinal.data.targets import Target, prediction_columns
from vicinal.errors import InputError
from vicinal.models import SIGNAL_MODELS, Recipe
from vicinal.models.portfolios import SIGNAL_PORTFOLIO
from vicinal.storage import storable
from vicinal.tasks.estimator import Classifier, restored
from vicinal.tasks.findings import Guesses, predicted
from vicinal.tasks.signals.base import SignalEstimator, check_signals
from vicinal.training.loop import Run, in_batches, train, weights_of
from vicinal.training.objectives import objective_for
from vicinal.training.search import Race, sharpen

_ROWS_AT_ONCE = 80_000  # a row is one sensor of one sample
_LEAST_STEPS = 300  # a small table gets more epochs
_MOST_LAYERS = 6  # each is twice as wide as the last


@storable("signal_model")
@dataclass(frozen=True)
class SignalModel:
    recipe: Recipe
    weights: dict[str, np.ndarray]
    graph: SensorGraph
    levels: list[np.ndarray]  # the clusters that are pooled
    scaler: Scaler
    targets: list[Target]
    rules: Rules
    summary: list[str]
    scores: dict[str, Any]

    def build(self) -> torch.nn.Module:
        positions = None if self.graph.positions is None else torch.tensor(self.graph.positions).float()
        return self.recipe.signal_network(
            self.graph.graph, self.levels, objective_for(self.targets).n_outputs, positions
        )

    @cached_property
    def network(self) -> torch.nn.Module:
        return restored(self.build, self.weights)

    def inputs(self, readings: np.ndarray, device: torch.device) -> Tensor:
        scaled = np.nan_to_num(self.scaler.standardised(readings).clip(-20, 20)) * self.scaler.varies
        return torch.from_numpy(np.ascontiguousarray(scaled, np.float32)).to(device)


@torch.no_grad()
def _outputs(network: torch.nn.Module, x: Tensor) -> Tensor:
    return torch.cat([network(part) for part in x.split(max(_ROWS_AT_ONCE // x.shape[1], 1))])


def _by_range(readings: np.ndarray) -> Scaler:
    """Columns are matched in range, not in spread, so that pixels or like sensors keep one scale, as filters assume."""
    own = Scaler.fit(readings)
    known = np.where(np.isnan(readings), own.mean, readings)
    least, low, high, most = np.quantile(known, [0, 0.001, 0.999, 1], axis=0)
    has_outliers = (most - least > 3 * (high - low)) & (low > least)
    low, span = np.where(has_outliers, low, least), np.where(has_outliers, high - low, most - least)
    span = np.where(span > 0, span, 1)
    unit = ((known - low) / span)[:, own.varies]
    if not unit.size:
        raise InputError("no sensor varies in the training rows, so there is nothing to learn")
    return replace(own, mean=low + span * np.median(unit), scale=span * unit.std())


def request_for(data: SignalData, target: Any, split: Any) -> Request:
    check_signals(data)
    return Request.of(data.table, len(data), target, split)


def _ids(data: SignalData, name: str | None) -> pl.Series:
    name = data.rules.id or data.table.find(name, "id")
    if name is None:
        return pl.int_range(len(data), eager=True).alias("")
    distinct_keys(data.table, data.table.column(name, " for --id"))
    return data.table.column(name)


@dataclass(kw_only=True, eq=False, repr=False)
class WholeSignalEstimator(SignalEstimator):
    def fit(self, data: SignalData, target: Any, split: Any = None) -> Self:
        """Train on a table with a row for each sample. ``target`` and ``split`` are as for the node estimators."""
        from vicinal.models.signals import hierarchy

        recipe, request, device = self._recipe(SIGNAL_MODELS), request_for(data, target, split), self._device()
        if recipe.layers > _MOST_LAYERS or recipe.skip or recipe.norm == "layer":
            raise InputError(
                f"a network for signals takes at most {_MOST_LAYERS} --layers, no --skip, and --norm batch or none"
            )
        ids, time = _ids(data, None), data.time_column()
        sensors, summary = data.sensors([*request.reserved, ids.name, "" if time is None else time.name])
        supervision = request.supervise(
            classification=self._kind == "classifier", seed=self.seed, needs_validation=recipe.patience is not None
        )
        (objective, metric), parts, readings = self._objective(supervision), supervision.split, data.readings(sensors)
        size = recipe.batch_size or int(np.clip(len(parts.train) // 16, 8, 64))

        def lengthened(recipe: Recipe) -> Recipe:
            epochs = self.epochs or max(recipe.epochs, min(_LEAST_STEPS * size // len(parts.train), 100))
            return replace(recipe, epochs=epochs, patience=epochs if self.patience == "auto" else recipe.patience)

        def trained(
            model: SignalModel, labels: np.ndarray, rows: np.ndarray, val: np.ndarray, label: str
        ) -> tuple[Any, Run]:
            loss, held_out = objective.batch_loss(labels, rows, device), x[val]
            judge = objective.judge(metric, labels[val], device) if len(val) and model.recipe.patience else None
            with ops.seeded(int(self.seed)):
                network = model.build().to(device)
                steps = in_batches(lambda part: loss(network(x[part]), part), rows, size, self.seed)
                validate = (lambda: judge(_outputs(network, held_out))) if judge else None
                return network, train(network, model.recipe, steps, validate, label=self._label(label))

        def guess(network: torch.nn.Module, rows: np.ndarray) -> list[np.ndarray]:
            return objective.predictions(_outputs(network, x[rows]))

        def rivals(rows: np.ndarray) -> Guesses:
            blind = race.without_graph(replace(best.recipe, architecture=None, options={}))
            return {"trivial": objective.trivial(labels[parts.train], len(rows)), "no_graph": guess(blind, rows)}

        def refit() -> torch.nn.Module:
            again = replace(model, recipe=replace(best.recipe, epochs=run.kept_epoch))
            network = trained(again, *supervision.every_label(), parts.val[:0], "refit")[0]
            sharpen(network.head, factor)
            return network

        with self._session(data, *supervision.arrays):
            graph = self._graph(data, sensors, readings[parts.train], "self-tuning", signed=True)
            summary = self._say([*summary, graph.describe(), *supervision.notes])
            rules = replace(remembered(data.rules), id=ids.name or None)
            levels = hierarchy(graph.graph, recipe.layers, self.seed)
            model = SignalModel(
                recipe, {}, graph, levels, _by_range(readings[parts.train]), supervision.targets, rules, summary, {}
            )
            x, labels = model.inputs(readings, device), supervision.labels
            race = Race(lambda each, name: trained(replace(model, recipe=each), labels, parts.train, parts.val, name))
            best = race.among(
                {name: lengthened(each) for name, each in self._candidates(recipe, SIGNAL_PORTFOLIO).items()}
            )
            network, run, model = best.result, best.run, replace(model, recipe=best.recipe)
            factor = self._calibrate(
                network.head, objective, labels[parts.val], lambda: _outputs(network, x[parts.val])
            )
            held_out = predicted(parts, partial(guess, network))
            scores = self._scored(objective, labels, held_out, rivals) | race.listed(objective.sign(metric))
            network = self._refitted(network, refit)
            summary += self._say([*race.remarks(), f"{self.model}: kept epoch {run.kept_epoch} of {len(run.history)}"])
            self.history_, self.fitted_ = run.history, replace(model, weights=weights_of(network), scores=scores)
            self._note(objective, metric, supervision, held_out)
        return self

    def predict(self, data: SignalData) -> pl.DataFrame:
        """A row for each sample: id, prediction and any probabilities. A missing reading counts as a usual one."""
        model, device = self._to_predict(data), self._device()
        outputs = _outputs(model.network.to(device), model.inputs(data.readings(self.sensors_), device))
        columns = prediction_columns(model.targets, objective_for(model.targets).predictions(outputs))
        return pl.DataFrame([_ids(data, model.rules.id).alias("id"), *columns])


@dataclass(kw_only=True, eq=False, repr=False)
class SignalClassifier(WholeSignalEstimator, Classifier):
    """Predicts the class of each whole signal. See :class:`SignalEstimator` for the keywords."""


@dataclass(kw_only=True, eq=False, repr=False)
class SignalRegressor(WholeSignalEstimator):
    """Predicts a number for each whole signal, or several. See :class:`SignalEstimator` for the keywords."""

    _kind = "regressor"
