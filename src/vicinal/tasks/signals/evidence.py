"""From a series to evidence of a fault. A time's evidence depends on no later one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from vicinal.data.signals.clock import Clock
from vicinal.data.signals.series import Scaler, Series
from vicinal.graph import Graph
from vicinal.models import Recipe
from vicinal.storage import storable
from vicinal.tasks.estimator import restored
from vicinal.tasks.signals.forecasting import guesser, pieces
from vicinal.tasks.signals.relations import Relations
from vicinal.tasks.signals.windows import Cutter, Framing

SPANS = (1, 6, 24)  # steps that are averaged: one for spikes, many for drifts
_MOST_AVERAGED = 6.0  # spreads; a spike must not raise the means after it for long
_CAUTION = 1.5  # the tail, too, is estimated from few rows
_CELLS_AT_ONCE = 1 << 21


def lagged(series: Series, scaler: Scaler, times: np.ndarray, lags: int) -> np.ndarray:
    """(times, lags + 1, sensors), standardised; NaN where there is no reading."""
    found, is_exact = series.at(times, -np.arange(lags + 1))
    return np.where(is_exact[..., None], scaler.standardised(series.values[found]), np.nan).clip(-1e6, 1e6)


@storable("surprise")
@dataclass(frozen=True)
class Surprise:
    """A network that forecasts one step, and the spread of its errors in training."""

    recipe: Recipe
    weights: dict[str, np.ndarray]
    framing: Framing
    spread: np.ndarray

    def network(self, graph: Graph) -> torch.nn.Module:
        return restored(lambda: self.recipe.forecasting_network(self.framing.sizes, graph), self.weights)

    def errors(self, network: torch.nn.Module, series: Series, device: torch.device) -> np.ndarray:
        """(times, sensors); 0 until a window is full, and after a skipped step."""
        cutter, errors = Cutter(self.framing, series, device), np.zeros(series.values.shape)
        guess = guesser(network.to(device), cutter)
        for part in pieces(cutter, np.arange(self.framing.window - 1, len(series) - 1)):
            errors[part + 1] = np.nan_to_num(cutter.truth(part, len(series)) - guess(part))[:, 0] / self.spread
        return errors


@storable("normal_operation")
@dataclass(frozen=True)
class Normal:
    """Three views of each reading: by itself, beside its neighbours' readings, and after the steps before."""

    clock: Clock
    scaler: Scaler
    views: list[Relations]
    spreads: np.ndarray  # (views, spans, sensors): of the averaged residuals in training

    @staticmethod
    def fit(train: Series, clock: Clock, graph: Graph, lags: int) -> Normal:
        scaler, n = Scaler.fit(train.values), graph.n_nodes
        past = lagged(train, scaler, np.arange(len(train))[-max(20 * _CELLS_AT_ONCE // (n * (lags + 1)), 500) :], lags)
        alone = Relations(np.arange(n + 1), np.arange(n), 1.0 * np.isfinite(train.values).any(0), 0)
        views = [
            alone,
            *(Relations.fit(past[:, :depth], graph) for depth in (1, lags + 1) if graph.n_edges or depth > 1),
        ]
        squares = np.array([[(mean**2).mean(0) for mean in _averaged(view.residuals(past))] for view in views])
        return Normal(clock, scaler, views, np.maximum(np.sqrt(squares), np.array(SPANS)[:, None] ** -0.5))

    def evidence(
        self, series: Series, errors: np.ndarray | None, blames: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some times at a time: test statistics (times, tests), and each sensor's suspicion (times, sensors).

        ``errors`` are those of a network, which make one more view. Unless it ``blames``, no sensor is suspected.
        """
        step, lags = max(_CELLS_AT_ONCE // series.values.shape[1], 4 * SPANS[-1]), self.views[-1].lags
        for start in range(0, len(series), step):
            times = np.arange(max(start - SPANS[-1], 0), min(start + step, len(series)))
            past, own = lagged(series, self.scaler, times, lags), slice(start - times[0], None)
            residuals = [view.residuals(past) for view in self.views]
            tests = [
                mean[own] / spread
                for each, spreads in zip(residuals, self.spreads, strict=True)
                for mean, spread in zip(_averaged(each), spreads, strict=True)
            ]
            suspicion = np.zeros((len(tests[0]), 0))
            if blames:
                suspicion = np.where(np.isnan(past[own, 0]), 0, self._suspicion(residuals, tests, own))
            if errors is not None:
                tests += [mean[own] * span**0.5 for mean, span in zip(_averaged(errors[times]), SPANS, strict=True)]
            statistics = [each for test in tests for each in (np.sqrt((test**2).mean(1)), abs(test).max(1))]
            yield np.array(statistics).T, suspicion

    def _suspicion(self, residuals: list[np.ndarray], tests: list[np.ndarray], own: slice) -> np.ndarray:
        """The sensor is sought over the span that shows the most."""
        peaks = np.reshape([abs(test).max(1) for test in tests], (len(self.views), len(SPANS), -1))
        clearest, suspicion = peaks.max(0).argmax(0), np.zeros(tests[0].shape)
        for view, each, spreads in zip(self.views, residuals, self.spreads, strict=True):
            for at, span in enumerate(SPANS):
                suspicion[clearest == at] += view.blame(_trailing_mean(each, span)[own][clearest == at], spreads[at])
        return suspicion


def _averaged(residuals: np.ndarray) -> list[np.ndarray]:
    limited = residuals.clip(-_MOST_AVERAGED, _MOST_AVERAGED)
    return [_trailing_mean(limited, span) if span > 1 else residuals for span in SPANS]


def _trailing_mean(values: np.ndarray, span: int) -> np.ndarray:
    sums = values.cumsum(0)
    sums[span:] = sums[span:] - sums[:-span]
    return sums / span


@storable("alarm")
@dataclass(frozen=True)
class Alarm:
    """Puts the tests on one footing by held-out normal rows. A score above 1 is an alarm."""

    usual: np.ndarray
    high: np.ndarray
    threshold: float

    @staticmethod
    def fit(trained_on: np.ndarray, held_out: np.ndarray, rate: float) -> Alarm:
        """High scores come in runs, so n rows hold far fewer independent ones, m. New rows then pass their quantile
        at about ``rate + 1 / m``, which a step further along an exponential tail makes up for.
        """
        both = np.concatenate([trained_on, held_out])
        usual, high = np.maximum(*(np.quantile(each, [0.5, 0.95], axis=0) for each in (held_out, both)))
        alarm = Alarm(usual, np.maximum(high, 1.1 * usual + 1e-3), 1.0)
        scores, every = alarm.scores(held_out), alarm.scores(both)
        is_high = every > (base := np.quantile(every, 0.9))
        n_runs = 1 + (np.diff(np.flatnonzero(is_high)) > SPANS[1]).sum()
        n_independent = len(scores) * n_runs / max(is_high.sum(), 1)
        tail = np.median(every[is_high] - base) / np.log(2) if is_high.any() else 0
        quantile = np.quantile(scores, 1 - rate, method="higher")
        return replace(alarm, threshold=max(quantile + _CAUTION * tail * np.log1p(1 / (rate * n_independent)), 1e-3))

    def scores(self, statistics: np.ndarray) -> np.ndarray:
        return ((statistics - self.usual) / (self.high - self.usual)).max(1).clip(0) / self.threshold
