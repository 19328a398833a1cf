"""Graphs that other libraries hold: NetworkX, SciPy and PyTorch Geometric (PyG)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch

from vicinal.data.cells import try_numbers
from vicinal.data.graph_data import GraphData
from vicinal.data.sources import to_frame, to_series
from vicinal.data.table import Table
from vicinal.errors import InputError, require_extra
from vicinal.graph import Graph


class Tables(NamedTuple):
    edges: Table  # with the columns source and target
    nodes: Table  # with the column id
    directed: bool


def plain_id(node: Any) -> Any:
    node = node.item() if isinstance(node, np.generic) else node
    return node if type(node) in (int, str) else str(node)


def attribute_table(name: str, rows: list[dict[Any, Any]], always: list[str]) -> Table:
    """A column for each attribute. Those that hold mappings, as drawing instructions do, are left out."""
    names = dict.fromkeys([*always, *(name for row in rows for name in row)])
    columns = {name: [_plain(row.get(name)) for row in rows] for name in names}
    return Table(name, to_frame({name: cells for name, cells in columns.items() if not any(map(_is_nested, cells))}))


def weighted_alike(edges: list[dict[Any, Any]]) -> list[dict[Any, Any]]:
    """NetworkX takes a missing weight for 1."""
    return [{"weight": 1, **row} for row in edges] if any("weight" in row for row in edges) else edges


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (
        isinstance(value, list | tuple) and not all(isinstance(each, int | float) for each in value)
    )


def networkx_tables(graph: Any, name: str = "the graph") -> Tables:
    nodes = [{**more, "id": plain_id(node)} for node, more in graph.nodes(data=True)]
    edges = [{**more, "source": plain_id(a), "target": plain_id(b)} for a, b, more in graph.edges(data=True)]
    return Tables(
        attribute_table(f"{name}'s edges", weighted_alike(edges), ["source", "target"]),
        attribute_table(f"{name}'s nodes", nodes, ["id"]),
        graph.is_directed(),
    )


def matrix_tables(matrix: Any, name: str = "the matrix", first_id: int = 0) -> Tables:
    """Rows are sources. The graph is directed exactly when the matrix is not symmetric."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} has shape {matrix.shape}, but a graph's matrix is square")
    graph = Graph.from_scipy(matrix)
    source, target = (end.numpy() + first_id for end in graph.edges())
    edges = pl.DataFrame({"source": source, "target": target})
    edges = edges.with_columns(weight=graph.matrix.dense_values().numpy()) if graph.weighted else edges
    nodes = pl.DataFrame({"id": np.arange(graph.n_nodes) + first_id})
    return Tables(
        Table(name, edges if graph.directed else edges.filter(source <= target)), Table(name, nodes), graph.directed
    )


def from_pyg(data: Any) -> GraphData:
    """``x`` gives the features, ``y`` the column ``label`` (or ``label_0``...), and the three masks ``split``."""
    if getattr(data, "edge_index", None) is None:
        raise InputError("expected PyG's Data, with an edge_index")
    graph, columns = Graph.from_edge_index(data.edge_index, data.num_nodes, getattr(data, "edge_weight", None)), {}
    if (y := getattr(data, "y", None)) is not None and len(y) == graph.n_nodes:
        y = y.squeeze(1) if y.dim() == 2 else y
        is_coded = (
            y.dim() == 1 and not y.is_floating_point() and y.dtype != torch.bool and y.min() == -1 and (y == 0).any()
        )
        columns["label"] = to_series("label", y).replace(-1, None) if is_coded else y  # -1 beside 0, 1... is no label
    masks = {name: getattr(data, f"{name}_mask") for name in ("train", "val", "test") if hasattr(data, f"{name}_mask")}
    if masks:  # of several splits, the first
        chosen = [mask.cpu().numpy().reshape(graph.n_nodes, -1)[:, 0].astype(bool) for mask in masks.values()]
        columns["split"] = np.select(chosen, list(masks), "")
    result = GraphData(graph, getattr(data, "x", None), nodes=columns or None)
    if getattr(data, "edge_attr", None) is None:
        return result
    return result.with_edge_columns(data.edge_index.cpu().numpy(), to_frame({"edge_attr": data.edge_attr}))


def to_pyg(data: GraphData, target: str | None = None) -> Any:
    from vicinal.data.edge_features import EdgeEncoder
    from vicinal.data.features import FeatureEncoder
    from vicinal.data.supervision import Request
    from vicinal.ops import dense

    require_extra("torch_geometric", "converting to PyG")
    from torch_geometric.data import Data

    result, reserved = Data(edge_index=data.graph.edge_index, num_nodes=data.graph.n_nodes), ["split"]
    if target is not None:
        request = Request.of(data.node_table, data.graph.n_nodes, target, None)
        is_class, reserved = request.suggests_classes(), request.reserved
        supervision = request.supervise(classification=is_class, seed=0, needs_validation=False)
        labels = torch.from_numpy(supervision.labels).squeeze(1)
        result.y = labels.nan_to_num(-1).long() if is_class else labels.float()
        for name, rows in vars(supervision.split).items():
            result[f"{name}_mask"] = torch.from_numpy(np.isin(np.arange(data.graph.n_nodes), rows))
    encoder = FeatureEncoder.fit(data, reserved)[0]
    if data.features is not None and encoder.columns.is_empty:
        result.x = torch.tensor(data.features.toarray() if sp.issparse(data.features) else data.features).float()  # type: ignore[union-attr]
    elif encoder.has_own_features:
        result.x = dense(encoder.encode(data, "none"), torch.empty(0))
    if data.graph.weighted:
        result.edge_weight = data.graph.weight
    if data.edge_columns and (edges := EdgeEncoder.fit(data)[0]) is not None:
        result.edge_attr = edges.encode(data)
    return result


def to_networkx(data: GraphData) -> Any:
    import networkx as nx

    def attributes(table: Table | None, count: int) -> list[dict[str, Any]]:
        if table is None or not table.columns:
            return [{}] * count
        parsed = (
            (column, *try_numbers(table, column)) if column.dtype == pl.String else (column, None, column)
            for column in table.frame
        )
        frame = pl.DataFrame([numbers if wrong is None else column for column, numbers, wrong in parsed])
        return [
            {name: value for name, value in row.items() if value is not None} for row in frame.iter_rows(named=True)
        ]

    ids, ends = (data.ids if data.is_target is None else data.keys).to_list(), data.row_ends
    graph = nx.DiGraph() if data.graph.directed else nx.Graph()
    graph.add_nodes_from(zip(ids, attributes(data.node_table, len(ids)), strict=True))
    weights, rows = data.graph.matrix.dense_values().tolist(), attributes(data.edge_table, ends.shape[1])
    for source, target, edge, row in zip(*ends.tolist(), data.row_edges.tolist(), rows, strict=True):
        if edge >= 0:
            graph.add_edge(ids[source], ids[target])
            graph.edges[ids[source], ids[target]].update(
                row | ({"weight": weights[edge]} if data.graph.weighted else {})
            )
    return graph
