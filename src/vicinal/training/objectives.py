"""What a network's outputs mean: the loss, the predictions and the metrics, for classes and for numbers.

Labels are (rows, targets) in float64, with NaN where there is none: class codes, or numbers in the user's units.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vicinal.data.splits import number_strata
from vicinal.data.targets import ClassTarget, NumberTarget, Target, fit_numbers
from vicinal.training import metrics
from vicinal.training.metrics import Metric
from vicinal.training.scores import Outcome, Scores, measure, score
from vicinal.training.stopping import Validation

_RARE = 0.2  # classes count as imbalanced when the rarest has this share of the commonest's rows, or less


class Objective(ABC):
    loss_metric: ClassVar[str]  # the metric that the loss stands for

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @property
    @abstractmethod
    def metrics(self) -> dict[str, Metric | None]: ...

    @abstractmethod
    def default_metric(self, labels: np.ndarray) -> str: ...

    @abstractmethod
    def _aims(self, labels: np.ndarray, device: torch.device | str) -> tuple[Tensor, Tensor]:
        """The labels as the loss takes them, and each one's share of the loss; the shares sum to 1."""

    @abstractmethod
    def _errors(self, outputs: Tensor, truth: Tensor) -> Tensor:
        """One for each label, flat."""

    def loss(self, labels: np.ndarray, device: torch.device | str) -> Callable[[Tensor], Tensor]:
        """The loss of the outputs for some rows, given those rows' labels."""
        truth, shares = self._aims(labels, device)
        return lambda outputs: (self._errors(outputs, truth) * shares.view(-1)).sum()

    def batch_loss(
        self, labels: np.ndarray, rows: np.ndarray, device: torch.device | str
    ) -> Callable[[Tensor, np.ndarray], Tensor]:
        """An unbiased estimate of the loss of ``rows``, from the outputs and the numbers of a batch of them."""
        (truth, shares), place = self._aims(labels[rows], device), np.zeros(len(labels), np.int64)
        place[rows] = np.arange(len(rows))

        def estimate(outputs: Tensor, batch: np.ndarray) -> Tensor:
            at = torch.from_numpy(place[batch]).to(device)
            return (self._errors(outputs, truth[at]) * (shares[at].view(-1) * (len(rows) / max(len(batch), 1)))).sum()

        return estimate

    def judge(self, metric: str, labels: np.ndarray, device: torch.device | str) -> Callable[[Tensor], Validation]:
        loss = self.loss(labels, device)

        def validation(outputs: Tensor) -> Validation:
            merit = self.merit(metric, labels, self.predictions(outputs))
            spread = -merit if merit < 0 else max(merit * (1 - merit), 0.1) ** 0.5  # of an error, or of a share
            return Validation(merit, loss(outputs).item(), spread / len(labels) ** 0.5)

        return validation

    def scaled_to(self, labels: np.ndarray) -> Objective:
        """For training on these labels alone."""
        return self

    @abstractmethod
    def as_numbers(self, labels: np.ndarray) -> np.ndarray:
        """What least squares should aim each output at, with NaN where there is no label."""

    @abstractmethod
    def start(self, labels: np.ndarray) -> np.ndarray:
        """The outputs of a model that knows only these labels."""

    @abstractmethod
    def expected(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """What outputs make of :meth:`as_numbers`, and the loss's curvature there."""

    def slopes(self, labels: np.ndarray) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """The first and second derivatives of each row's loss at its outputs."""
        aims, shares = torch.from_numpy(self.as_numbers(labels)).float().nan_to_num(), self._aims(labels, "cpu")[1]
        weights = (shares * shares.count_nonzero()).repeat_interleave(self.n_outputs // labels.shape[1], 1)

        def derivatives(outputs: Tensor) -> tuple[Tensor, Tensor]:
            expected, curvature = self.expected(outputs)
            return weights * (expected - aims), weights * curvature

        return derivatives

    @abstractmethod
    def calibrate(self, guesses: Tensor, labels: np.ndarray) -> tuple[float, np.ndarray]:
        """The scale and intercept that make outputs of centred least-squares guesses for the first of these rows."""

    @abstractmethod
    def predictions(self, outputs: Tensor) -> list[np.ndarray]:
        """For each target, probabilities (rows, classes) or numbers (rows,)."""

    @abstractmethod
    def trivial(self, labels: np.ndarray, n_rows: int) -> list[np.ndarray]:
        """The predictions of a model that knows only these labels."""

    def outcomes(self, labels: np.ndarray, predictions: list[np.ndarray]) -> list[Outcome]:
        known = ~np.isnan(labels)
        return [Outcome(known[:, at], labels[known[:, at], at], p[known[:, at]]) for at, p in enumerate(predictions)]

    def score(self, labels: np.ndarray, predictions: list[np.ndarray]) -> Scores:
        return score(self.metrics, self.outcomes(labels, predictions))

    def value(self, name: str, labels: np.ndarray, predictions: list[np.ndarray]) -> float:
        return float(measure(self.metrics[name], self.outcomes(labels, predictions))[0])

    def merit(self, name: str, labels: np.ndarray, predictions: list[np.ndarray]) -> float:
        """One metric, signed so that more is better; 0 where it is undefined."""
        return float(np.nan_to_num(self.value(name, labels, predictions))) * self.sign(name)

    def sign(self, name: str) -> int:
        metric = self.metrics[name]
        return metric.sign if metric else 1

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """By the first target."""
        first = np.nan_to_num(labels[:, 0], nan=-1)
        return first if isinstance(self, Classification) else number_strata(first)


@dataclass
class Classification(Objective):
    """A softmax for each target. Outputs are (rows, targets x most classes), and the surplus ones are masked."""

    targets: list[ClassTarget]
    balanced: bool = False
    loss_metric = "log_loss"

    def __post_init__(self) -> None:
        self.sizes = [len(target.classes) for target in self.targets]
        self.width = max(*self.sizes, 2)

    @property
    def n_outputs(self) -> int:
        return len(self.targets) * self.width

    @property
    def metrics(self) -> dict[str, Metric | None]:
        if self.width > 2:
            return dict(metrics.FOR_CLASSES)
        return {**metrics.FOR_TWO_CLASSES, **({"micro_f1": None} if len(self.targets) > 1 else {})}

    def default_metric(self, labels: np.ndarray) -> str:
        if self.width == 2 and len(self.targets) > 1:
            return "average_precision"
        if all(counts.min() > _RARE * counts.max() for counts in self._counts(labels)):
            return "accuracy"
        return "auc" if self.width == 2 else "macro_f1"

    def _counts(self, labels: np.ndarray) -> list[np.ndarray]:
        columns = (column[~np.isnan(column)].astype(int) for column in labels.T)
        return [np.bincount(column, minlength=size)[:size] for column, size in zip(columns, self.sizes, strict=True)]

    def _logits(self, outputs: Tensor) -> Tensor:
        """(rows x targets, most classes)."""
        if min(self.sizes) < self.width:
            outputs = outputs.masked_fill(_surplus(tuple(self.sizes), self.width, outputs.device), -1e30)
        return outputs if len(self.sizes) == 1 else outputs.reshape(-1, self.width)

    def _aims(self, labels: np.ndarray, device: torch.device | str) -> tuple[Tensor, Tensor]:
        codes = np.nan_to_num(labels, nan=-1).astype(np.int64)
        weights = 1.0 * (codes >= 0)
        if self.balanced:
            weights /= np.array([np.maximum(n, 1)[own] for n, own in zip(self._counts(labels), codes.T, strict=True)]).T
        return _on(device, codes), _on(device, weights / max(weights.sum(), 1e-30)).float()

    def _errors(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return F.cross_entropy(self._logits(outputs), truth.view(-1), ignore_index=-1, reduction="none")

    def as_numbers(self, labels: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(labels)[:, :, None], np.nan, labels[:, :, None] == np.arange(self.width)).reshape(
            len(labels), -1
        )

    def start(self, labels: np.ndarray) -> np.ndarray:
        return np.log(np.nansum(self.as_numbers(labels), 0) + 0.5) * (not self.balanced)

    def expected(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        p = self._logits(outputs).softmax(1).view(outputs.shape)
        return p, p * (1 - p)

    def calibrate(self, guesses: Tensor, labels: np.ndarray) -> tuple[float, np.ndarray]:
        prior = self.start(labels)
        loss, guesses = self.loss(labels[: len(guesses)], guesses.device), guesses.nan_to_num()
        scales = np.geomspace(0.5, 32, 19).tolist()
        return min(scales, key=lambda scale: loss(scale * guesses + torch.from_numpy(prior).float()).item()), prior

    def predictions(self, outputs: Tensor) -> list[np.ndarray]:
        p = self._logits(outputs.cpu().double()).softmax(1).numpy().reshape(-1, len(self.sizes), self.width)
        return [p[:, at, :size] for at, size in enumerate(self.sizes)]

    def trivial(self, labels: np.ndarray, n_rows: int) -> list[np.ndarray]:
        return [np.tile(counts / counts.sum(), (n_rows, 1)) for counts in self._counts(labels)]

    def outcomes(self, labels: np.ndarray, predictions: list[np.ndarray]) -> list[Outcome]:
        """With codes as whole numbers, and the positive one of two classes as class 1."""
        outcomes = []
        for target, each in zip(self.targets, super().outcomes(labels, predictions), strict=True):
            truth, p = each.truth.astype(np.int64), each.prediction
            if p.shape[1] == 1:
                p = np.pad(p, ((0, 0), (0, 1)))
            if target.positive == 0:
                truth, p = np.where(truth < 2, 1 - truth, truth), p[:, ::-1]
            outcomes.append(Outcome(each.labelled, truth, p))
        return outcomes


def _on(device: torch.device | str, array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array)).to(device)


@lru_cache
def _surplus(sizes: tuple[int, ...], width: int, device: torch.device | str) -> Tensor:
    with torch.inference_mode(False):
        return (torch.arange(width) >= torch.tensor(sizes)[:, None]).flatten().to(device)


@dataclass
class Regression(Objective):
    """Squared error on standardised targets."""

    targets: list[NumberTarget]
    loss_metric = "rmse"

    def __post_init__(self) -> None:
        self.mean, self.scale = np.array([(target.mean, target.scale) for target in self.targets]).T

    @property
    def n_outputs(self) -> int:
        return len(self.targets)

    @property
    def metrics(self) -> dict[str, Metric | None]:
        return dict(metrics.FOR_NUMBERS)

    def default_metric(self, labels: np.ndarray) -> str:
        return "rmse" if len(self.targets) == 1 else "r2"  # several targets may differ in their units

    def _aims(self, labels: np.ndarray, device: torch.device | str) -> tuple[Tensor, Tensor]:
        truth = _on(device, self.as_numbers(labels)).float()
        return truth.nan_to_num(), ~truth.isnan() / (~truth.isnan()).sum().clamp(min=1)

    def _errors(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return (outputs - truth).square().flatten()

    def scaled_to(self, labels: np.ndarray) -> Objective:
        pairs = zip(self.targets, labels.T, strict=True)
        return Regression([old if np.isnan(own).all() else fit_numbers(old.name, own) for old, own in pairs])

    def as_numbers(self, labels: np.ndarray) -> np.ndarray:
        return (labels - self.mean) / self.scale

    def start(self, labels: np.ndarray) -> np.ndarray:
        return torch.from_numpy(self.as_numbers(labels)).nanmean(0).nan_to_num().numpy()

    def expected(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return outputs, torch.ones_like(outputs)

    def calibrate(self, guesses: Tensor, labels: np.ndarray) -> tuple[float, np.ndarray]:
        return 1.0, self.start(labels)

    def predictions(self, outputs: Tensor) -> list[np.ndarray]:
        return list((outputs.cpu().double().numpy() * self.scale + self.mean).T)

    def trivial(self, labels: np.ndarray, n_rows: int) -> list[np.ndarray]:
        return [np.full(n_rows, mean) for mean in np.nanmean(labels, 0)]


def objective_for(targets: list[Target], *, balanced: bool = False) -> Objective:
    classes = [target for target in targets if isinstance(target, ClassTarget)]
    numbers = [target for target in targets if isinstance(target, NumberTarget)]
    return Classification(classes, balanced) if classes else Regression(numbers)
