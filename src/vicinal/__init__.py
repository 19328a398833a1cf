"""Graph convolutional networks that start from your tables and train fast.

Names load on first use, so importing the package loads no heavy library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vicinal.errors import InputError, MissingExtraError, ModelFileError, NotFittedError, TeamError, VicinalError

if TYPE_CHECKING:
    from vicinal import datasets, models, nn, ops, sampling, spectral
    from vicinal.data import (
        GraphData,
        GraphSet,
        SignalData,
        Store,
        open_store,
        prepare,
        read_graph,
        read_graphs,
        read_planetoid,
        read_signals,
    )
    from vicinal.graph import Graph, GraphBatch, SparseMatrix
    from vicinal.graph.canonical import canonical_form, is_isomorphic
    from vicinal.graph.colouring import wl_features
    from vicinal.graph.fields import receptive_fields
    from vicinal.tasks import (
        EdgeClassifier,
        EdgeRegressor,
        FaultDetector,
        Forecaster,
        GraphClassifier,
        GraphRegressor,
        LinkPredictor,
        NodeClassifier,
        NodeEmbedder,
        NodeRegressor,
        SignalClassifier,
        SignalRegressor,
        filter_columns,
        load,
    )

__version__ = "0.1.0"

__all__ = [
    "EdgeClassifier",
    "EdgeRegressor",
    "FaultDetector",
    "Forecaster",
    "Graph",
    "GraphBatch",
    "GraphClassifier",
    "GraphData",
    "GraphRegressor",
    "GraphSet",
    "InputError",
    "LinkPredictor",
    "MissingExtraError",
    "ModelFileError",
    "NodeClassifier",
    "NodeEmbedder",
    "NodeRegressor",
    "NotFittedError",
    "SignalClassifier",
    "SignalData",
    "SignalRegressor",
    "SparseMatrix",
    "Store",
    "TeamError",
    "VicinalError",
    "canonical_form",
    "datasets",
    "filter_columns",
    "is_isomorphic",
    "load",
    "models",
    "nn",
    "open_store",
    "ops",
    "prepare",
    "read_graph",
    "read_graphs",
    "read_planetoid",
    "read_signals",
    "receptive_fields",
    "sampling",
    "spectral",
    "wl_features",
]

_SUBPACKAGES = ("datasets", "models", "nn", "ops", "sampling", "spectral")
_HOMES = {
    "graph": ("Graph", "GraphBatch", "SparseMatrix"),
    "graph.canonical": ("canonical_form", "is_isomorphic"),
    "graph.colouring": ("wl_features",),
    "graph.fields": ("receptive_fields",),
    "data": ("GraphData", "Store", "open_store", "prepare", "GraphSet", "read_graphs", "read_graph", "read_planetoid"),
    "data.signals": ("SignalData", "read_signals"),
    "tasks": (
        "Forecaster",
        "FaultDetector",
        "SignalClassifier",
        "SignalRegressor",
        "EdgeClassifier",
        "EdgeRegressor",
        "LinkPredictor",
        "NodeEmbedder",
        "GraphClassifier",
        "GraphRegressor",
        "NodeClassifier",
        "NodeRegressor",
        "filter_columns",
        "load",
    ),
}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"vicinal.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"vicinal.{home}"), name)
    raise AttributeError(f"module 'vicinal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
