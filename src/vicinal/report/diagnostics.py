"""The plots of a report: learning curves, errors, calibration, and a map of the nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vicinal.report.figures import BLUE, GREY, RED, drawing, shortened

_MOST_CLASSES, _MOST_POINTS, _BINS = 15, 4000, 10


@dataclass(frozen=True)
class HeldOutRows:
    """One target's truth and predictions."""

    title: str
    truth: np.ndarray  # class codes, or numbers
    prediction: np.ndarray  # probabilities (rows, classes), or numbers
    classes: list[Any] | None


@dataclass(frozen=True)
class Scatter:
    title: str
    vectors: np.ndarray
    values: np.ndarray | None = None  # class codes or numbers, NaN where unknown
    classes: list[Any] | None = None


def draw_learning(losses: list[float], held_out: list[float], merits: list[float], metric: str) -> Any:
    with drawing(None, 9, 2.8) as figure:
        left, *right = figure.subplots(1, 1 + bool(merits), squeeze=False)[0]
        for values, colour, label in ((losses, GREY, "training"), (held_out, BLUE, "validation")):
            if values:
                left.plot(range(1, len(values) + 1), values, color=colour, label=label, marker="." * (len(values) < 30))
        left.set(title="Loss", xlabel="epoch")
        left.legend()
        for axes in right:
            axes.plot(range(1, len(merits) + 1), merits, color=BLUE, marker="." * (len(merits) < 30))
            axes.set(title=f"Validation {metric}", xlabel="epoch")
    return figure


def draw_errors(rows: HeldOutRows) -> Any:
    with drawing(None, 9, 4) as figure:
        left, right = figure.subplots(1, 2)
        if rows.classes is None:
            _residuals(left, right, rows.truth, rows.prediction)
        else:
            _confusion(left, rows.truth.astype(int), rows.prediction.argmax(1), rows.classes)
            _calibration(right, rows.truth.astype(int), rows.prediction, rows.classes)
    return figure


def _residuals(left: Any, right: Any, truth: np.ndarray, guess: np.ndarray) -> None:
    some = slice(None, None, 1 + len(truth) // _MOST_POINTS)
    left.scatter(guess[some], truth[some], s=8, alpha=0.4, color=BLUE, lw=0)
    left.axline((truth.mean(), truth.mean()), slope=1, color=GREY, lw=0.8)
    left.set(title="Truth against prediction", xlabel="predicted", ylabel="true")
    right.hist((truth - guess).astype(np.float32), 40, color=BLUE)
    right.set(title="Residuals", xlabel="true less predicted", ylabel="rows")


def _commonest(codes: np.ndarray, classes: list[Any], most: int) -> tuple[np.ndarray, list[str]]:
    """New codes for the commonest classes, and their names. All the others get one more."""
    kept = np.sort(np.argsort(-np.bincount(codes, minlength=len(classes))[: len(classes)], kind="stable")[:most])
    renamed = np.full(len(classes) + 1, len(kept))
    renamed[kept] = np.arange(len(kept))
    return renamed, [shortened(classes[at], 18) for at in kept] + ["(others)"] * bool(
        (renamed[codes] == len(kept)).any() or len(kept) < len(classes)
    )


def _confusion(axes: Any, truth: np.ndarray, guess: np.ndarray, classes: list[Any]) -> None:
    renamed, names = _commonest(truth, classes, _MOST_CLASSES)
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (renamed[truth], renamed[guess]), 1)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=9 - len(names) // 4)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(title="Confusion matrix", xlabel="predicted", ylabel="true")


def _calibration(axes: Any, truth: np.ndarray, p: np.ndarray, classes: list[Any]) -> None:
    claimed, is_right = (p[:, 1], truth == 1) if len(classes) == 2 else (p.max(1), p.argmax(1) == truth)
    parts = np.array_split(np.argsort(claimed, kind="stable"), int(np.clip(len(truth) // 15, 1, _BINS)))
    said, found, sizes = np.array([(claimed[part].mean(), is_right[part].mean(), len(part)) for part in parts]).T
    axes.plot([0, 1], [0, 1], color=GREY, lw=0.8)
    axes.errorbar(said, found, (found * (1 - found) / sizes) ** 0.5, color=BLUE, marker="o", ms=4, lw=1)
    of = shortened(classes[1]) if len(classes) == 2 else "the likeliest class"
    title = f"Calibration: off by {np.average(abs(said - found), weights=sizes):.1%} on average"
    axes.set(title=title, xlabel=f"probability given to {of}", ylabel="share of such rows that had it")


def draw_scatter(scatter: Scatter) -> Any:
    """Along the vectors' two principal directions."""
    some = slice(None, None, 1 + len(scatter.vectors) // _MOST_POINTS)
    vectors = scatter.vectors[some] - scatter.vectors[some].mean(0)
    points = np.pad(vectors @ np.linalg.svd(vectors, full_matrices=False).Vh[:2].T, ((0, 0), (0, 2)))[:, :2]
    values = np.full(len(points), np.nan) if scatter.values is None else scatter.values[some]
    known = ~np.isnan(values)
    style: dict[str, Any] = {"s": 9, "lw": 0, "alpha": 0.8}
    with drawing(None, 9, 4.5) as figure:
        axes: Any = figure.add_subplot()
        axes.scatter(*points[~known].T, color="0.8" if known.any() else BLUE, **style)
        if scatter.classes is not None:
            renamed, names = _commonest(values[known].astype(int), scatter.classes, 9)
            codes = renamed[values[known].astype(int)]
            colours = [BLUE, RED] if len(names) == 2 else [f"C{at}" for at in range(len(names))]
            dots = [
                axes.scatter(*points[known][codes == at].T, color=colour, **style) for at, colour in enumerate(colours)
            ]
            figure.legend(dots, names, loc="outside right upper", markerscale=2)
        elif known.any():
            figure.colorbar(axes.scatter(*points[known].T, c=values[known], **style), shrink=0.7)
        axes.set_axis_off()
    return figure
