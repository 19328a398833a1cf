"""What ``auto`` tries for each task, likeliest first, each with the least effort that includes it."""

from dataclasses import replace
from functools import partial
from typing import TypeAlias

from vicinal.models.recipe import Recipe
from vicinal.models.table import EDGE_MODELS, FORECAST_MODELS, GRAPH_MODELS, LINK_MODELS, MODELS, SIGNAL_MODELS

Portfolio: TypeAlias = dict[str, tuple[str, Recipe]]
EFFORTS = ("low", "normal", "high")
NO_GRAPH = "no graph"

# The fewer the labels, the stronger the weight decay.
_node = partial(Recipe, row_norm="length", weight_decay=2e-3, decay_rows=70, epochs=250, patience=50)
_stacked = partial(_node, drop_inputs=False, embed=True, head=True, skip=True, norm="batch")
_propagated = _node("appnp", {"steps": 4, "alpha": 0.3}, layers=1, embed=True, learning_rate=0.02)
_consistent = replace(
    _propagated, options={"steps": 6, "alpha": 0.15}, hidden=32, dropout=0.7, epochs=200, patience=100, consistency=2.0
)
_sage = _node("sage", layers=3, dropout=0.4, drop_inputs=False, head=True)
_deep = _stacked("gcn", layers=7, hidden=32, dropout=0.2, learning_rate=0.02)


def node_portfolio(*, few_labels: bool, classes: bool, directed: bool, edge_features: bool) -> Portfolio:
    """With few labels, a consistency loss lets the unlabelled nodes teach too."""
    leaders: Portfolio = {"sage": ("normal", _sage), "appnp": ("normal", _propagated)}
    if few_labels and classes:
        wide = replace(
            _consistent, hidden=128, dropout=0.8, learning_rate=0.01, epochs=500, patience=200, consistency=1.5
        )
        leaders = {
            "consistent appnp": ("normal", _consistent),
            "wide consistent appnp": ("high", wide),
            "sage": ("normal", _sage),
        }
    special: Portfolio = {
        **({"directed": ("normal", replace(_sage, architecture="directed", layers=2))} if directed else {}),
        **({"gine": ("normal", _stacked("gine", dropout=0.3))} if edge_features else {}),
    }
    return {
        **leaders,
        **special,
        "residual gcn": ("normal", _stacked("gcn", layers=3)),
        "gcn": ("normal", _node("gcn")),
        "deep gcn": ("high" if few_labels else "normal", _deep),
        "residual gat": (
            "high",
            _stacked("gat", {"heads": 4}, hidden=16, layers=3, dropout=0.3, epochs=500, patience=100),
        ),
        "residual sage": ("high", _stacked("sage", layers=4, skip=False, dropout=0.3, epochs=500, patience=100)),
        "gcnii": (
            "high",
            replace(
                MODELS["gcnii"],
                layers=12,
                row_norm="length",
                weight_decay=2e-3,
                decay_rows=70,
                consistency=1.0 * (few_labels and classes),
            ),
        ),
        "deeper gcn": (
            "high",
            replace(_deep, layers=15, hidden=64, learning_rate=0.01, epochs=1500, patience=300),
        ),
        NO_GRAPH: ("low", MODELS["mlp"]),
    }


_links, _edges, _graphs, _window = (each["auto"] for each in (LINK_MODELS, EDGE_MODELS, GRAPH_MODELS, FORECAST_MODELS))

LINK_PORTFOLIO: Portfolio = {
    "appnp": ("low", _links),
    "sage": ("normal", replace(_links, architecture="sage", options={}, layers=2, hidden=32, dimensions=32)),
    "gcn": ("high", replace(_links, architecture="gcn", options={}, layers=2, hidden=128)),
    "wide appnp": ("high", replace(_links, options={"steps": 6, "alpha": 0.15}, dimensions=128, patience=15)),
}
EDGE_PORTFOLIO: Portfolio = {
    "sage": ("low", _edges),
    "gcn": ("normal", replace(_edges, architecture="gcn", layers=1, dropout=0.4)),
    "wide sage": ("high", replace(_edges, hidden=64, layers=3, norm="layer")),
    "gat": ("high", replace(EDGE_MODELS["gat"], options={"heads": 4}, skip=True)),
}
GRAPH_PORTFOLIO: Portfolio = {
    "gine": ("low", _graphs),
    "shallow gine": ("normal", replace(_graphs, layers=1, readout="sum+mean+max", dropout=0.4)),
    "deep gine": ("high", replace(_graphs, layers=5, epochs=80, patience=80)),
    "wide gine": ("high", replace(_graphs, hidden=128, readout="sum+mean+max", epochs=80, patience=80)),
}
FORECAST_PORTFOLIO: Portfolio = {
    "windows": ("low", _window),
    NO_GRAPH: ("normal", FORECAST_MODELS["mlp"]),
    "wide windows": ("high", replace(_window, hidden=96, layers=3, learning_rate=0.004, epochs=40, patience=40)),
    "dcrnn": ("high", FORECAST_MODELS["dcrnn"]),
}
SIGNAL_PORTFOLIO: Portfolio = {
    "cheb": ("low", SIGNAL_MODELS["cheb"]),
    NO_GRAPH: ("normal", SIGNAL_MODELS["mlp"]),
    "monet": ("high", SIGNAL_MODELS["monet"]),
    "spectral": ("high", SIGNAL_MODELS["spectral"]),
}
