"""Networks assembled from layers, and the recipes that the estimators train."""

from vicinal.models.field import ReceptiveField
from vicinal.models.network import Network, NodeNetwork
from vicinal.models.recipe import Recipe
from vicinal.models.special import GCNII, LGCN, EdgeStateNetwork
from vicinal.models.table import MODELS

__all__ = ["GCNII", "LGCN", "MODELS", "EdgeStateNetwork", "Network", "NodeNetwork", "ReceptiveField", "Recipe"]
