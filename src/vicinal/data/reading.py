"""Read one graph from its tables."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import scipy.sparse as sp

from vicinal.data import exchange
from vicinal.data.cells import as_text
from vicinal.data.graph_data import GraphData
from vicinal.data.graph_files import kind_of_file, read_graph_file
from vicinal.data.linking import edge_header, id_column, id_keys, node_header, positions
from vicinal.data.rules import COLUMN_LISTS, Rules, stated_rules
from vicinal.data.sources import open_table
from vicinal.data.table import Table
from vicinal.errors import InputError, suggestion
from vicinal.graph import Graph


def read_graph(
    edges: Any,
    nodes: Any = None,
    *,
    directed: bool | None = None,
    bipartite: bool | None = None,
    id: str | None = None,
    edge_source: str | None = None,
    edge_target: str | None = None,
    weight: str | None = None,
    merge: str | None = None,
    unknown_nodes: str | None = None,
    ignore: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    numeric: str | Sequence[str] | None = None,
    text: str | Sequence[str] | None = None,
    date: str | Sequence[str] | None = None,
    sep: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
) -> GraphData:
    """Read a graph from an edge table and, optionally, a node table.

    Each is a path (delimited text, also gzipped; Parquet; JSON Lines; a workbook), a Polars or pandas frame, or a
    mapping of columns. ``edges`` may instead be a whole graph: a GraphML, GEXF, GML or Matrix Market file, a NetworkX
    graph, a SciPy matrix or PyG's ``Data``. What is ``None`` is inferred, or at prediction taken from the model.

    Args:
        directed: Whether messages flow only from source to target. Undirected unless stated.
        bipartite: Whether sources and targets have ids of their own, as users and items do.
        id: The node table's id column; else ``id``, else its first.
        edge_source, edge_target: The ends; else source/target, from/to or src/dst, else the first two columns.
        weight: The edges' weights; else a column named ``weight``.
        merge: How the weights of one pair's rows combine: ``"auto"``, ``"sum"``, ``"mean"``, ``"max"``, ``"min"``.
        unknown_nodes: For an edge to an id that the node table lacks: ``"error"``, ``"add"`` or ``"drop"``.
        ignore: Columns to leave out.
        keep: Columns to use although they look like identifiers.
        categorical, numeric, text, date: Columns to take as such, whatever they look like. Words among numbers are
            then missing values.
        sep, header, decimal, encoding: A text file's separator, whether it has a header, its decimal mark and
            its encoding (UTF-8 unless stated).
        date_format: A ``strftime`` format, for dates that can be read in two ways.
    """
    keywords = {name: value for name, value in locals().items() if name not in ("edges", "nodes")}
    return read_tables(edges, nodes, stated_rules(**keywords))


def read_tables(edges: Any, nodes: Any, stated: Rules, habits: Rules | None = None) -> GraphData:
    """``read_graph``, with a model's remembered rules filling in for those not stated."""
    rules = stated.over(habits) if habits else stated
    if hasattr(edges, "edge_index") and not isinstance(edges, Graph) and nodes is None:
        return exchange.from_pyg(edges)
    node_table = None if nodes is None else open_table(nodes, "node", rules, node_header)
    if (whole := _whole_graph(edges, rules)) is not None:
        edge_table, habits = whole.edges, (habits or Rules()).over(Rules(directed=whole.directed))
        node_table = whole.nodes if node_table is None else _with_attributes(node_table, whole.nodes, rules)
    else:
        edge_table = open_table(edges, "edge", rules, lambda row, below: edge_header(row, below, node_table))
    if node_table is not None and not node_table.frame.height:
        raise InputError(f"{node_table.name} has no rows")
    check_named_columns(stated, [node_table, edge_table])
    return GraphData.from_tables(edge_table, node_table, stated, habits)


def _whole_graph(source: Any, rules: Rules) -> exchange.Tables | None:
    """From a source that holds nodes as well as edges."""
    if isinstance(source, str | os.PathLike) and kind_of_file(Path(source)):
        return read_graph_file(Path(source).expanduser(), rules.encoding)
    if isinstance(source, Graph) or sp.issparse(source):
        return exchange.matrix_tables(source.to_scipy() if isinstance(source, Graph) else source)
    return exchange.networkx_tables(source) if hasattr(type(source), "is_directed") else None


def _with_attributes(nodes: Table, own: Table, rules: Rules) -> Table:
    """The user's node table, with those of the graph's own attributes that it lacks."""
    more = own.frame.drop(name for name in own.columns if name == "id" or nodes.find(name))
    if not more.width:
        return nodes
    rows = positions(id_keys(nodes, id_column(nodes, nodes.find(rules.id))), as_text(own.column("id")))
    return replace(nodes, frame=nodes.frame.hstack([column.gather(rows) for column in more]))


def check_named_columns(stated: Rules, given: list[Table | None]) -> None:
    tables = [table for table in given if table is not None]
    for option in COLUMN_LISTS:
        for name in getattr(stated, option) or []:
            if not any(table.find(name) for table in tables):
                hint = suggestion(name, (column for table in tables for column in table.columns))
                raise InputError(f"--{option}: no table has a column {name!r}.{hint}")
