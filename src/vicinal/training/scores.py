"""Scores with 95% intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from vicinal.training.metrics import Metric, accuracy, class_counts, mean_of_defined

Scores: TypeAlias = dict[str, dict[str, float]]

_STRETCHES = 20
_Z = 1.959964
_BATCH = 2_000_000  # weights in memory at once


@dataclass(frozen=True)
class Outcome:
    """One target's truth and prediction, on those of the scored rows that have a label."""

    labelled: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray


@np.errstate(divide="ignore", invalid="ignore")
def measure(metric: Metric | None, outcomes: list[Outcome], weights: np.ndarray | None = None) -> np.ndarray:
    """The mean over targets for each weighting of the rows. ``None`` stands for the F1 of all positives pooled."""
    weights = np.ones((1, len(outcomes[0].labelled))) if weights is None else weights
    cases = [(each.truth, each.prediction, weights[:, each.labelled]) for each in outcomes if len(each.truth)]
    if metric is None:
        correct, true, predicted = np.sum([class_counts(*case) for case in cases], axis=0)[:, :, 1]
        return 2 * correct / (true + predicted)
    return mean_of_defined(np.array([metric.compute(*case) for case in cases]), 0)


def resamplings(n_rows: int, n_targets: int) -> Iterator[np.ndarray]:
    """A bootstrap's weights, (samples, rows), some samples at a time and always the same."""
    n_samples, random = int(np.clip(_BATCH // (n_rows * n_targets), 100, 500)), np.random.default_rng(0)
    for batch in np.array_split(np.arange(n_samples), min(n_samples, 1 + n_samples * n_rows // _BATCH)):
        yield np.array([np.bincount(random.integers(n_rows, size=n_rows), minlength=n_rows) for _ in batch], float)


def score(metrics: dict[str, Metric | None], outcomes: list[Outcome]) -> Scores:
    """Each metric that is defined here. One accuracy gets Wilson's interval; the rest, a bootstrap's over rows."""
    n_rows = len(outcomes[0].labelled)
    samples: dict[str, list[np.ndarray]] = {name: [] for name in metrics}
    for weights in resamplings(n_rows, len(outcomes)):
        for name, metric in metrics.items():
            samples[name].append(measure(metric, outcomes, weights))
    scores = {}
    for name, metric in metrics.items():
        value, spread = float(measure(metric, outcomes)[0]), np.concatenate(samples[name])
        if not np.isfinite(value):
            continue
        if metric is not None and metric.compute is accuracy and len(outcomes) == 1:
            low, high = _wilson(value, n_rows)
        else:
            low, high = np.percentile(np.append(spread[np.isfinite(spread)], value), [2.5, 97.5])
        scores[name] = {"value": value, "low": float(min(low, value)), "high": float(max(high, value))}
    return scores


def score_series(totals: dict[str, np.ndarray], counts: np.ndarray) -> Scores:
    """Means over a series, from each time's total and count; "rmse" takes the root.

    Neighbouring times are alike, so the bootstrap draws whole stretches.
    """
    starts = np.unique(np.arange(_STRETCHES) * len(counts) // _STRETCHES)
    draws = np.random.default_rng(0).multinomial(len(starts), np.full(len(starts), 1 / len(starts)), 500)
    weights, scores = np.vstack([np.ones(len(starts)), draws]), {}
    sizes = weights @ np.add.reduceat(counts, starts)
    for name, own in totals.items() if sizes[0] else ():
        means = ((weights @ np.add.reduceat(own, starts))[sizes > 0] / sizes[sizes > 0]) ** (
            0.5 if name == "rmse" else 1
        )
        low, high = np.percentile(means, [2.5, 97.5])
        scores[name] = {"value": float(means[0]), "low": float(min(low, means[0])), "high": float(max(high, means[0]))}
    return scores


def _wilson(share: float, n: int) -> tuple[float, float]:
    centre, reach = share + _Z**2 / (2 * n), _Z * (share * (1 - share) / n + _Z**2 / (4 * n**2)) ** 0.5
    return max((centre - reach) / (1 + _Z**2 / n), 0), min((centre + reach) / (1 + _Z**2 / n), 1)
