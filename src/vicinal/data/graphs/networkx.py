"""NetworkX graphs as three tables. Attributes become columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from vicinal.data.exchange import attribute_table, plain_id, weighted_alike
from vicinal.data.table import Table
from vicinal.errors import InputError

NODE, SOURCE, TARGET = "(node)", "(source)", "(target)"  # names that no attribute is likely to have


def to_tables(graphs: Sequence[Any] | Mapping[Any, Any]) -> tuple[Table, Table, Table, bool]:
    """The graph, node and edge tables, and whether the graphs are directed. A mapping's keys are the ids."""
    named = list(graphs.items() if isinstance(graphs, Mapping) else enumerate(graphs))
    for name, graph in named:
        if not hasattr(graph, "is_directed"):
            raise InputError(f"graph {name!r} is a {type(graph).__name__}, not a NetworkX graph; see also GraphSet")
        if graph.is_directed() != named[0][1].is_directed():
            raise InputError(f"of graphs {named[0][0]!r} and {name!r}, only one is directed")
    rows = {
        "graph": [{**graph.graph, "graph_id": name} for name, graph in named],
        "node": [
            {**more, "graph_id": name, NODE: plain_id(node)} for name, g in named for node, more in g.nodes(data=True)
        ],
        "edge": [
            {**more, "graph_id": name, SOURCE: plain_id(source), TARGET: plain_id(target)}
            for name, graph in named
            for source, target, more in graph.edges(data=True)
        ],
    }
    rows["edge"] = weighted_alike(rows["edge"])
    always = {"graph": ["graph_id"], "node": ["graph_id", NODE], "edge": ["graph_id", SOURCE, TARGET]}
    tables = [attribute_table(f"the {role}s", rows[role], always[role]) for role in rows]
    return tables[0], tables[1], tables[2], named[0][1].is_directed()
