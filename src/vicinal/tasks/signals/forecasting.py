"""Train one network to forecast, and score forecasts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.models import Recipe
from vicinal.tasks.signals.windows import Cutter
from vicinal.training.loop import Run, in_batches, train
from vicinal.training.scores import Scores, score_series
from vicinal.training.stopping import Validation

Guess = Callable[[np.ndarray], np.ndarray]  # from origins to forecasts, (origins, horizon, sensors)

_ROWS_IN_A_STEP, _ROWS_IN_AN_EPOCH, _ROWS_AT_ONCE = 4096, 1_000_000, 32_768  # a row is one sensor at one origin
_LEAST_STEPS = 16
_ROUNDING = 0.05  # standard deviations within which the absolute error is rounded off


def pieces(cutter: Cutter, origins: np.ndarray) -> Iterator[np.ndarray]:
    size = max(_ROWS_AT_ONCE // cutter.series.values.shape[1], 1)
    return (origins[start : start + size] for start in range(0, len(origins), size))


def guesser(network: Module, cutter: Cutter) -> Guess:
    return torch.no_grad()(lambda origins: cutter.forecasts(origins, network(cutter.windows(origins))))


@dataclass(frozen=True)
class Stretch:
    """The forecasts of the times from ``start`` to ``end``. Their windows may reach back before it."""

    cutter: Cutter
    start: int
    end: int

    @property
    def origins(self) -> np.ndarray:
        return np.arange(self.start - 1, self.end - 1)

    def errors(self, guess: Guess, origins: np.ndarray | None = None) -> Iterator[np.ndarray]:
        for part in pieces(self.cutter, self.origins if origins is None else origins):
            yield self.cutter.truth(part, self.end) - guess(part)

    def some(self, n_rows: int) -> np.ndarray:
        """Origins spread evenly, that make about so many rows."""
        return self.origins[:: 1 + len(self.origins) * self.cutter.series.values.shape[1] // n_rows]

    def score(self, guess: Guess, bounds: np.ndarray | None = None) -> Scores:
        """Over all steps and sensors. With the ``bounds`` of an interval, also the share of errors within them."""
        sums = []
        for error in self.errors(guess):
            parts = [np.isfinite(error), abs(error), error**2]
            parts += [] if bounds is None else [(bounds[0] <= error) & (error <= bounds[1])]
            sums.append([np.nansum(part, (1, 2)) for part in parts])
        counts, *totals = np.concatenate(sums, 1)
        return score_series(dict(zip(("mae", "rmse", "coverage"), totals, strict=False)), counts)


def train_forecaster(
    recipe: Recipe, graph: Graph, training: Stretch, val: Stretch | None, metric: str, seed: int, label: str | None
) -> tuple[Module, Run]:
    cutter, n_sensors, origins = training.cutter, graph.n_nodes, training.origins
    scaler = cutter.framing.scaler
    if not scaler.varies.any():
        raise InputError("no sensor varies in the training rows, so there is nothing to learn")
    # A sensor counts by its scale, as the user's units would have it, but within limits, as units may differ.
    usual = np.median(scaler.scale[scaler.varies])
    sizes = (scaler.scale / usual).clip(1 / 3, 3) ** (2 if metric == "rmse" else 1) * scaler.varies
    shares = torch.from_numpy(sizes / sizes.mean()).float().to(cutter.device)[:, None]

    def loss(part: np.ndarray) -> Tensor:
        aim, known = cutter.changes(part, training.end)
        guess = network(cutter.windows(part, training=True)).float()
        error = (
            (guess - aim).square()
            if metric == "rmse"
            else F.smooth_l1_loss(guess, aim, reduction="none", beta=_ROUNDING)
        )
        return (error * (known * shares)).mean()

    def validate() -> Validation:
        assert val is not None
        errors = np.concatenate(
            [each.ravel() for each in val.errors(guesser(network, cutter), val.some(_ROWS_IN_AN_EPOCH // 8))]
        )
        errors = abs(errors[np.isfinite(errors)])
        value = (errors**2).mean() ** 0.5 if metric == "rmse" else errors.mean()
        return Validation(-value, value, value / len(errors) ** 0.5)

    size = recipe.batch_size or int(np.clip(min(_ROWS_IN_A_STEP // n_sensors, len(origins) // _LEAST_STEPS), 4, 128))
    steps = in_batches(loss, origins, size, seed, max(_ROWS_IN_AN_EPOCH // n_sensors, _LEAST_STEPS * size))
    with ops.seeded(int(seed)):
        network = recipe.forecasting_network(cutter.framing.sizes, graph).to(cutter.device)
        return network, train(network, recipe, steps, validate if val and recipe.patience else None, label=label)
