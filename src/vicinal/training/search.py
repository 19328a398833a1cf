"""Try several recipes, and weigh what they give. Only validation rows are ever looked at."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from vicinal.models import Recipe
from vicinal.nn import Linear
from vicinal.training.loop import Run
from vicinal.training.objectives import Classification, Objective
from vicinal.training.session import current_session
from vicinal.training.stopping import Validation, is_hopeless

Result = TypeVar("Result")

_SCALES = np.geomspace(1 / 4, 8, 26).tolist()
_PICKS, _LEAST_SHARE = 10, 0.04


@dataclass(frozen=True)
class Trial(Generic[Result]):
    name: str
    recipe: Recipe
    result: Result
    run: Run
    was_dropped: bool

    @property
    def standing(self) -> Validation:
        return self.run.standing or Validation(-math.inf, math.inf)


@dataclass
class Race(Generic[Result]):
    """Candidates run one after another, and each gives up once it cannot catch the best so far."""

    train: Callable[[Recipe, str], tuple[Result, Run]]
    trials: list[Trial[Result]] = field(default_factory=list)

    def enter(self, name: str, recipe: Recipe, *, must_finish: bool = False) -> Trial[Result]:
        session = current_session()
        bar = session.bar = -math.inf if must_finish or not self.trials else self.best.standing.merit
        try:
            result, run = self.train(recipe, name)
        finally:
            session.bar = -math.inf
        seen = [epoch.validation for epoch in run.history if epoch.validation]
        self.trials.append(Trial(name, recipe, result, run, is_hopeless(seen, recipe.epochs, bar)))
        return self.trials[-1]

    def among(self, candidates: dict[str, Recipe]) -> Trial[Result]:
        """The winner. Without validation rows only the first runs; one without the graph always runs to its end."""
        for name, recipe in candidates.items():
            trial = self.enter(name, recipe, must_finish=recipe.architecture is None)
            if trial.run.standing is None or current_session().has_stopped:
                break
        return self.best

    @property
    def best(self) -> Trial[Result]:
        return max(self.trials, key=lambda trial: (trial.standing.merit, -trial.standing.loss))

    def without_graph(self, recipe: Recipe) -> Result:
        """For a baseline: a candidate that ignored the graph, or else this recipe, trained now."""
        for trial in self.trials:
            if trial.recipe.architecture is None:
                return trial.result
        return self.train(recipe, "without the graph")[0]

    def remarks(self) -> list[str]:
        return [f"auto chose {self.best.name} of {len(self.trials)} candidates, by the validation rows"] * (
            len(self.trials) > 1
        )

    def listed(self, sign: int = 1) -> dict[str, Any]:
        """For the scores, if there was a choice."""
        rows = [
            candidate(
                each.name,
                sign * each.standing.merit,
                len(each.run.history),
                each.was_dropped,
                1.0 * (each is self.best),
            )
            for each in self.trials
            if each.run.standing
        ]
        return {"candidates": rows} if len(rows) > 1 else {}


def candidate(name: str, value: float, epochs: int, was_dropped: bool, share: float) -> dict[str, Any]:
    return {
        "name": name,
        "val": float(value),
        "epochs": epochs,
        "dropped": was_dropped,
        "share": round(float(share), 3),
    }


def sharpness(objective: Objective, labels: np.ndarray, outputs: Tensor) -> float:
    """The factor on held-out logits that calibrates them. A few rows, or rows without a mistake, move it little."""
    if not isinstance(objective, Classification) or not len(labels):
        return 1.0
    loss, outputs = objective.loss(labels, "cpu"), outputs.cpu()
    return min(_SCALES, key=lambda scale: loss(scale * outputs).item() + math.log(scale) ** 2 / len(labels))


@torch.no_grad()
def sharpen(head: Linear, factor: float) -> None:
    for parameter in head.parameters():
        parameter.mul_(factor)


def blend(objective: Objective, metric: str, labels: np.ndarray, outputs: list[Tensor]) -> np.ndarray:
    """Factors for a sum of several models' outputs.

    Each is calibrated. To the best by the metric, the one that lowers the loss most is added again and again (Caruana
    et al. 2004), so long as the metric holds. That can overfit a few rows, so half of each share goes by the metric
    alone. The sum is calibrated again.
    """
    scales = np.array([sharpness(objective, labels, each) for each in outputs])
    members = [scale * each for scale, each in zip(scales.tolist(), outputs, strict=True)]
    loss, judge = objective.loss(labels, "cpu"), objective.judge(metric, labels, "cpu")
    slack = (1, 1.15) if isinstance(objective, Classification) else (1,)  # a mean is less sure than it might be
    alone = [judge(each) for each in members]
    picks = [max(range(len(members)), key=lambda at: (alone[at].merit, -alone[at].loss))]
    total, best = members[picks[0]], alone[picks[0]]
    losses = [best.loss]
    for count in range(2, _PICKS + 1):
        tried = [min(loss((total + each) * (s / count)).item() for s in slack) for each in members]
        allowed = (
            at for at in np.argsort(tried) if judge((total + members[at]) / count).merit >= best.merit - best.noise / 4
        )
        if (pick := next(allowed, None)) is None:
            break
        total, picks, losses = total + members[pick], [*picks, int(pick)], [*losses, tried[pick]]
    picks = picks[: 1 + int(np.argmin(losses))]
    shares = np.bincount(picks, minlength=len(members)) / len(picks)
    by_merit = np.exp([2 * (each.merit - best.merit) / max(best.noise, 1e-9) for each in alone])
    shares = (shares + by_merit / by_merit.sum()) / 2
    shares = np.where(shares < min(_LEAST_SHARE, shares.max()), 0, shares)
    shares /= shares.sum()
    mean = torch.stack([share * each for share, each in zip(shares.tolist(), members, strict=True) if share]).sum(0)
    return shares * scales * sharpness(objective, labels, mean)
