"""What a node network reads: a graph and its features, in whichever numbering suits the work."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from vicinal import ops
from vicinal.data import GraphData
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.store import Store
from vicinal.graph import Graph
from vicinal.graph.memo import memoised
from vicinal.models import NodeNetwork, Recipe
from vicinal.ops.dispatch import tuned

NodeData: TypeAlias = GraphData | Store
_CACHE_BYTES = 32 << 20


@dataclass(frozen=True)
class View:
    graph: Graph
    x: ops.Features
    edges: Tensor | None = None  # features, in the graph's edge order
    places: np.ndarray | None = None  # the row here of each of the caller's nodes, if that is another

    @staticmethod
    def of(data: NodeData, encoder: FeatureEncoder, edge_encoder: EdgeEncoder | None, row_norm: str) -> View:
        if isinstance(data, Store) and edge_encoder is None:
            return View(data.graph, encoder.encode_store(data, row_norm))
        data = data.load() if isinstance(data, Store) else data
        return View(
            data.graph, encoder.encode(data, row_norm), None if edge_encoder is None else edge_encoder.encode(data)
        )

    @property
    def edge_width(self) -> int:
        return 0 if self.edges is None else self.edges.shape[1]

    def rows(self, nodes: np.ndarray) -> np.ndarray:
        return nodes if self.places is None else self.places[nodes]

    def for_recipe(self, recipe: Recipe) -> View:
        return self if recipe.uses_edge_features or self.edges is None else replace(self, edges=None)

    def seen_by(self, network: NodeNetwork) -> View:
        return self if network.uses_weights else replace(self, graph=self.graph.with_weights(None))

    def to(self, device: torch.device) -> View:
        return replace(self, x=self.x.to(device), edges=None if self.edges is None else self.edges.to(device))

    def localised(self, width: int) -> View:
        """With neighbours numbered close together, if the hidden features are too large for the cache."""
        if self.edges is not None or 4 * width * self.graph.n_nodes < _CACHE_BYTES:
            return self
        graph, order = _by_community(self.graph)
        places = np.argsort(order)
        return View(graph, self.x[order], None, places if self.places is None else places[self.places])


@memoised
def _by_community(graph: Graph) -> tuple[Graph, np.ndarray]:
    order = tuned().locality_order(graph.matrix.pattern)
    return graph.permute(order), order


def gathered(x: ops.Features, rows: Any, device: torch.device) -> Any:
    return (ops.take_rows(x, rows) if isinstance(x, Tensor) else x[rows]).to(device)


def as_matrix(x: ops.Features) -> Any:
    """For NumPy and SciPy."""
    return x.cpu().numpy() if isinstance(x, Tensor) else x.to_scipy()
