"""The columns and the nodes that drove a prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vicinal.report.figures import BLUE, RED, drawing, shortened
from vicinal.report.network import GraphPicture, draw_graph_on
from vicinal.storage import PathLike

_MOST_BARS = 25


@dataclass(frozen=True)
class Explanation:
    headline: str
    unit: str
    columns: dict[str, float]
    graph: GraphPicture
    effects: np.ndarray  # of that graph's nodes
    n_centres: int  # the first nodes are those predicted for


def draw_explanation(explanation: Explanation, path: PathLike | None) -> Any:
    from matplotlib import cm, colors

    names, values = [*explanation.columns][:_MOST_BARS], [*explanation.columns.values()][:_MOST_BARS]
    reach = abs(explanation.effects).max(initial=0) or 1
    scale = cm.ScalarMappable(colors.Normalize(-reach, reach), "RdBu")
    with drawing(path, 11, 4.8) as figure:
        left, right = figure.subplots(1, 2, width_ratios=(2, 3))
        left.barh(
            range(len(names)),
            values,
            color=[BLUE if value > 0 else RED for value in values],
            tick_label=[*map(shortened, names)],
        )
        left.axvline(0, color="black", lw=0.8)
        left.set(title="Columns", xlabel=f"effect on {explanation.unit}", ylim=(max(len(names), 5) - 0.5, -0.5))
        paint = scale.to_rgba(explanation.effects).reshape(-1, 4)
        paint[: explanation.n_centres] = colors.to_rgba("gold")
        if len(paint):
            draw_graph_on(right, explanation.graph, colours=paint)
        right.set_title("Neighbours, around what is explained (gold)" if explanation.n_centres else "Nodes")
        figure.colorbar(scale, ax=right, shrink=0.6, label="effect")
        figure.suptitle(shortened(explanation.headline, 110), x=0.01, ha="left")
    return figure
