"""The tables from a model's name to its recipe, for each task."""

from dataclasses import replace
from functools import partial
from typing import Any

from vicinal.models.recipe import Recipe

# For layers with no published recipe for nodes: narrow the input first, and end with a dense layer.
_embedded = partial(Recipe, embed=True, head=True, row_norm="length")
_gat = Recipe(
    "gat",
    {"heads": 8, "dropout": 0.6},
    {"concat": False},
    hidden=8,
    dropout=0.6,
    activation="elu",
    learning_rate=0.005,
    epochs=1000,
    patience=100,
)

MODELS: dict[str, Recipe] = {
    "auto": Recipe("sage", layers=3, dropout=0.4, drop_inputs=False, head=True, row_norm="length", weight_decay=5e-5),
    "appnp": Recipe("appnp", {"dropout": 0.5}, layers=1, embed=True, epochs=1000, patience=100),
    "cheb": Recipe("cheb", {"terms": 2}, hidden=16),
    "dcnn": Recipe(
        "dcnn",
        layers=1,
        drop_inputs=False,
        row_norm="length",
        learning_rate=0.05,
        weight_decay=5e-5,
        epochs=150,
        patience=20,
    ),
    "diffusion": Recipe("dcrnn", row_norm="length"),
    "directed": Recipe("directed", row_norm="length"),
    "edge-embedding": Recipe("graph-network", {"global_state": False}, hidden=32, row_norm="length"),
    "fastgcn": Recipe(
        "gcn",
        hidden=32,
        drop_inputs=False,
        row_norm="length",
        weight_decay=1e-4,
        epochs=60,
        patience=10,
        sampler="layers",
        batch_size=256,
    ),
    "fingerprint": _embedded("fingerprint", hidden=32, norm="layer"),
    "gat": _gat,
    "gatv2": replace(_gat, architecture="gatv2"),
    "gcn": Recipe(
        "gcn", {"bias": False}, hidden=16, decay_first_only=True, epochs=200, patience=10, stop_on_trend=True
    ),
    "gcnii": Recipe("gcnii", layers=16, dropout=0.6, learning_rate=0.03, layer_decay=0.01, epochs=300, patience=60),
    "gin": Recipe("gin", head=True, norm="layer", row_norm="length"),
    "gine": _embedded("gine", norm="layer"),
    "graph-conv": Recipe("graph-conv", {"aggregate": "symmetric"}, row_norm="length"),
    "graph-network": Recipe("graph-network", hidden=32, row_norm="length"),
    "lgcn": Recipe(
        "lgcn", hidden=32, layers=1, dropout=0.9, row_norm="length", learning_rate=0.02, weight_decay=5e-3, patience=100
    ),
    "mlp": Recipe(None, drop_inputs=False, row_norm="length", epochs=300, patience=30),
    "monet": Recipe("monet", hidden=32, dropout=0.8, weight_decay=5e-3, decay_first_only=True, patience=100),
    "rank": _embedded("rank", hidden=32),
    "sage": Recipe("sage"),
    "sage-gcn": Recipe("sage", {"aggregate": "gcn"}),
    "sage-lstm": Recipe("sage", {"aggregate": "lstm"}, hidden=32, embed=True, row_norm="length"),
    "sage-pool": Recipe("sage", {"aggregate": "pool"}, embed=True, row_norm="length"),
    "sgc": Recipe("sgc", layers=1, drop_inputs=False, learning_rate=0.2, weight_decay=5e-5, epochs=100, patience=None),
    "spectral": _embedded(
        "spectral", {"frequencies": 512, "splines": 8}, hidden=32, layers=1, skip=True, tied_to_graph=True
    ),
    "structure-aware": Recipe("structure-aware", {"terms": 3, "rank": 8, "normalize": True}, hidden=16),
}

_whole = partial(
    Recipe,
    layers=3,
    dropout=0.2,
    row_norm="length",
    learning_rate=0.005,
    weight_decay=1e-5,
    epochs=60,
    patience=60,
    anneal=True,
)
_stack = partial(_whole, norm="batch", readout="sum+mean")
_OPTIONS_FOR_GRAPHS = {"gat": {"heads": 4}, "gatv2": {"heads": 4}, "appnp": {}, "gcn": {}, "graph-conv": {}, "cheb": {}}

GRAPH_MODELS: dict[str, Recipe] = {
    **{
        name: _stack(each.architecture, _OPTIONS_FOR_GRAPHS.get(name, each.options), hidden=16 if "gat" in name else 64)
        for name, each in MODELS.items()
        if not (each.tied_to_graph or each.sampler)
    },
    **{
        name: _whole(MODELS[name].architecture, MODELS[name].options, readout="sum+mean")
        for name in ("edge-embedding", "gcnii", "graph-network", "lgcn")
    },
    "auto": _stack("gine", skip=True, enriched=True, epochs=40),
    "dcnn": _whole("diffusion", layers=5),
    "fingerprint": _whole("neural-fingerprint", dropout=0.0),
    "gin": _stack("gin", {"batch_norm": True}, readout="sum"),
    "gine": _stack("gine", {"batch_norm": True}, readout="sum"),
    "mlp": _stack(None, epochs=30),
    "patchy-san": _whole("patchy-san", dropout=0.5, learning_rate=0.002, weight_decay=0.05, decay_rows=1000, epochs=30),
}


def _encoders(**settings: Any) -> dict[str, Recipe]:
    """Every network for nodes, as it is built there but with these settings."""
    shared: dict[str, Any] = {
        "row_norm": "length",
        "drop_inputs": False,
        "layer_decay": None,
        "decay_first_only": False,
        "stop_on_trend": False,
    }
    return {
        name: replace(each, hidden=16 if "gat" in name else 64, **(shared | settings))
        for name, each in MODELS.items()
        if not (each.tied_to_graph or each.sampler)
    }


_AVERAGING = ("appnp", "gat", "gatv2", "gcn", "gcnii", "sage-gcn", "sgc")  # the dot products of the others rank poorly
_with_dot = _encoders(
    decoder="dot", dot_bias=-2.0, dropout=0.2, learning_rate=0.01, weight_decay=0.0, epochs=300, patience=40
)
LINK_MODELS = {
    name: each
    if name in _AVERAGING
    else replace(each, decoder="neighbours" if each.architecture else "mlp", epochs=60, patience=8)
    for name, each in _with_dot.items()
}
LINK_MODELS |= {
    "auto": Recipe(
        "appnp",
        {"steps": 3, "alpha": 0.2},
        layers=1,
        dropout=0.3,
        row_norm="length",
        learning_rate=0.005,
        weight_decay=0.0,
        epochs=60,
        patience=8,
        decoder="neighbours",
    ),
    "gae": Recipe(
        "gcn",
        {"bias": False},
        hidden=32,
        dropout=0.0,
        row_norm="none",
        weight_decay=0.0,
        epochs=200,
        patience=None,
        decoder="dot",
        dimensions=16,
        negatives=2,
        self_links=True,
    ),
}

EDGE_MODELS = _encoders(
    decoder="neighbours", dimensions=32, dropout=0.2, learning_rate=0.005, weight_decay=1e-5, epochs=80, patience=10
)
EDGE_MODELS |= {
    "auto": replace(EDGE_MODELS["sage"], hidden=32),
    "dcnn": replace(EDGE_MODELS["dcnn"], decoder=None, learning_rate=0.05),
    "mlp": replace(EDGE_MODELS["mlp"], decoder="mlp", learning_rate=0.01, epochs=300, patience=30),
}

EMBEDDING_MODELS = _encoders(
    decoder="dot",
    dimensions=128,
    dot_bias=-3.0,
    dropout=0.0,
    learning_rate=0.005,
    weight_decay=0.0,
    epochs=100,
    patience=None,
)
EMBEDDING_MODELS["auto"] = replace(EMBEDDING_MODELS["sage-gcn"], hidden=256)

_ON_SIGNALS = {
    "cheb": Recipe("cheb"),
    "diffusion": Recipe("dcrnn"),
    "directed": Recipe("directed"),
    "gat": Recipe("gat", {"concat": False}),
    "gatv2": Recipe("gatv2", {"concat": False}),
    "gcn": Recipe("gcn"),
    "gin": Recipe("gin"),
    "graph-conv": Recipe("graph-conv", {"aggregate": "symmetric"}),
    "monet": Recipe("monet"),
    "sage": Recipe("sage"),
    "sgc": Recipe("sgc"),
    "spectral": Recipe("spectral", {"frequencies": 1024, "splines": 24}),
    "structure-aware": Recipe("structure-aware", {"terms": 3, "normalize": True}),
}

_series = partial(replace, dropout=0.0, learning_rate=0.005, weight_decay=0.0, epochs=20, patience=20, anneal=True)
FORECAST_MODELS = {
    name: _series(each, recurrent=True, layers=1, hidden=32)
    for name, each in (_ON_SIGNALS | {"gru": Recipe(None)}).items()
}
FORECAST_MODELS |= {
    "auto": _series(Recipe("window"), hidden=32, dropout=0.1, learning_rate=0.01, weight_decay=1e-5),
    "dcrnn": FORECAST_MODELS["diffusion"],
    "mlp": _series(Recipe(None), hidden=32, dropout=0.1, learning_rate=0.01, weight_decay=1e-5),
    "tgcn": replace(FORECAST_MODELS["gcn"], hidden=64),
}
FAULT_MODELS = FORECAST_MODELS | {"auto": Recipe("linear", layers=2)}

_signal = partial(
    replace, hidden=32, norm="batch", learning_rate=0.002, weight_decay=1e-5, epochs=12, patience=12, anneal=True
)
SIGNAL_MODELS = {name: _signal(each) for name, each in (_ON_SIGNALS | {"mlp": Recipe(None)}).items()}
SIGNAL_MODELS["cheb"] = SIGNAL_MODELS["auto"] = _signal(Recipe("cheb", {"terms": 12}))
SIGNAL_MODELS["monet"] = _signal(Recipe("monet", {"kernels": 9}))
