"""Forecasts against the truth, and faults over time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vicinal.report.figures import BLUE, RED, drawing, plain_log_axis, shortened
from vicinal.report.network import GraphPicture, draw_graph_on
from vicinal.storage import PathLike

_SUSPECTS = 2


@dataclass(frozen=True)
class ForecastPicture:
    names: list[str]
    horizon: int
    times: np.ndarray
    readings: np.ndarray  # (times, sensors)
    forecast_times: np.ndarray
    bands: np.ndarray  # (3, times, sensors): the forecast, and its interval's two ends


def draw_forecasts(picture: ForecastPicture, path: PathLike | None) -> Any:
    with drawing(path, 9, 0.8 + 1.6 * len(picture.names)) as figure:
        panels = figure.subplots(len(picture.names), sharex=True, squeeze=False)[:, 0]
        for at, (panel, name) in enumerate(zip(panels, picture.names, strict=True)):
            forecast, low, high = picture.bands[..., at]
            panel.plot(picture.times, picture.readings[:, at], color="black", lw=0.9, label="reading")
            ahead = f"forecast {picture.horizon} step{'s' * (picture.horizon > 1)} before"
            panel.plot(picture.forecast_times, forecast, color=BLUE, lw=0.9, label=ahead)
            panel.fill_between(picture.forecast_times, low, high, color=BLUE, alpha=0.2, lw=0, label="90% interval")
            panel.set_title(shortened(name, 60))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


@dataclass(frozen=True)
class FaultPicture:
    times: np.ndarray
    scores: np.ndarray
    readings: np.ndarray  # (times, sensors)
    suspicion: np.ndarray  # each sensor's share of it during the alarms
    graph: GraphPicture


def draw_faults(picture: FaultPicture, path: PathLike | None) -> Any:
    times, alarms = picture.times, picture.scores > 1
    suspects = np.argsort(-picture.suspicion, kind="stable")[:_SUSPECTS]
    with drawing(path, 11, 5) as figure:
        left, right = figure.subfigures(1, 2, False, width_ratios=(3, 2))[0]
        top, *panels = left.subplots(1 + len(suspects), sharex=True)
        top.plot(times, picture.scores.clip(0.1), color=BLUE, lw=0.9)
        top.axhline(1, color=RED, lw=0.8, ls="--")
        top.set_title(f"Score: {alarms.sum():,} of {len(alarms):,} steps are alarms (shaded)")
        plain_log_axis(top)
        for panel, sensor in zip(panels, suspects, strict=True):
            panel.plot(times, picture.readings[:, sensor], color="black", lw=0.8)
            panel.set_title(shortened(picture.graph.names[sensor], 60))
        for axes in (top, *panels):
            axes.fill_between(
                times, 0, 1, where=alarms, color=RED, alpha=0.13, step="mid", transform=axes.get_xaxis_transform()
            )
        axes = right.add_subplot(title="Share of suspicion during the alarms")
        right.colorbar(draw_graph_on(axes, picture.graph, picture.suspicion), ax=axes, shrink=0.5, format="{x:.0%}")
    return figure
