"""Learn normal operation, and tell when and where it ends."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from vicinal.data.rules import Rules, remembered
from vicinal.data.signals import SignalData
from vicinal.data.signals.clock import Clock
from vicinal.data.signals.layout import SensorGraph
from vicinal.data.signals.series import Series
from vicinal.errors import InputError, check_range, listing
from vicinal.graph import Graph, estimation
from vicinal.models import FAULT_MODELS, Recipe
from vicinal.report.signals import FaultPicture, draw_faults
from vicinal.storage import PathLike, storable
from vicinal.tasks.findings import Findings
from vicinal.tasks.signals.base import SignalEstimator, check_signals, picture_of
from vicinal.tasks.signals.evidence import Alarm, Normal, Surprise
from vicinal.tasks.signals.forecasting import Stretch, train_forecaster
from vicinal.tasks.signals.windows import Cutter, Framing
from vicinal.training.loop import weights_of
from vicinal.training.scores import score_series

_HELD_OUT = 0.3
_LEAST_STEPS, _WINDOW = 30, 8


@storable("fault_model")
@dataclass(frozen=True)
class FaultModel:
    recipe: Recipe
    graph: SensorGraph
    normal: Normal
    surprise: Surprise | None
    alarm: Alarm | None  # None only until it is calibrated
    rules: Rules
    summary: list[str]
    scores: dict[str, Any]

    @cached_property
    def network(self) -> torch.nn.Module:
        return self.surprise.network(self.graph.graph) if self.surprise else torch.nn.Identity()

    def evidence(self, series: Series, device: torch.device, *, blames: bool = True) -> tuple[np.ndarray, np.ndarray]:
        errors = self.surprise.errors(self.network, series, device) if self.surprise else None
        statistics, suspicion = zip(*self.normal.evidence(series, errors, blames), strict=True)
        return np.concatenate(statistics), np.concatenate(suspicion, dtype=np.float32)


@dataclass(kw_only=True, eq=False, repr=False)
class FaultDetector(SignalEstimator):
    """Raises alarms, and names a sensor. Adds one keyword to :class:`SignalEstimator`.

    ``auto`` is fitted in closed form, and ``layers`` counts its lags. A forecasting ``model`` adds its errors.

    Args:
        false_alarm_rate: The share of normal steps that may raise an alarm.
    """

    false_alarm_rate: float = 0.01

    def fit(self, data: SignalData, calibrate: SignalData | None = None) -> Self:
        """Learn from normal operation. The threshold comes from ``calibrate``, more of it, or else its last 30%."""
        recipe, device, rate = self._recipe(FAULT_MODELS), self._device(), self.false_alarm_rate
        check_range("false_alarm_rate", rate, Real, 1e-6, 0.5)
        series, sensors, clock, summary = self._series(data)
        n_train, held_out, start = len(series), series, 0
        if calibrate is None:
            n_train = start = len(series) - round(_HELD_OUT * len(series))
        else:
            check_signals(calibrate)
            held_out = Series.of(calibrate, sensors, clock)
        if n_train < _LEAST_STEPS or len(held_out) - start < _LEAST_STEPS // 3:
            raise InputError(
                f"learning normal operation takes {_LEAST_STEPS} steps, and setting the threshold {_LEAST_STEPS // 3} "
                f"more; there are {n_train:,} and {len(held_out) - start:,}"
            )
        train, lags = series.head(n_train), recipe.layers if recipe.architecture == "linear" else 2
        with self._session(data):
            usual = "partial" if len(sensors) <= estimation.MAX_PARTIAL else "self-tuning"
            graph = self._graph(data, sensors, train.values, usual)
            normal = Normal.fit(train, clock, graph.graph, lags)
            constant = [name for name, varies in zip(sensors, normal.scaler.varies, strict=True) if not varies]
            summary += [
                graph.describe(),
                *[f"constant, so that any change is an alarm: {listing(constant)}"] * bool(constant),
            ]
            summary.append(f"{n_train:,} steps to learn from, and {len(held_out) - start:,} to set the threshold")
            if (len(held_out) - start) * rate < 3:
                summary.append(
                    f"that is few for a false-alarm rate of {rate:g}, so expect more alarms; see --calibrate"
                )
            self._say(summary)
            surprise = (
                None if recipe.architecture == "linear" else self._surprise(recipe, train, clock, graph.graph, normal)
            )
            model = FaultModel(recipe, graph, normal, surprise, None, remembered(data.rules), summary, {})
            parts = [series] if calibrate is None else [series, held_out]
            tests = np.concatenate([model.evidence(part, device, blames=False)[0] for part in parts])
            statistics = tests[n_train:]
            alarm = Alarm.fit(tests[:n_train], statistics, rate)
            raised = {"false_alarm_rate": 1.0 * (alarm.scores(statistics) > 1)}
            scores = {"model": self.model.lower(), "val": score_series(raised, np.ones(len(statistics)))}
            self.fitted_ = replace(model, alarm=alarm, scores=scores)
            if self.report is not None:
                self._findings = Findings(more={"Normal operation": self.plot(calibrate or data)})
        return self

    def _surprise(self, recipe: Recipe, train: Series, clock: Clock, graph: Graph, normal: Normal) -> Surprise:
        framing, device = Framing.fit(train, clock, _WINDOW, 1, None), self._device()
        stretch = Stretch(Cutter(framing, train, device), _WINDOW, len(train))
        network, run = train_forecaster(recipe, graph, stretch, None, "rmse", self.seed, self._label(self.model))
        surprise, self.history_ = Surprise(recipe, weights_of(network), framing, normal.scaler.scale), run.history
        spread = np.sqrt((surprise.errors(network, train, device) ** 2).mean(0))
        return replace(surprise, spread=normal.scaler.scale * np.where(spread > 0, spread, 1))

    def predict(self, data: SignalData) -> pl.DataFrame:
        """For each row: ``time``, ``score``, ``alarm`` (a score above 1) and the most suspect ``sensor``."""
        series, scores, suspicion = self._judged(data)
        column, rows = self.fitted_.normal.clock.time_column(data), series.places
        suspects = (
            pl.Series(self.sensors_).gather(suspicion.argmax(1)).set(pl.Series(np.isnan(series.values).all(1)), None)
        )
        times = np.arange(len(data)) if column is None else column
        return pl.DataFrame(
            {"time": times, "score": scores[rows], "alarm": scores[rows] > 1, "sensor": suspects.gather(rows)}
        )

    def suspicion(self, data: SignalData) -> pl.DataFrame:
        """For each row, a column for each sensor: the more, the better a fault there explains what was read."""
        series, _, suspicion = self._judged(data)
        return pl.DataFrame(suspicion[series.places], self.sensors_, orient="row")

    def plot(self, data: SignalData, path: PathLike | None = None) -> Any:
        """Draw the score, the most suspect sensors, and the graph coloured by suspicion. Returns the figure."""
        (series, scores, suspicion), graph = self._judged(data), self.fitted_.graph
        shares = suspicion / suspicion.sum(1, keepdims=True).clip(1e-30)
        picture = FaultPicture(
            self.fitted_.normal.clock.later(series.moments, 0 * series.ticks).to_numpy(),
            scores,
            series.values,
            shares[scores > 1].mean(0) if (scores > 1).any() else 0 * shares[0],
            picture_of(graph),
        )
        return draw_faults(picture, path)

    def _judged(self, data: SignalData) -> tuple[Series, np.ndarray, np.ndarray]:
        model = self._to_predict(data)
        series = Series.of(data, self.sensors_, model.normal.clock)
        self._say(series.notes)
        statistics, suspicion = model.evidence(series, self._device())
        return series, model.alarm.scores(statistics), suspicion
