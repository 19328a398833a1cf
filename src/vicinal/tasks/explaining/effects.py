"""Effects by occlusion, which works for any model, trees and kernels included, and involves no chance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from vicinal import ops
from vicinal.data.targets import ClassTarget, Target
from vicinal.errors import check_choice, check_range
from vicinal.graph import Graph, SparseMatrix
from vicinal.report.explanation import Explanation, draw_explanation
from vicinal.report.network import GraphPicture
from vicinal.storage import PathLike
from vicinal.training.objectives import Objective

_MOST_COLUMNS, _MOST_NODES = 60, 30  # to try one by one; of more, the gradient picks so many


@dataclass(frozen=True)
class Question:
    """Why this class, or this number?"""

    target: int
    output: int
    chosen: int | None  # the class
    headline: str

    @staticmethod
    def of(targets: list[Target], name: str | None, predictions: list[np.ndarray], about: str) -> Question:
        names = [each.name for each in targets]
        check_choice("--target", name or names[0], names)
        at = names.index(name or names[0])
        target, own = targets[at], predictions[at][0]
        if not isinstance(target, ClassTarget):
            return Question(at, at, None, f"{about}: {target.name} is {own:.4g}")
        chosen, width = int(own.argmax()), max(2, *(each.shape[1] for each in predictions))
        return Question(
            at, at * width + chosen, chosen, f"{about}: {target.name} is {target.classes[chosen]} ({own[chosen]:.1%})"
        )

    def value(self, predictions: list[np.ndarray]) -> float:
        """The class's log-odds, or the number."""
        own = predictions[self.target][0]
        if self.chosen is None:
            return float(own)
        return float(np.log(max(own[self.chosen], 1e-300)) - np.log(max(np.delete(own, self.chosen).sum(), 1e-300)))

    def of_outputs(self, objective: Objective, outputs: Tensor) -> Tensor:
        """Much the same, with a gradient."""
        own = outputs.view(len(objective.predictions(outputs.detach())), -1)[self.target]
        return outputs[0, self.output] - (0 if self.chosen is None else own.mean())

    @property
    def unit(self) -> str:
        return "the prediction" if self.chosen is None else "the log-odds of that class"


def sensitivities(value: Callable[[ops.Features], Tensor], x: ops.Features) -> tuple[np.ndarray, np.ndarray]:
    """How much each column and each row of the features matters, by gradient times input."""
    entries = (x if isinstance(x, Tensor) else x.dense_values()).detach().clone().requires_grad_()
    with torch.enable_grad():
        (gradient,) = torch.autograd.grad(
            value(entries if isinstance(x, Tensor) else SparseMatrix(x.pattern, entries)), entries
        )
    products = (gradient * entries.detach()).cpu()
    matrix = products.numpy() if isinstance(x, Tensor) else SparseMatrix(x.pattern, products).to_scipy()
    return abs(matrix.sum(axis=0)), abs(matrix).sum(axis=1)


def without_columns(x: ops.Features, columns: np.ndarray) -> ops.Features:
    """Zero is a number's mean, and the absence of a word or a category."""
    kept = torch.from_numpy(~columns)
    return x * kept if isinstance(x, Tensor) else SparseMatrix(x.pattern, x.dense_values() * kept[x.pattern.indices])


def column_effects(
    sources: Sequence[str], weights: np.ndarray, effect: Callable[[np.ndarray], float]
) -> dict[str, float]:
    """``effect`` takes a mask of features. Those from one source go together."""
    names, groups = np.unique(sources, return_inverse=True)
    order = np.argsort(-np.bincount(groups, weights), kind="stable")[:_MOST_COLUMNS]
    return {str(names[at]): effect(groups == at) for at in order if names[at] != "(constant)"}


def suspects(graph: Graph, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The centres' neighbours, and the other nodes that the gradient points to."""
    both = graph.with_weights(None).symmetrized().to_scipy()
    near = np.setdiff1d(both[centres].indices, centres)
    far = np.setdiff1d(np.flatnonzero(weights), [*near, *centres])
    return np.concatenate(
        [
            each[np.argsort(-weights[each], kind="stable")[:count]]
            for each, count in ((near, _MOST_NODES), (far, _MOST_NODES // 3))
        ]
    )


def explained(
    headline: str,
    unit: str,
    columns: dict[str, float],
    nodes: dict[int, float],
    *,
    graph: Graph,
    names: pl.Series,
    centres: Sequence[int],
    top: int,
    plot: PathLike | None,
) -> pl.DataFrame:
    """The greatest effects of each kind. Without ``centres`` the whole graph was predicted for."""
    check_range("top", top, Integral, 1, 2**31)
    kind, labels = "neighbour" if len(centres) else "node", names.cast(pl.String)
    ranked: list[Any] = [
        sorted(((key, round(value, 5)) for key, value in each.items()), key=lambda item: -abs(item[1]))[:top]
        for each in (columns, nodes)
    ]
    rows = [
        *(("column", name, value) for name, value in ranked[0]),
        *((kind, labels[int(at)], value) for at, value in ranked[1]),
    ]
    if plot is not None:
        shown = np.array(
            [*centres, *(at for at, _ in ranked[1])] if len(centres) or graph.n_nodes > 150 else range(graph.n_nodes),
            int,
        )
        part = graph.subgraph(shown)
        picture = GraphPicture(
            labels.gather(shown).to_list(), part.edge_index.numpy(), np.ones(part.n_edges), graph.directed
        )
        effects = np.array([nodes.get(at, 0.0) for at in shown.tolist()])
        draw_explanation(Explanation(headline, unit, dict(ranked[0]), picture, effects, len(centres)), plot)
    return pl.DataFrame(rows, {"kind": pl.String, "name": pl.String, "effect": pl.Float64}, orient="row")
