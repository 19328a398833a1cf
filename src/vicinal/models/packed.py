"""A collection of graphs with their features, from which any batch is a gather."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from vicinal import ops
from vicinal.graph import GraphBatch

if TYPE_CHECKING:
    from vicinal.graph.fields import Fields


@dataclass(frozen=True)
class Packed:
    graph: GraphBatch
    x: ops.Features
    edges: Tensor | None  # features, in the graph's edge order
    context: Tensor  # features of each graph as a whole; there may be no columns
    fields: Fields | None = None
    colours: np.ndarray | None = None  # (rounds + 1, nodes)

    def take(self, graphs: np.ndarray) -> Packed:
        graph, nodes, edges = self.graph.take(graphs)
        return Packed(
            graph,
            _rows(self.x, nodes) if isinstance(self.x, Tensor) else self.x[nodes],
            None if self.edges is None else _rows(self.edges, edges),
            _rows(self.context, torch.from_numpy(graphs)),
            None if self.fields is None else self.fields[graphs],
            None if self.colours is None else self.colours.take(nodes.numpy(), 1),
        )


def _rows(matrix: Tensor, rows: Tensor) -> Tensor:
    return matrix.index_select(0, rows.to(matrix.device))
