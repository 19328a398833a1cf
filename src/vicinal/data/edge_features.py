"""The edge table's other columns, as a row of features for each edge of the graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from vicinal.data.columns import ColumnEncoder, joined
from vicinal.data.graph_data import GraphData
from vicinal.data.numbers import NumberEncoder
from vicinal.errors import InputError
from vicinal.storage import storable

_MOST_CELLS = 2**31


@storable("edge_features")
@dataclass(frozen=True)
class EdgeEncoder:
    """The rows of one pair give their mean. The weight is a feature too, as these models have no other use for it."""

    columns: ColumnEncoder | None
    weight: NumberEncoder

    @staticmethod
    def fit(data: GraphData, reserved: Sequence[str] = ()) -> tuple[EdgeEncoder | None, list[str]]:
        columns, table = None, data.edge_table
        notes: list[str] = []
        if table is not None and data.edge_columns:
            excluded = {table.find(name) for name in reserved}
            columns, notes = ColumnEncoder.fit(
                table, [name for name in data.edge_columns if name not in excluded], data.rules
            )
        encoder = EdgeEncoder(columns if columns and not columns.is_empty else None, NumberEncoder.fit(_weights(data)))
        notes += ["number: the weight"] * len(encoder.weight.used)
        return encoder if encoder.columns or len(encoder.weight.used) else None, [f"edge {note}" for note in notes]

    def sources(self) -> list[str]:
        return [*self.weight.sources(["weight"]), *(self.columns.sources() if self.columns else [])]

    def encode(self, data: GraphData) -> torch.Tensor:
        graph, parts = data.graph, self.weight.encode(_weights(data), "length")
        if self.columns is not None:
            if data.edge_table is None:
                raise InputError("the model needs the columns of an edge table; read the graph with read_graph")
            n_rows = data.row_ends.shape[1]
            rows = joined(self.columns.encode(data.edge_table, data.rules, "length", n_rows), n_rows)
            if graph.n_edges * rows.shape[1] > _MOST_CELLS:
                raise InputError(f"{rows.shape[1]:,} features on each edge are too many; leave some out with --ignore")
            parts.append(data.row_means() @ rows)
        dense = [part if isinstance(part, np.ndarray) else part.toarray() for part in parts]
        return torch.from_numpy(np.hstack(dense, dtype=np.float32))


def _weights(data: GraphData) -> np.ndarray:
    return data.graph.weight.numpy()[:, None]
