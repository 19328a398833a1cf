"""What a model that gives each node a vector holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.pair_features import N_FEATURES
from vicinal.data.rules import Rules
from vicinal.models import PairNetwork, Recipe
from vicinal.storage import storable
from vicinal.tasks.estimator import restored


def vector_network(recipe: Recipe, rules: Rules, n_features: int, n_edge_features: int) -> PairNetwork:
    """A pair's order counts as it does under these rules."""
    on_pairs, directed = N_FEATURES * (recipe.decoder == "neighbours"), bool(rules.directed)
    return recipe.pair_network(n_features, n_edge_features, on_pairs, None, directed, directed or bool(rules.bipartite))


@storable("vector_model")
@dataclass(frozen=True)
class VectorModel:
    recipe: Recipe
    weights: dict[str, np.ndarray]
    rules: Rules
    encoder: FeatureEncoder
    n_features: int
    edge_encoder: EdgeEncoder | None
    n_edge_features: int
    weighted: bool
    summary: list[str]
    scores: dict[str, Any]

    targets = ()

    @cached_property
    def network(self) -> PairNetwork:
        return restored(
            lambda: vector_network(self.recipe, self._order(), self.n_features, self.n_edge_features), self.weights
        )

    @property
    def is_tied(self) -> bool:
        return self.encoder.communities is not None

    def _order(self) -> Rules:
        return Rules()
