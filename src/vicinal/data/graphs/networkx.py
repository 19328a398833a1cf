"""NetworkX graphs as three tables. Attributes become columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from vicinal.data.sources import to_frame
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
        "node": [{**more, "graph_id": name, NODE: _id(node)} for name, g in named for node, more in g.nodes(data=True)],
        "edge": [
            {**more, "graph_id": name, SOURCE: _id(source), TARGET: _id(target)}
            for name, graph in named
            for source, target, more in graph.edges(data=True)
        ],
    }
    if any("weight" in row for row in rows["edge"]):
        rows["edge"] = [{"weight": 1, **row} for row in rows["edge"]]  # as NetworkX takes a missing weight
    always = {"graph": ["graph_id"], "node": ["graph_id", NODE], "edge": ["graph_id", SOURCE, TARGET]}
    tables = [_table(role, rows[role], always[role]) for role in rows]
    return tables[0], tables[1], tables[2], named[0][1].is_directed()


def _id(node: Any) -> Any:
    return node if type(node) in (int, str) else str(node)


def _table(role: str, rows: list[dict[Any, Any]], always: list[str]) -> Table:
    names = dict.fromkeys([*always, *(name for row in rows for name in row)])
    columns = {name: [_plain(row.get(name)) for row in rows] for name in names}
    return Table(f"the {role}s", to_frame(columns))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
