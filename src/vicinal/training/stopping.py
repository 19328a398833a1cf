"""When to stop, and which epoch to keep. Both follow from the validation results alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from vicinal.models import Recipe


class Validation(NamedTuple):
    merit: float  # the chosen metric, signed so that more is better
    loss: float
    noise: float = 0.0  # about the merit's standard error


def is_hopeless(seen: Sequence[Validation], n_epochs: int, bar: float) -> bool:
    """Whether a run would stay clearly under a merit, even if it went on gaining as in its latter half so far."""
    done = len(seen)
    if not max(n_epochs // 5, 3) <= done < n_epochs or done % max(n_epochs // 20, 1):
        return False
    earlier, best = (max(each.merit for each in seen[:end]) for end in (done // 2, done))
    return best + (best - earlier) * min(2 * (n_epochs - done) / done, 2) + 2 * seen[-1].noise < bar


class KeepBest:
    """Keep the best epoch; stop when neither the metric nor the loss has improved for ``patience`` epochs.

    As the learning rate falls a later epoch is likely the better one, so with ``prefers_later`` it need only be within
    the noise of the best.
    """

    def __init__(self, patience: int, prefers_later: bool) -> None:
        self.patience, self.prefers_later, self.is_done = patience, prefers_later, False
        self.epoch = self.improved_at = self.kept_epoch = 0
        self.best, self.least_loss = (-math.inf, -math.inf), math.inf

    def note(self, validation: Validation) -> None:
        self.epoch += 1
        standing = (validation.merit, -validation.loss)
        if is_best := standing > self.best or self.epoch == 1:
            self.best, self.improved_at = standing, self.epoch
        if is_best or (self.prefers_later and validation.merit + validation.noise >= self.best[0]):
            self.kept_epoch = self.epoch
        if validation.loss < self.least_loss * 0.999:
            self.least_loss, self.improved_at = validation.loss, self.epoch
        self.is_done = self.epoch - self.improved_at >= self.patience


class StopOnTrend:
    """Kipf and Welling's rule: stop when the loss exceeds its mean over the ``patience`` epochs before.

    Their code adds the weight penalty to that loss. It rises in the first epochs, and ends some runs at chance level.
    """

    def __init__(self, patience: int) -> None:
        self.patience, self.is_done = patience, False
        self.losses: list[float] = []

    def note(self, validation: Validation) -> None:
        self.losses.append(validation.loss)
        before = self.losses[-self.patience - 1 : -1]
        self.is_done = len(self.losses) > self.patience + 1 and self.losses[-1] > sum(before) / self.patience


def stopping_rule(recipe: Recipe) -> KeepBest | StopOnTrend | None:
    if recipe.patience is None:
        return None
    return StopOnTrend(recipe.patience) if recipe.stop_on_trend else KeepBest(recipe.patience, recipe.anneal)
