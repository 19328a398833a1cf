"""What a network's outputs mean: the loss, the predictions and the metrics, for classes and for numbers.

Labels are (rows, targets) in float64, with NaN where there is none: class codes, or numbers in the user's units.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vicinal.data.targets import ClassTarget, NumberTarget, Target
from vicinal.training import metrics
from vicinal.training.metrics import Metric
from vicinal.training.scores import Outcome, Scores, measure, score

_RARE = 0.2  # classes count as imbalanced when the rarest has this share of the commonest's rows, or less


class Objective(ABC):
    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @property
    @abstractmethod
    def metrics(self) -> dict[str, Metric | None]: ...

    @abstractmethod
    def default_metric(self, labels: np.ndarray) -> str: ...

    @abstractmethod
    def loss(self, labels: np.ndarray, device: torch.device) -> Callable[[Tensor], Tensor]:
        """The loss of the outputs for some rows, given those rows' labels."""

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

    def merit(self, name: str, labels: np.ndarray, predictions: list[np.ndarray]) -> float:
        """One metric, signed so that more is better; 0 where it is undefined."""
        metric = self.metrics[name]
        value = measure(metric, self.outcomes(labels, predictions))[0]
        return float(np.nan_to_num(value)) * (metric.sign if metric else 1)


@dataclass
class Classification(Objective):
    """A softmax for each target. Outputs are (rows, targets x most classes), and the surplus ones are masked."""

    targets: list[ClassTarget]
    balanced: bool = False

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

    def loss(self, labels: np.ndarray, device: torch.device) -> Callable[[Tensor], Tensor]:
        codes = np.nan_to_num(labels, nan=-1).astype(np.int64)
        truth = torch.from_numpy(codes).flatten().to(device)
        if not self.balanced:
            return lambda outputs: F.cross_entropy(self._logits(outputs), truth, ignore_index=-1)
        rarity = [
            1 / np.maximum(counts, 1)[column] for counts, column in zip(self._counts(labels), codes.T, strict=True)
        ]
        weights = np.stack(rarity, axis=1) * (codes >= 0)
        shares = torch.from_numpy(weights / weights.sum()).flatten().float().to(device)
        return lambda outputs: F.cross_entropy(self._logits(outputs), truth, ignore_index=-1, reduction="none") @ shares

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


@lru_cache
def _surplus(sizes: tuple[int, ...], width: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return (torch.arange(width) >= torch.tensor(sizes)[:, None]).flatten().to(device)


@dataclass
class Regression(Objective):
    """Squared error on standardised targets."""

    targets: list[NumberTarget]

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

    def loss(self, labels: np.ndarray, device: torch.device) -> Callable[[Tensor], Tensor]:
        truth = torch.from_numpy((labels - self.mean) / self.scale).float().to(device)
        shares, truth = ~truth.isnan() / (~truth.isnan()).sum(), truth.nan_to_num()
        return lambda outputs: ((outputs - truth).square() * shares).sum()

    def predictions(self, outputs: Tensor) -> list[np.ndarray]:
        return list((outputs.cpu().numpy() * self.scale + self.mean).T)

    def trivial(self, labels: np.ndarray, n_rows: int) -> list[np.ndarray]:
        return [np.full(n_rows, mean) for mean in np.nanmean(labels, 0)]


def objective_for(targets: list[Target], *, balanced: bool = False) -> Objective:
    classes = [target for target in targets if isinstance(target, ClassTarget)]
    numbers = [target for target in targets if isinstance(target, NumberTarget)]
    return Classification(classes, balanced) if classes else Regression(numbers)
