"""Tables of graphs, nodes and edges, joined on a ``graph_id`` column. Node ids need only differ within a graph."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from vicinal.data.graphs.graph_set import Contents, GraphSet, packed
from vicinal.data.linking import (
    applicable,
    check_last_row,
    distinct_keys,
    end_columns,
    id_column,
    id_keys,
    link,
    positions,
)
from vicinal.data.rules import Rules
from vicinal.data.table import Table, first
from vicinal.errors import InputError

GRAPH_ID = ("graph_id", "graphid", "graph")
_WITHIN = " of graph "


def join(graphs: Table, nodes: Table | None, edges: Table, stated: Rules, habits: Rules | None = None) -> GraphSet:
    reread, notes = partial(join, graphs, nodes, edges, stated), graphs.notes
    if not graphs.frame.height:
        raise InputError(f"{graphs.name} has no rows")
    ids = id_column(graphs, graphs.find(*GRAPH_ID))
    keys = distinct_keys(graphs, ids)

    def owners(table: Table) -> tuple[pl.Series, Table]:
        """Each row's graph, and the other columns."""
        named_alike = () if ids.name.lower() == "id" else (ids.name,)
        column = table.column(table.find(*GRAPH_ID, *named_alike) or "graph_id", " to join the tables on")
        owner = positions(id_keys(table, column), keys)
        if (at := first(owner.is_null())) is not None:
            raise table.error(at, f"graph {column[at]!r} is not in column {ids.name!r} of {graphs.name}", column.name)
        return owner, table.without(column.name)

    def qualified(table: Table, owner: pl.Series, *columns: pl.Series) -> Table:
        within = _WITHIN + keys.gather(owner)
        return replace(table, frame=table.frame.with_columns(id_keys(table, column) + within for column in columns))

    node_owner, node_ids, edge_owner = None, None, None
    if nodes is not None:
        node_owner, nodes = owners(nodes)
    if nodes is None or edges.find(*GRAPH_ID) or (ids.name.lower() != "id" and edges.find(ids.name)):
        edge_owner, edges = owners(edges)
    rules = stated.over(applicable(habits, edges, nodes)) if habits else stated
    source, target = end_columns(edges, rules)
    if nodes is not None:
        node_ids = id_column(nodes, rules.id)
        rules = replace(rules, id=node_ids.name)
    if edge_owner is not None:
        edges = qualified(edges, edge_owner, source, target)
        if nodes is not None and node_owner is not None and node_ids is not None:
            nodes = qualified(nodes, node_owner, node_ids)
    linked = link(edges, nodes, rules)

    n_listed = 0 if node_ids is None else len(node_ids)
    owner = np.full(linked.graph.n_nodes, -1)
    if edge_owner is not None and n_listed < len(owner):
        for column in (source.name, target.name):
            owner[positions(edges.columns[column], linked.ids).to_numpy()] = edge_owner.to_numpy()
    if node_owner is not None:
        owner[:n_listed] = node_owner.to_numpy()
    _check_within_graphs(linked.edges or edges, owner[linked.ends], keys)
    check_last_row(graphs, keys, lambda: (owner == len(keys) - 1).any())
    if node_ids is None or n_listed < len(owner):
        node_ids = linked.ids.str.strip_suffix(_WITHIN + keys.gather(owner))
    data, order = packed(linked, owner, len(ids))
    table, notes = graphs.without(ids.name), [*notes, *linked.notes]
    contents = Contents(ids.alias("id"), table, data, node_ids.gather(order).alias("id"), linked.rules, node_rows=order)
    return GraphSet.of(replace(contents, notes=notes, reread=reread))


def _check_within_graphs(edges: Table, owners: np.ndarray, keys: pl.Series) -> None:
    for at in np.flatnonzero((owners < 0).any(0))[:1]:
        raise edges.error(at, "a node that the node table lacks can be added only if the edges have a graph_id")
    for at in np.flatnonzero(owners[0] != owners[1])[:1]:
        raise edges.error(at, "the edge joins graphs {!r} and {!r}".format(*keys.gather(owners[:, at])))
