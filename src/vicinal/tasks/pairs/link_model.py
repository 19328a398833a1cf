"""A fitted link model: scores for pairs, and each node's best new links."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from vicinal import ops
from vicinal.data import GraphData
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.pair_features import HUB, PairFeatures
from vicinal.data.rules import Rules
from vicinal.graph import Graph
from vicinal.models import PairNetwork, Recipe
from vicinal.storage import storable
from vicinal.tasks.pairs.training import decoded, node_vectors
from vicinal.tasks.pairs.vectors import VectorModel, vector_network
from vicinal.training.view import View

MOST_EXACT = 10**7  # pairs that an MLP scores in full
_CANDIDATES = 20  # of each kind, beyond the K wanted
_PAIRS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Scene:
    """A graph as a link model sees it."""

    view: View
    features: PairFeatures | None

    @staticmethod
    def of(data: GraphData, encoder: FeatureEncoder, edges: EdgeEncoder | None, recipe: Recipe) -> Scene:
        features = PairFeatures(data.graph, data.keys, data.is_ordered) if recipe.decoder == "neighbours" else None
        return Scene(View.of(data, encoder, edges, recipe.row_norm), features)

    def network(self, recipe: Recipe, rules: Rules) -> PairNetwork:
        return vector_network(recipe, rules, self.view.x.shape[1], self.view.edge_width)

    def of_pairs(self, source: np.ndarray, target: np.ndarray) -> Tensor | None:
        return None if self.features is None else self.features.of(source, target)

    def logits(self, network: PairNetwork, z: Tensor, pairs: np.ndarray) -> np.ndarray:
        return decoded(network, z, pairs, lambda part: self.of_pairs(*pairs[:, part]))[:, 0].numpy()


@storable("link_model")
@dataclass(frozen=True)
class LinkModel(VectorModel):
    def _order(self) -> Rules:
        return self.rules

    def look(self, data: GraphData, device: torch.device, budget: int) -> tuple[Scene, Tensor]:
        """The scene, and the nodes' vectors."""
        with data.naming_edges():
            scene = Scene.of(data, self.encoder, self.edge_encoder, self.recipe)
            return scene, node_vectors(self.network.to(device), self.recipe, scene.view, budget)

    def best(
        self, data: GraphData, scene: Scene, z: Tensor, sources: np.ndarray, k: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The pairs and logits of each source's ``k`` best new links, source by source and best first."""
        targets, network = data.sides[1], self.network
        known = (data.graph.with_weights(None).to_scipy() + sp.eye_array(data.graph.n_nodes, format="csr"))[
            :, targets
        ].tocsr()
        assert network.dot is not None
        left, right = (side.cpu() for side in network.dot.sides(z))
        k, is_exact = min(k, len(targets)), network.mlp is not None and len(sources) * len(targets) <= MOST_EXACT
        step = max(
            _PAIRS_AT_ONCE // (len(targets) if is_exact else k if network.mlp is None else 3 * (k + _CANDIDATES)), 1
        )
        right, bias = right[targets], 0 if network.dot.bias is None else network.dot.bias.item()
        for own in np.split(sources, np.arange(step, len(sources), step)):
            barred = known[own]
            if network.mlp is None:
                logits, columns = (
                    each.numpy() for each in ops.top_pairs(left[own], right, k, Graph.from_scipy(barred.T))
                )
                rows, places = np.nonzero(columns >= 0)
                yield np.array([own[rows], targets[columns[rows, places]]]), logits[rows, places] + bias
                continue
            rows, columns = (
                np.nonzero(barred.toarray() == 0)
                if is_exact
                else _candidates(scene, left, right, own, targets, barred, k + _CANDIDATES)
            )
            pairs = np.array([own[rows], targets[columns]])
            chosen = _first(rows, logits := scene.logits(network, z, pairs), k)
            yield pairs[:, chosen], logits[chosen]


def _first(rows: np.ndarray, values: np.ndarray, k: int) -> np.ndarray:
    """The places of each row's greatest values, by row and then by falling value."""
    order = np.lexsort((-values, rows))
    return order[np.arange(len(order)) - np.searchsorted(rows[order], rows[order]) < k]


def _candidates(
    scene: Scene, left: Tensor, right: Tensor, own: np.ndarray, targets: np.ndarray, barred: sp.csr_array, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that are nearest by the dot product, by the graph's smooth modes and by common neighbours."""
    sides, found, graph = [(left[own], right)], [], Graph.from_scipy(barred.T)
    if scene.features is not None:
        matrix, degree, coordinates = scene.features.matrix, scene.features.degree, scene.features.coordinates[2]
        sides.append((coordinates[own], coordinates[targets]))
        near = matrix[own] @ sp.diags_array((degree <= HUB) / degree.clip(1))
        near.eliminate_zeros()
        near = (near @ matrix)[:, targets]
        near = (near - near * (barred > 0)).tocoo()
        chosen = _first(near.row, near.data, count)
        found.append(near.row[chosen].astype(np.int64) * len(targets) + near.col[chosen])
    for side in sides:
        columns = ops.top_pairs(*side, count, graph)[1].numpy()
        found.append((np.arange(len(own))[:, None] * len(targets) + columns)[columns >= 0])
    return np.divmod(np.unique(np.concatenate(found)), len(targets))
