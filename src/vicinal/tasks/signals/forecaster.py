"""Forecast every sensor several steps ahead."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from vicinal.data.rules import Rules, remembered
from vicinal.data.signals import SignalData
from vicinal.data.signals.clock import Clock
from vicinal.data.signals.layout import SensorGraph
from vicinal.data.signals.seasons import find_season
from vicinal.data.signals.series import Series
from vicinal.errors import InputError, check_choice, check_range
from vicinal.models import FORECAST_MODELS, Recipe
from vicinal.models.portfolios import FORECAST_PORTFOLIO
from vicinal.report.signals import ForecastPicture, draw_forecasts
from vicinal.storage import PathLike, storable
from vicinal.tasks.estimator import restored
from vicinal.tasks.findings import Findings
from vicinal.tasks.signals.base import SignalEstimator
from vicinal.tasks.signals.forecasting import Guess, Stretch, guesser, pieces, train_forecaster
from vicinal.tasks.signals.windows import Cutter, Framing
from vicinal.training.loop import Run, weights_of
from vicinal.training.search import Race

MAX_STEPS = 4096  # in a window, and ahead
_WINDOW = 12
_LEVELS = np.linspace(0, 1, 401)
_SCORED_INTERVAL = 0.9
_DRAWN_SENSORS, _DRAWN_STEPS = 4, 400


@storable("error_spread")
@dataclass(frozen=True)
class ErrorSpread:
    """The validation errors: each sensor's size, and for each step ahead their quantiles in that size."""

    sizes: np.ndarray
    quantiles: np.ndarray  # (levels, horizon)

    @staticmethod
    def of(errors: np.ndarray) -> ErrorSpread:
        known = np.isfinite(errors)
        totals, counts = np.nansum(abs(errors), (0, 1)), known.sum((0, 1))
        sizes = np.where(counts > 0, totals / counts.clip(1), totals.sum() / counts.sum())
        steps = [step[np.isfinite(step)] for step in (errors / np.where(sizes > 0, sizes, np.nan)).swapaxes(0, 1)]
        pooled = np.concatenate([*steps, [0]])
        return ErrorSpread(sizes, np.array([np.quantile(step if len(step) else pooled, _LEVELS) for step in steps]).T)

    def bounds(self, share: float) -> np.ndarray:
        """(2, horizon, sensors): what to add to a forecast for the two ends of its interval."""
        ends = np.array([np.interp([(1 - share) / 2, (1 + share) / 2], _LEVELS, step) for step in self.quantiles.T]).T
        return np.stack([ends[0].clip(max=0), ends[1].clip(0)])[..., None] * self.sizes


@storable("forecast_model")
@dataclass(frozen=True)
class ForecastModel:
    recipe: Recipe
    weights: dict[str, np.ndarray]
    graph: SensorGraph
    framing: Framing
    spread: ErrorSpread
    rules: Rules
    summary: list[str]
    scores: dict[str, Any]

    @cached_property
    def network(self) -> torch.nn.Module:
        return restored(lambda: self.recipe.forecasting_network(self.framing.sizes, self.graph.graph), self.weights)


@dataclass(kw_only=True, eq=False, repr=False)
class Forecaster(SignalEstimator):
    """Forecasts every sensor. Adds these keywords to :class:`SignalEstimator`.

    Args:
        horizon: The steps ahead.
        window: The steps that a forecast looks back. By default 12 or the horizon, and the readings a season before.
        season: The steps in a season. By default it is found in the training rows.
        val_share, test_share: Of the steps. The last ones are for testing, and those before them for validation.
    """

    horizon: int = 1
    window: int | None = None
    season: int | None = None
    val_share: float = 0.1
    test_share: float = 0.2

    def fit(self, data: SignalData, split: str | None = None) -> Self:
        """Train on the earliest rows, and score on the latest. ``split`` names a column of train, val and test."""
        recipe, metric = self._recipe(FORECAST_MODELS), self.metric or "mae"
        check_choice("--metric", metric, ("mae", "rmse"))
        for name, most in (("horizon", MAX_STEPS), ("window", MAX_STEPS), ("season", 2**31)):
            if getattr(self, name) is not None or name == "horizon":
                check_range(name, getattr(self, name), Integral, 1, most)
        series, sensors, clock, summary = self._series(data, split)
        n_train, n_seen = series.ends_of_parts(data, split, self.val_share, self.test_share)
        framing, season = self._framing(data, series, clock, n_train)
        cutter, window = Cutter(framing, series, self._device()), framing.window
        training, val, test = (
            Stretch(cutter, *ends) for ends in ((window, n_train), (n_train, n_seen), (n_seen, len(series)))
        )
        if not any(np.isfinite(errors).any() for errors in val.errors(lambda _: np.zeros(1))):
            raise InputError(f"{data.table.name} has no readings in its validation rows; see --val-share")

        with self._session(data) as session:
            graph = self._graph(data, sensors, series.values[:n_train], "lagged")
            seasonal = [f"the readings {season} steps before"] * bool(framing.season)
            inputs = [f"the last {window} steps", *seasonal, *framing.cycles]
            summary += [graph.describe(), f"inputs: {', '.join(inputs)}"]
            summary.append(f"split by time: {n_train:,} train, {n_seen - n_train:,} val, {len(series) - n_seen:,} test")
            self._say(summary)

            def trained(
                recipe: Recipe, name: str, on: Stretch = training, val: Stretch | None = val
            ) -> tuple[Any, Run]:
                return train_forecaster(recipe, graph.graph, on, val, metric, self.seed, self._label(name))

            race = Race(trained)
            best = race.among(self._candidates(recipe, FORECAST_PORTFOLIO))
            network, run, recipe = best.result, best.run, best.recipe
            guess = guesser(network, cutter)
            spread = ErrorSpread.of(np.concatenate([*val.errors(guess, val.some(1_000_000))]))
            scores: dict[str, Any] = {"model": self.model.lower(), "val": val.score(guess), **race.listed(-1)}
            if test.end > test.start:
                scores["test"] = test.score(guess, spread.bounds(_SCORED_INTERVAL))
            if self.baselines and not session.has_stopped:
                alone = FORECAST_MODELS["mlp"]
                blind = race.without_graph(replace(alone, epochs=min(alone.epochs, recipe.epochs)))
                guesses = _simple_guesses(cutter, season) | {"no_graph": guesser(blind, cutter)}
                scored = test if "test" in scores else val
                baselines = {name: scored.score(each) for name, each in guesses.items()}
                scores |= {} if session.has_stopped else {"baselines": baselines}
                summary += self._say([f"the seasonal guess repeats the reading {season} steps before"])
            every, again = Stretch(cutter, window, len(series)), replace(recipe, epochs=run.kept_epoch)
            network = self._refitted(network, lambda: trained(again, "refit", every, None)[0])
            summary += self._say([*race.remarks(), f"{self.model}: kept epoch {run.kept_epoch} of {len(run.history)}"])
            self.history_ = run.history
            self.fitted_ = ForecastModel(
                recipe, weights_of(network), graph, framing, spread, remembered(data.rules), summary, scores
            )
            self._findings = Findings(metric, -1, more={"The latest forecasts": self.plot(data)} if self.report else {})
        return self

    def _framing(self, data: SignalData, series: Series, clock: Clock, n_train: int) -> tuple[Framing, int]:
        """And the season, even if it is too faint or too short to be an input."""
        window = self.window or max(min(max(_WINDOW, self.horizon), n_train // 3), 1)
        if n_train < window + self.horizon + 2:
            raise InputError(
                f"{data.table.name} has {max(n_train, 0):,} steps to train on, of {len(series):,}. "
                f"A window of {window} and a horizon of {self.horizon} need at least {window + self.horizon + 2}; "
                "see --window, --horizon and --test-share"
            )
        season, is_clear = (self.season, True) if self.season else find_season(series.head(n_train), clock)
        is_input = is_clear and season >= window and bool(self.season or not self.window)
        return Framing.fit(series.head(n_train), clock, window, self.horizon, season if is_input else None), season

    def predict(self, data: SignalData, *, rolling: bool = False, interval: float | None = None) -> pl.DataFrame:
        """``time``, ``step`` and a column for each sensor: from the last row, or with ``rolling`` from every one.

        ``interval``, such as 0.9, adds ``<sensor>_low`` and ``<sensor>_high``, between which that share should fall.
        """
        return pl.concat(self.predict_pieces(data, rolling=rolling, interval=interval))

    def predict_pieces(
        self, data: SignalData, *, rolling: bool = False, interval: float | None = None
    ) -> Iterator[pl.DataFrame]:
        """The same rows, some at a time."""
        if interval is not None:
            check_range("interval", interval, Real, 0.01, 0.995)
        (cutter, guess), model = self._prepared(data), self.fitted_
        ticks, ends = cutter.series.ticks, ("_low", "_high") if interval else ()
        names = [f"{sensor}{end}" for sensor in self.sensors_ for end in ("", *ends)]
        if len({"time", "step", *names}) < len(names) + 2:
            raise InputError(
                "a sensor's name is that of another column of the output, such as 'time' or 'step'; rename it"
            )
        origins = np.flatnonzero(ticks >= model.framing.window - 1) if rolling else np.array([len(ticks) - 1])
        steps = np.tile(cutter.ahead, len(origins))
        times = model.framing.clock.later(cutter.series.moments[origins].repeat(len(cutter.ahead)), steps)

        def frames(start: int = 0) -> Iterator[pl.DataFrame]:
            for part in pieces(cutter, origins):
                values = np.stack(self._with_bounds(guess(part), interval), 3).reshape(-1, len(names))
                rows = slice(start, start := start + len(values))
                yield pl.DataFrame({"time": times[rows], "step": steps[rows]}).hstack(
                    pl.DataFrame(values, names, orient="row")
                )

        return frames()

    def plot(self, data: SignalData, path: PathLike | None = None, *, sensors: list[str] | None = None) -> Any:
        """Draw some sensors' latest readings, what was forecast for them, and what comes next. Returns the figure."""
        (cutter, guess), framing = self._prepared(data), self.fitted_.framing
        for name in sensors or []:
            check_choice("a sensor", name, self.sensors_)
        series, by_error = cutter.series, np.argsort(-self.fitted_.spread.sizes / framing.scaler.scale, kind="stable")
        spaced = by_error[np.unique(np.linspace(0, len(by_error) - 1, _DRAWN_SENSORS + 1)[:-1].astype(int))]
        drawn = [self.sensors_.index(name) for name in sensors] if sensors else spaced.tolist()
        origins = np.flatnonzero(series.ticks >= framing.window - 1)[-_DRAWN_STEPS:]
        bands = np.concatenate(
            [
                np.stack(self._with_bounds(guess(part), _SCORED_INTERVAL))[..., drawn]
                for part in pieces(cutter, origins)
            ],
            1,
        )
        picture = ForecastPicture(
            [self.sensors_[at] for at in drawn],
            framing.horizon,
            framing.clock.later(series.moments[origins], 0 * origins).to_numpy(),
            series.values[origins][:, drawn],
            framing.clock.later(series.moments[origins], 0 * origins + framing.horizon).to_numpy(),
            bands[:, :, -1],
        )
        return draw_forecasts(picture, path)

    def _prepared(self, data: SignalData) -> tuple[Cutter, Guess]:
        model = self._to_predict(data)
        series, window = Series.of(data, self.sensors_, model.framing.clock), model.framing.window
        if series.ticks[-1] + 1 < window:
            raise InputError(
                f"{data.table.name} covers {series.ticks[-1] + 1} steps, but the model's window needs {window}"
            )
        self._say(series.notes)
        cutter = Cutter(model.framing, series, self._device())
        return cutter, guesser(model.network.to(cutter.device), cutter)

    def _with_bounds(self, forecasts: np.ndarray, share: float | None) -> list[np.ndarray]:
        floor = np.where(forecasts < 0, -np.inf, self.fitted_.framing.scaler.floor)
        return [
            forecasts,
            *(np.maximum(forecasts + end, floor) for end in (self.fitted_.spread.bounds(share) if share else [])),
        ]


def _simple_guesses(cutter: Cutter, season: int) -> dict[str, Guess]:
    return {
        "trivial": lambda _: cutter.framing.scaler.mean,
        "last_value": lambda origins: cutter.filled[origins, None],
        "seasonal": lambda origins: cutter.filled[
            cutter.series.at(origins, cutter.seasonal_offsets(season))[0].clip(0)
        ],
    }
