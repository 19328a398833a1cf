"""The training loop."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from vicinal.errors import InputError
from vicinal.models import Recipe
from vicinal.ops.replay import Replayed
from vicinal.training.adam import Adam
from vicinal.training.progress import progress_bar


class Validation(NamedTuple):
    merit: float  # the chosen metric, signed so that more is better
    loss: float
    noise: float = 0.0  # about the merit's standard error


@dataclass(frozen=True)
class Epoch:
    loss: float
    validation: Validation | None
    seconds: float


@dataclass(frozen=True)
class Run:
    history: list[Epoch]
    kept_epoch: int  # counted from 1


def train(
    network: Module,
    recipe: Recipe,
    losses: Callable[[], Iterable[Tensor]],
    validate: Callable[[], Validation] | None,
    *,
    label: str | None = None,
    static: bool = False,
) -> Run:
    """Train in place, and leave the network in evaluation mode.

    ``losses()`` yields the loss of each batch of one epoch. Without ``validate`` or patience, every epoch runs.
    ``label`` titles the progress bar; without one there is no bar. ``static`` promises that every epoch does the
    same operations on the same tensors, so that a small one can be replayed.
    """
    names, parameters = zip(*network.named_parameters(), strict=True)
    optimiser = Adam(list(parameters), recipe.decays(list(names)), recipe.learning_rate)
    stopping: _StopOnTrend | _KeepBest | None = None
    if validate is not None and recipe.patience is not None:
        stopping = (
            _StopOnTrend(recipe.patience)
            if recipe.stop_on_trend
            else _KeepBest(network, recipe.patience, recipe.anneal)
        )
    run_epoch: Callable[[], Tensor] = partial(_epoch, optimiser, losses)
    run_epoch = Replayed(run_epoch) if static and not recipe.anneal else run_epoch
    history: list[Epoch] = []
    network.train()
    with progress_bar(label, recipe.epochs) as advance, torch.enable_grad():
        for done in range(recipe.epochs):
            if recipe.anneal:
                optimiser.learning_rate = recipe.learning_rate * (1 + math.cos(math.pi * done / recipe.epochs)) / 2
            started, loss, validation = time.perf_counter(), run_epoch().item(), None
            if not math.isfinite(loss):
                raise InputError("training diverged: the loss is no longer finite. Try a lower --learning-rate")
            if stopping and validate:
                with torch.no_grad():
                    network.eval()
                    validation = validate()
                    network.train()
            history.append(Epoch(loss, validation, time.perf_counter() - started))
            advance(loss)
            if stopping and validation and stopping.is_done(validation):
                break
    network.eval()
    return Run(history, stopping.finish() if stopping else len(history))


def _epoch(optimiser: Adam, losses: Callable[[], Iterable[Tensor]]) -> Tensor:
    values = []
    for loss in losses():
        optimiser.step(loss)
        values.append(loss.detach())
    return values[0] if len(values) == 1 else torch.stack(values).mean()


@dataclass
class _KeepBest:
    """Keep the best epoch; stop when neither the metric nor the loss has improved for ``patience`` epochs.

    As the learning rate falls a later epoch is likely the better one, so with ``prefers_later`` it need only be within
    the noise of the best.
    """

    network: Module
    patience: int
    prefers_later: bool

    def __post_init__(self) -> None:
        self.epoch = self.improved_at = self.best_at = 0
        self.best, self.least_loss = (-math.inf, -math.inf), math.inf
        self.state: dict[str, Tensor] = {}

    def is_done(self, validation: Validation) -> bool:
        self.epoch += 1
        standing = (validation.merit, -validation.loss)
        if is_best := standing > self.best or not self.state:
            self.best, self.improved_at = standing, self.epoch
        if is_best or (self.prefers_later and validation.merit + validation.noise >= self.best[0]):
            self.best_at = self.epoch
            self.state = {name: value.clone() for name, value in self.network.state_dict().items()}
        if validation.loss < self.least_loss * 0.999:
            self.least_loss, self.improved_at = validation.loss, self.epoch
        return self.epoch - self.improved_at >= self.patience

    def finish(self) -> int:
        self.network.load_state_dict(self.state)
        return self.best_at


@dataclass
class _StopOnTrend:
    """Kipf and Welling's rule: stop when the loss exceeds its mean over the ``patience`` epochs before.

    Their code adds the weight penalty to that loss. It rises in the first epochs, and ends some runs at chance level.
    """

    patience: int

    def __post_init__(self) -> None:
        self.losses: list[float] = []

    def is_done(self, validation: Validation) -> bool:
        self.losses.append(validation.loss)
        before = self.losses[-self.patience - 1 : -1]
        return len(self.losses) > self.patience + 1 and self.losses[-1] > sum(before) / self.patience

    def finish(self) -> int:
        return len(self.losses)
