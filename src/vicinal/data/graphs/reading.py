"""Tell what kind of source holds a collection of graphs, and read it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from vicinal.data.graphs import networkx
from vicinal.data.graphs.graph_set import GraphSet
from vicinal.data.graphs.joined import GRAPH_ID, join
from vicinal.data.graphs.tu import read_tu
from vicinal.data.linking import edge_header, node_header
from vicinal.data.reading import check_named_columns
from vicinal.data.rules import Rules, stated_rules
from vicinal.data.sources import open_table
from vicinal.data.table import Table, folded
from vicinal.errors import InputError, listing, require_extra


def read_graphs(
    graphs: Any, nodes: Any = None, edges: Any = None, *, smiles: str | None = None, **rules: Any
) -> GraphSet:
    """Read a collection of graphs. ``graphs`` is one of:

    - a zip or a folder in the TU format;
    - a table of molecules, whose SMILES are in the column that ``smiles`` names, or else in ``smiles``;
    - a table with a row for each graph, joined on ``graph_id`` to ``edges`` and optionally ``nodes``;
    - a list of NetworkX graphs, or a mapping from ids to them.

    Tables are paths or frames. The other keywords are those of :func:`read_graph`.
    """
    return read_source(graphs, nodes, edges, stated_rules(smiles=smiles, **rules))


def read_source(source: Any, nodes: Any, edges: Any, stated: Rules, habits: Rules | None = None) -> GraphSet:
    """``read_graphs``, with a model's remembered rules filling in for those not stated."""
    rules = stated.over(habits) if habits else stated
    if rules.bipartite:
        raise InputError("--bipartite applies to links, edges and embeddings, not to whole graphs")
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    is_tu = path is not None and (path.is_dir() or path.suffix.lower() == ".zip")
    if (is_tu or _holds_graphs(source) or stated.smiles) and (nodes is not None or edges is not None):
        raise InputError("--nodes and --edges go only with a table of graphs; this source has its own")
    if path is not None and is_tu:
        graphs = read_tu(path, replace(stated, directed=rules.directed or stated.directed))
    elif _holds_graphs(source):
        own_graphs, own_nodes, own_edges, directed = networkx.to_tables(source)
        own = Rules(directed=directed, id=networkx.NODE, edge_source=networkx.SOURCE, edge_target=networkx.TARGET)
        graphs = join(own_graphs, own_nodes, own_edges, stated.over(own), habits)
    elif edges is not None:
        node_table = None if nodes is None else open_table(nodes, "node", rules, node_header)
        edge_table = open_table(edges, "edge", rules, partial(_edge_header, node_table))
        graphs = join(open_table(source, "graph", rules, node_header), node_table, edge_table, stated, habits)
    elif nodes is not None:
        raise InputError("a table of graphs needs --edges too")
    else:
        graphs = _molecules(source, stated, rules)
    contents = graphs.contents
    check_named_columns(stated, [contents.table, contents.nodes.node_table, contents.nodes.edge_table])
    return graphs


def _holds_graphs(source: Any) -> bool:
    items = list(source.values()) if isinstance(source, Mapping) else source
    return isinstance(items, Sequence) and any(
        hasattr(item, "is_directed") or hasattr(item, "n_nodes") for item in items[:1]
    )


def _edge_header(nodes: Table | None, row: list[str], below: pl.DataFrame) -> bool | None:
    return bool({*GRAPH_ID} & {*map(folded, row)}) or edge_header(row, below, nodes)


def _molecules(source: Any, stated: Rules, rules: Rules) -> GraphSet:
    require_extra("rdkit", "reading SMILES")
    from vicinal.data.graphs.molecules import parse, read_molecules

    def has_header(row: list[str], below: pl.DataFrame) -> bool:
        is_named = any("smiles" in folded(cell) or folded(cell) == folded(rules.smiles or " ") for cell in row if cell)
        return is_named or not any(map(parse, row))

    if isinstance(source, list | tuple | pl.Series) and all(isinstance(item, str | None) for item in source):
        source = {"smiles": source}
    table = open_table(source, "molecule", rules, has_header)
    named_so = [name for name in table.columns if "smiles" in folded(name)]
    is_bare = "column_1" in table.columns and parse(str(table.frame[0, 0])) is not None  # a .smi file
    guess = table.find(rules.smiles, "smiles") or (named_so[0] if len(named_so) == 1 else "column_1" * is_bare)
    if not (stated.smiles or guess):
        raise InputError(
            f"{table.name} has the columns {listing(table.columns)}. Name the one that holds SMILES with --smiles, "
            "or give the graphs' edges with --edges"
        )
    column = table.column(stated.smiles or guess, " for --smiles")
    return read_molecules(table, column, replace(rules, id=stated.id or table.find(rules.id)))
