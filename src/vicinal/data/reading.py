"""Read one graph from its tables."""

from collections.abc import Sequence
from typing import Any

from vicinal.data.graph_data import GraphData
from vicinal.data.linking import edge_header, node_header
from vicinal.data.rules import Rules, stated_rules
from vicinal.data.sources import open_table
from vicinal.data.table import Table
from vicinal.errors import InputError, suggestion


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
    sep: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
) -> GraphData:
    """Read a graph from an edge table and, optionally, a node table.

    Each is a path (delimited text, also gzipped; Parquet; JSON Lines; a workbook), a Polars or pandas frame, or a
    mapping of columns. What is left as ``None`` is inferred, or at prediction taken from the model.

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
        categorical: Columns to treat as categories although they hold numbers.
        sep, header, decimal, encoding: A text file's separator, whether it has a header, its decimal mark and
            its encoding (UTF-8 unless stated).
        date_format: A ``strftime`` format, for dates that can be read in two ways.
    """
    rules = stated_rules(
        directed=directed,
        bipartite=bipartite,
        id=id,
        edge_source=edge_source,
        edge_target=edge_target,
        weight=weight,
        merge=merge,
        unknown_nodes=unknown_nodes,
        ignore=ignore,
        keep=keep,
        categorical=categorical,
        sep=sep,
        header=header,
        decimal=decimal,
        encoding=encoding,
        date_format=date_format,
    )
    return read_tables(edges, nodes, rules)


def read_tables(edges: Any, nodes: Any, stated: Rules, habits: Rules | None = None) -> GraphData:
    """``read_graph``, with a model's remembered rules filling in for those not stated."""
    rules = stated.over(habits) if habits else stated
    node_table = None if nodes is None else open_table(nodes, "node", rules, node_header)
    if node_table is not None and not node_table.frame.height:
        raise InputError(f"{node_table.name} has no rows")
    edge_table = open_table(edges, "edge", rules, lambda row, below: edge_header(row, below, node_table))
    check_named_columns(stated, [node_table, edge_table])
    return GraphData.from_tables(edge_table, node_table, stated, habits)


def check_named_columns(stated: Rules, given: list[Table | None]) -> None:
    tables = [table for table in given if table is not None]
    for option in ("ignore", "keep", "categorical"):
        for name in getattr(stated, option) or []:
            if not any(table.find(name) for table in tables):
                hint = suggestion(name, (column for table in tables for column in table.columns))
                raise InputError(f"--{option}: no table has a column {name!r}.{hint}")
