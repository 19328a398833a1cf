"""Networks assembled from layers, and the recipes that the estimators train."""

from vicinal.models.field import ReceptiveField
from vicinal.models.network import Network
from vicinal.models.recipes import MODELS, Recipe

__all__ = ["MODELS", "Network", "ReceptiveField", "Recipe"]
