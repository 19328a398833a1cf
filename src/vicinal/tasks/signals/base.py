"""What the estimators of signals share: their graph, given or learned."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from vicinal.data.signals import SignalData
from vicinal.data.signals.clock import Clock
from vicinal.data.signals.layout import SensorGraph
from vicinal.data.signals.series import Series
from vicinal.errors import InputError, check_choice, check_range
from vicinal.graph import Graph, estimation
from vicinal.report.network import GraphPicture, draw_graph
from vicinal.storage import PathLike
from vicinal.tasks.estimator import Estimator
from vicinal.training.embeddings import embedding_graph

_MOST_ROWS = 20_000  # to learn a graph from
_METHODS = {
    "kernel": "a Gaussian kernel",
    "self-tuning": "a self-tuning kernel",
    "lagged": "lagged correlations",
    "partial": "partial correlations",
    "embeddings": "learned embeddings",
}


@dataclass(kw_only=True, eq=False, repr=False)
class SignalEstimator(Estimator):
    """Adds these keywords to :class:`Estimator`.

    Args:
        learn_graph: How to learn a graph from the training rows if none was given: "kernel", "self-tuning",
            "lagged", "partial" or "embeddings". "auto" suits the task.
        neighbours: How many others each sensor is joined to, by learning, coordinates or a grid.
        batch_size: Windows or samples in a training step.
    """

    learn_graph: str = "auto"
    neighbours: int = 8
    batch_size: int | None = None

    input_flag = "signals"

    @property
    def sensors_(self) -> list[str]:
        self._check_fitted()
        return self.fitted_.graph.sensors

    @property
    def graph_(self) -> Graph:
        """Among the sensors, in the order of ``sensors_``."""
        self._check_fitted()
        return self.fitted_.graph.graph

    @property
    def edges_(self) -> pl.DataFrame:
        """The same as a table: source, target, weight."""
        self._check_fitted()
        return self.fitted_.graph.frame()

    def plot_graph(self, path: PathLike | None = None) -> Any:
        """Draw the sensors' graph. Returns the figure."""
        self._check_fitted()
        return draw_graph(picture_of(self.fitted_.graph), self.fitted_.graph.describe(), path)

    def _figures(self) -> dict[str, Any]:
        return super()._figures() | {"The sensors' graph": self.plot_graph()}

    def _series(self, data: SignalData, split: str | None = None) -> tuple[Series, list[str], Clock, list[str]]:
        check_signals(data)
        clock = Clock.of(data)
        both = ["date", "time"] if (clock.column or "").casefold() == "time" else []
        sensors, notes = data.sensors([clock.column or "", split or "split", *both])
        series = Series.of(data, sensors, clock)
        return series, sensors, clock, [*notes, clock.describe(), *series.notes]

    def _graph(
        self, data: SignalData, sensors: list[str], values: np.ndarray, usual: str, *, signed: bool = False
    ) -> SensorGraph:
        """``values`` are the training rows. Unless ``signed``, sensors that move in opposite ways are alike too."""
        check_choice("--learn-graph", self.learn_graph, ("auto", *_METHODS))
        check_range("neighbours", self.neighbours, Integral, 1, 1000)
        given, k = data.layout.among(sensors, data.table, self.neighbours), self.neighbours
        if given is not None and self.learn_graph != "auto":
            raise InputError(f"--learn-graph is for signals without a graph, but --{data.layout.kind} gives one")
        if given is not None:
            return given
        method, values = usual if self.learn_graph == "auto" else self.learn_graph, values[-_MOST_ROWS:]
        if method == "embeddings":
            graph = embedding_graph(values, k, self.seed)
        elif method in ("lagged", "partial"):
            graph = (estimation.lagged_correlation if method == "lagged" else estimation.partial_correlation)(values, k)
        else:
            graph = estimation.gaussian_kernel(values, k, self_tuning=method == "self-tuning", signed=signed)
        return SensorGraph.of(graph, sensors, f"{_METHODS[method]} of the training rows")

    def _to_predict(self, data: SignalData) -> Any:
        self._check_fitted()
        check_signals(data)
        return self.fitted_


def check_signals(data: object) -> None:
    if not isinstance(data, SignalData):
        raise InputError(f"expected what read_signals returns, not {type(data).__name__}")


def picture_of(graph: SensorGraph) -> GraphPicture:
    return GraphPicture(graph.sensors, graph.ends, graph.weights, graph.directed, graph.positions)
