"""Draw a graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from vicinal.report.figures import BLUE, drawing, shortened
from vicinal.storage import PathLike

_MOST_NAMED, _MOST_ARROWS, _MOST_EDGES = 40, 150, 20_000


@dataclass(frozen=True)
class GraphPicture:
    names: list[str]
    ends: np.ndarray  # (2, edges)
    weights: np.ndarray
    directed: bool
    positions: np.ndarray | None = None

    def places(self) -> np.ndarray:
        """(nodes, 2): as given, or else by springs, the same on every run."""
        if self.positions is not None:
            return np.pad(self.positions[:, :2], ((0, 0), (0, max(2 - self.positions.shape[1], 0))))
        import networkx as nx

        graph, n = nx.empty_graph(len(self.names)), len(self.names)
        graph.add_weighted_edges_from(
            zip(*self.ends.tolist(), self.weights / self.weights.max(initial=1e-30), strict=True)
        )
        found = nx.spring_layout(graph, seed=0, method="energy") if n <= 1500 else nx.spectral_layout(graph)
        return np.array([found[node] for node in range(n)])


def draw_graph_on(axes: Any, graph: GraphPicture, shades: np.ndarray | None = None, colours: Any = BLUE) -> Any:
    """``shades`` colour the nodes from pale at 0 to red, and the reddest are named. Returns the dots."""
    from matplotlib.collections import LineCollection

    places, n = graph.places(), len(graph.names)
    strongest = np.argsort(-graph.weights, kind="stable")[:_MOST_EDGES]
    lines, size = places[graph.ends[:, strongest].T], float(np.clip(4000 / n, 6, 160))
    widths = 0.3 + (1.5 if n <= _MOST_NAMED else 0.5) * graph.weights[strongest] / graph.weights.max(initial=1e-30)
    if graph.directed and len(lines) <= _MOST_ARROWS:
        for (start, end), width in zip(lines, widths, strict=True):
            style = {
                "arrowstyle": "-|>",
                "color": "0.65",
                "lw": width,
                "shrinkA": size**0.5 / 2,
                "shrinkB": size**0.5 / 2,
            }
            axes.annotate("", end, start, arrowprops=style, zorder=1)
    else:
        axes.add_collection(LineCollection(lines, linewidths=widths, colors="0.75", zorder=1))
    order = np.arange(n) if shades is None else np.argsort(shades, kind="stable")
    paint = (
        {"c": colours} if shades is None else {"c": shades[order], "cmap": "OrRd", "vmin": 0, "vmax": shades.max() or 1}
    )
    dots = axes.scatter(*places[order].T, s=size, edgecolors="0.3", linewidths=0.4, zorder=2, **paint)
    for node in order if n <= _MOST_NAMED else [] if shades is None else order[-3:][shades[order[-3:]] > 0]:
        offset = (0, 3 + size**0.5 / 2)
        axes.annotate(
            shortened(graph.names[node]), places[node], offset, textcoords="offset points", ha="center", size=8
        )
    axes.margins(0.12 if n <= _MOST_NAMED else 0.03)
    axes.set_axis_off()
    if graph.positions is not None:
        axes.set_aspect("equal", "datalim")
    return dots


def draw_graph(graph: GraphPicture, title: str, path: PathLike | None) -> Any:
    with drawing(path, 7.5, 6) as figure:
        draw_graph_on(figure.add_subplot(title=title), graph)
    return figure
