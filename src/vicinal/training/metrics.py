"""Metrics of one target, each computed for many weightings of the rows at once, as the bootstrap needs.

Every function takes the truth (rows,), the prediction (rows, classes) or (rows,), and weights (samples, rows).
It returns (samples,), with NaN where the metric is undefined. A class the model never saw has the code ``classes``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp


class Metric(NamedTuple):
    compute: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    sign: int = 1  # -1 where less is better


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("sr,r->s", weights, values) / weights.sum(1)


def mean_of_defined(values: np.ndarray, axis: int) -> np.ndarray:
    return np.nansum(values, axis) / np.isfinite(values).sum(axis)


def accuracy(truth: np.ndarray, p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _mean(p.argmax(1) == truth, weights)


def class_counts(truth: np.ndarray, p: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """The weight of each class's correct, true and predicted rows, each (samples, classes + 1)."""
    guess, starts = p.argmax(1), np.arange(len(truth) + 1)

    def total(codes: np.ndarray, counted: np.ndarray) -> np.ndarray:
        return weights @ sp.csr_array((counted, codes, starts), shape=(len(truth), p.shape[1] + 1))

    every = np.ones(len(truth))
    return [total(truth, every * (guess == truth)), total(truth, every), total(guess, every)]


def balanced_accuracy(truth: np.ndarray, p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    correct, true, _ = class_counts(truth, p, weights)
    return mean_of_defined(correct / true, 1)


def macro_f1(truth: np.ndarray, p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    correct, true, predicted = class_counts(truth, p, weights)
    return mean_of_defined(2 * correct / (true + predicted), 1)


def log_loss(truth: np.ndarray, p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    given = np.where(truth < p.shape[1], p[np.arange(len(truth)), np.minimum(truth, p.shape[1] - 1)], 0)
    return _mean(-np.log(np.maximum(given, 1e-15)), weights)


def _by_falling_score(truth: np.ndarray, p: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of the positive rows (class 1) and of the others, at each distinct score."""
    order = np.argsort(-p[:, 1])
    starts = np.flatnonzero(np.diff(p[order, 1], prepend=np.inf))
    ordered = weights[:, order]
    positive = np.add.reduceat(ordered * (truth[order] == 1), starts, axis=1)
    return positive, np.add.reduceat(ordered, starts, axis=1) - positive


def auc(truth: np.ndarray, p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    positive, negative = _by_falling_score(truth, p, weights)
    return (negative * (positive.cumsum(1) - positive / 2)).sum(1) / (positive.sum(1) * negative.sum(1))


def average_precision(truth: np.ndarray, p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    positive, negative = _by_falling_score(truth, p, weights)
    return np.nansum(positive * positive.cumsum(1) / (positive + negative).cumsum(1), 1) / positive.sum(1)


def rmse(truth: np.ndarray, guess: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.sqrt(_mean((guess - truth) ** 2, weights))


def mae(truth: np.ndarray, guess: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _mean(np.abs(guess - truth), weights)


def r2(truth: np.ndarray, guess: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = truth - truth.mean()
    square = _mean(centred**2, weights)
    variance = square - _mean(centred, weights) ** 2
    return 1 - _mean((guess - truth) ** 2, weights) / np.where(variance > 1e-12 * square, variance, np.nan)


FOR_CLASSES = {
    "accuracy": Metric(accuracy),
    "balanced_accuracy": Metric(balanced_accuracy),
    "macro_f1": Metric(macro_f1),
    "log_loss": Metric(log_loss, -1),
}
FOR_TWO_CLASSES = {**FOR_CLASSES, "auc": Metric(auc), "average_precision": Metric(average_precision)}
FOR_NUMBERS = {"rmse": Metric(rmse, -1), "mae": Metric(mae, -1), "r2": Metric(r2)}
