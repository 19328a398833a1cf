"""Know a graph again, though it has changed. Ids alone would not do: two graphs may both count from 0."""

from __future__ import annotations

import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from vicinal.data.cells import as_text
from vicinal.data.linking import positions
from vicinal.graph import Graph
from vicinal.storage import storable

_EDGES = 1000


def packed_keys(keys: pl.Series) -> np.ndarray:
    """A JSON list in UTF-8, which a model file holds as one tensor."""
    return np.frombuffer(json.dumps(keys.to_list()).encode(), np.uint8)


def places_among(packed: np.ndarray, keys: pl.Series) -> np.ndarray:
    """Where each of the packed keys is, or -1."""
    return positions(pl.Series(json.loads(packed.tobytes()), dtype=pl.String), keys).fill_null(-1).to_numpy()


@storable("landmarks")
@dataclass(frozen=True)
class Landmarks:
    ids: np.ndarray  # a JSON list in UTF-8
    edges: np.ndarray  # (2, some edges)

    @staticmethod
    def of(graph: Graph, ids: pl.Series, seed: int | np.random.Generator) -> Landmarks:
        edges = graph.edge_index.numpy()
        edges = edges[:, edges[0] != edges[1]]
        some = np.random.default_rng(seed).choice(edges.shape[1], min(_EDGES, edges.shape[1]), replace=False)
        return Landmarks(packed_keys(as_text(ids)), edges[:, some])

    def places(self, graph: Graph, ids: pl.Series) -> np.ndarray | None:
        """Where each node is now, or -1; None if half of the edges among those nodes have gone."""
        places = places_among(self.ids, as_text(ids))
        ends = places[self.edges]
        survives = graph.with_weights(None).symmetrized().edge_ids(*ends[:, (ends >= 0).all(0)]) >= 0
        return places if len(survives) and survives.float().mean() >= 0.5 else None
