"""Networks assembled from layers, and the recipes that the estimators train."""

from vicinal.models.field import ReceptiveField
from vicinal.models.network import Network, NodeNetwork
from vicinal.models.packed import Packed
from vicinal.models.pairs import PairNetwork
from vicinal.models.patchy import PatchySan
from vicinal.models.recipe import Recipe
from vicinal.models.special import GCNII, LGCN, EdgeStateNetwork
from vicinal.models.table import (
    EDGE_MODELS,
    EMBEDDING_MODELS,
    FAULT_MODELS,
    FORECAST_MODELS,
    GRAPH_MODELS,
    LINK_MODELS,
    MODELS,
    SIGNAL_MODELS,
)
from vicinal.models.whole import Diffusion, Fingerprint, GraphEncoder, GraphPredictor, Pooled, Stack

__all__ = [
    "EDGE_MODELS",
    "EMBEDDING_MODELS",
    "FAULT_MODELS",
    "FORECAST_MODELS",
    "GCNII",
    "GRAPH_MODELS",
    "LGCN",
    "LINK_MODELS",
    "MODELS",
    "SIGNAL_MODELS",
    "Diffusion",
    "EdgeStateNetwork",
    "Fingerprint",
    "GraphEncoder",
    "GraphPredictor",
    "Network",
    "NodeNetwork",
    "Packed",
    "PairNetwork",
    "PatchySan",
    "Pooled",
    "ReceptiveField",
    "Recipe",
    "Stack",
]
