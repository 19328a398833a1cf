"""What a fit saw that a report draws. It stays with the estimator, and is not saved in the model file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from vicinal.data.splits import Split
from vicinal.data.targets import ClassTarget, Target
from vicinal.report.diagnostics import HeldOutRows, Scatter, draw_errors, draw_learning, draw_scatter
from vicinal.training.loop import Epoch

_MOST_TARGETS = 4
_MOST_DRAWN = 4000

Predicted: TypeAlias = dict[str, tuple[np.ndarray, list[np.ndarray]]]  # for val and test: rows, and predictions
Guesses: TypeAlias = dict[str, list[np.ndarray]]  # each baseline's predictions


@dataclass(frozen=True)
class Findings:
    metric: str = ""
    sign: int = 1
    held_out: list[HeldOutRows] = field(default_factory=list)
    scatter: Scatter | None = None
    more: dict[str, Any] = field(default_factory=dict)  # figures, by caption

    def figures(self, history: list[Epoch]) -> dict[str, Any]:
        figures, watched = {}, [epoch.validation for epoch in history if epoch.validation]
        if history:
            held_out, merits = [each.loss for each in watched], [self.sign * each.merit for each in watched]
            figures["Learning curves of the leading network"] = draw_learning(
                [each.loss for each in history], held_out, merits, self.metric
            )
        figures |= {rows.title: draw_errors(rows) for rows in self.held_out}
        return figures | self.more | ({self.scatter.title: draw_scatter(self.scatter)} if self.scatter else {})


def predicted(split: Split, predict: Callable[[np.ndarray], list[np.ndarray]]) -> Predicted:
    return {name: (rows, predict(rows)) for name, rows in (("val", split.val), ("test", split.test)) if len(rows)}


def held_out_rows(targets: list[Target], labels: np.ndarray, parts: Predicted) -> list[HeldOutRows]:
    """Of the last part: the test rows, or else the validation rows."""
    found = []
    for part, (rows, predictions) in list(parts.items())[-1:]:
        for target, truth, prediction in list(zip(targets, labels[rows].T, predictions, strict=True))[:_MOST_TARGETS]:
            if (known := ~np.isnan(truth)).any():
                found.append(
                    HeldOutRows(f"{target.name}, on the {part} rows", truth[known], prediction[known], _classes(target))
                )
    return found


def scatter_of(what: str, vectors: Any, target: Target | None = None, labels: np.ndarray | None = None) -> Scatter:
    title = f"The {what} as the network sees them" + (f", by {target.name}" if target else "")
    return Scatter(title, vectors.cpu().numpy(), None if labels is None else labels[:, 0], _classes(target))


def some_of(count: int) -> np.ndarray:
    return np.arange(0, count, 1 + count // _MOST_DRAWN)


def _classes(target: Target | None) -> list[Any] | None:
    return target.classes if isinstance(target, ClassTarget) else None
