"""A graph together with its nodes' ids and columns."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from vicinal.data.bipartite import link_sides, qualified
from vicinal.data.cells import as_text
from vicinal.data.given import feature_matrix, id_list, ids_and_columns
from vicinal.data.linking import Linked, applicable, edge_header, end_columns, id_keys, link, positions, rows_of_ids
from vicinal.data.rules import Rules
from vicinal.data.sources import open_table
from vicinal.data.table import Table, first, folded
from vicinal.data.wording import check_direction, count_edges, described, negative_weight, reworded
from vicinal.errors import InputError
from vicinal.graph import Graph


class GraphData:
    """What the node estimators take: a graph, with an id and columns for each node.

    ``read_graph`` makes one from tables. From arrays, give a ``Graph`` and optionally:

    - ``features``: a dense or sparse matrix with a row for each node;
    - ``nodes``: a data frame or a mapping of further columns, such as the target, in the same order;
    - ``ids``: the nodes' ids, by default the ``id`` column of ``nodes`` or else 0, 1, 2...
    """

    def __init__(self, graph: Graph, features: Any = None, *, nodes: Any = None, ids: Any = None) -> None:
        if not isinstance(graph, Graph) or graph.n_nodes != graph.n_targets:
            raise InputError(f"GraphData needs a square Graph, not {graph!r}")
        ids, table = ids_and_columns(ids, nodes, graph.n_nodes, "node")
        self.features = None if features is None else feature_matrix(features)
        if self.features is not None and self.features.shape[0] != graph.n_nodes:
            raise InputError(f"features has {self.features.shape[0]:,} rows, but there are {graph.n_nodes:,} nodes")
        self._linked = Linked(graph, ids, table, None, np.empty((2, 0), int), Rules(directed=graph.directed), [])
        self._origin: tuple[Table, Table | None, Rules] | None = None

    @classmethod
    def of(
        cls, linked: Linked, origin: tuple[Table, Table | None, Rules] | None = None, features: Any = None
    ) -> GraphData:
        """For the readers. ``origin`` is what it takes to read the tables again under other rules."""
        data = cls.__new__(cls)
        data.features, data._linked, data._origin = features, linked, origin
        return data

    @classmethod
    def from_tables(cls, edges: Table, nodes: Table | None, stated: Rules, habits: Rules | None) -> GraphData:
        rules = stated.over(applicable(habits, edges, nodes)) if habits else stated
        return cls.of((link_sides if rules.bipartite else link)(edges, nodes, rules), (edges, nodes, stated))

    @staticmethod
    def from_networkx(graph: Any) -> GraphData:
        """Attributes of nodes and edges become columns. ``read_graph(graph)`` does the same, and takes options."""
        from vicinal.data.reading import read_graph

        return read_graph(graph)

    @staticmethod
    def from_pyg(data: Any) -> GraphData:
        """From PyG's ``Data``. ``y`` becomes the column ``label``, and the three masks ``split``."""
        from vicinal.data.exchange import from_pyg

        return from_pyg(data)

    def to_networkx(self) -> Any:
        """With the ids as nodes and the columns as attributes. Of an edge's rows, the last is kept."""
        from vicinal.data.exchange import to_networkx

        return to_networkx(self)

    def to_pyg(self, target: str | None = None) -> Any:
        """PyG's ``Data``, with the columns as ``x``. A ``target`` gives masks and ``y``, -1 or NaN if unknown."""
        from vicinal.data.exchange import to_pyg

        return to_pyg(self, target)

    def to_scipy(self) -> sp.csr_array:
        """The adjacency matrix, in the order of ``ids``; rows are sources."""
        return self.graph.to_scipy()

    @property
    def graph(self) -> Graph:
        return self._linked.graph

    @property
    def ids(self) -> pl.Series:
        """The id of each node of the graph."""
        return self._linked.ids

    @property
    def nodes(self) -> pl.DataFrame:
        """The ids and the other columns. Cells from a text file are still text."""
        return pl.DataFrame([self.ids, *(column for column in self.node_table.frame if column.name != "id")])

    @property
    def node_table(self) -> Table:
        return self._linked.nodes

    @property
    def edge_table(self) -> Table | None:
        """The edge rows' other columns."""
        return self._linked.edges

    @property
    def edge_columns(self) -> list[str]:
        table = self.edge_table
        ignored = [table.find(name) for name in self.rules.ignore or []] if table else []
        return [name for name in table.columns if name not in ignored] if table else []

    @cached_property
    def row_ends(self) -> np.ndarray:
        """(2, rows): the nodes of each row of the edge table. Without one, the graph's edges are the rows."""
        if self.edge_table is not None:
            return self._linked.ends
        ends = np.array([end.numpy() for end in self.graph.edges()])
        return ends if self.graph.directed else ends[:, ends[0] <= ends[1]]

    @cached_property
    def row_edges(self) -> np.ndarray:
        """The edge that each row belongs to; -1 if that edge weighs 0."""
        return self.graph.edge_ids(*self.row_ends).numpy()

    @property
    def row_table(self) -> Table:
        """The edge rows' other columns, with their weights."""
        table, weights = self.edge_table or Table("the edges", pl.DataFrame()), self._linked.weights
        if weights is None or not self.rules.weight:
            return table
        return replace(table, frame=pl.DataFrame([*table.frame, pl.Series(self.rules.weight, weights)]))

    def row_means(self) -> sp.csr_array:
        """The matrix that gives each edge the mean of its rows."""
        graph, edges = self.graph, self.row_edges
        at = np.flatnonzero(edges >= 0)
        members = sp.csr_array((np.ones(len(at), np.float32), (edges[at], at)), shape=(graph.n_edges, len(edges)))
        if not graph.directed:
            members = members + members[graph.edge_ids(*graph.edges()[::-1]).numpy()]
        return sp.diags_array(1 / members.sum(axis=1)) @ members

    @property
    def is_target(self) -> np.ndarray | None:
        """For each node, if the graph is bipartite."""
        return self._linked.is_target

    @property
    def is_ordered(self) -> bool:
        """Whether it matters which node of a pair is its source."""
        return self.graph.directed or self.is_target is not None

    @cached_property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that a link may lead from, and those that it may lead to."""
        nodes = np.arange(self.graph.n_nodes)
        return (nodes, nodes) if self.is_target is None else (nodes[~self.is_target], nodes[self.is_target])

    @cached_property
    def keys(self) -> pl.Series:
        """Text that tells each node from every other."""
        return as_text(self.ids) if self.is_target is None else qualified(self.ids, self.is_target)

    def id_columns(self) -> list[pl.Series]:
        sides = [] if self.is_target is None else [pl.Series("side", np.where(self.is_target, "target", "source"))]
        return [self.ids, *sides]

    def end_ids(self, ends: np.ndarray) -> list[pl.Series]:
        return [self.ids.gather(nodes).alias(name) for name, nodes in zip(("source", "target"), ends, strict=True)]

    @property
    def rules(self) -> Rules:
        """How the tables were read, inferred choices included."""
        return self._linked.rules

    @property
    def has_weights(self) -> bool:
        """Also if they are all 1."""
        return self.graph.weighted or bool(self.rules.weight)

    def read_as(self, habits: Rules) -> GraphData:
        """The same tables, read as a model's training tables were."""
        data = self
        if (
            self._origin is not None
            and folded(self.rules.weight or "") in map(folded, habits.ignore or [])
            and not habits.weight
        ):
            data = self.unweighted_by(str(self.rules.weight))  # it may be the target
        if data._origin is not None:
            edges, nodes, stated = data._origin
            if stated.over(applicable(habits, edges, nodes)).over(data.rules).linking() != data.rules.linking():
                data = GraphData.from_tables(edges, nodes, stated, habits)
        if (data.is_target is not None) != bool(habits.bipartite):
            raise InputError(f"the model was trained {'with' if habits.bipartite else 'without'} --bipartite")
        if data.graph.directed or self._origin is not None:  # a symmetric matrix may stand for a directed graph
            check_direction(data.graph, habits)
        return data

    def sample(self) -> GraphData:
        """Nodes enough to tell the columns' kinds and scales. Here, unlike in a store, that is all of them."""
        return self

    def id_pieces(self) -> Iterator[pl.Series]:
        return iter([self.ids])

    def find(self, ids: Any) -> tuple[np.ndarray, pl.Series]:
        """The nodes with these ids, and the ids as they are held here. In a bipartite graph they are sources."""
        nodes = self.sides[0][rows_of_ids(id_list(ids), self.ids.gather(self.sides[0]), "the graph")]
        return nodes, self.ids.gather(nodes)

    def find_pairs(self, pairs: Any) -> np.ndarray:
        """(2, rows): the nodes in each row of a table of sources and targets."""

        def has_header(row: list[str], below: pl.DataFrame) -> bool:
            return not as_text(self.ids).is_in(row[:2]).any() and bool(edge_header(row, below, None) is not False)

        table = open_table(pairs, "pair", Rules(encoding=self.rules.encoding), has_header)
        ends: list[np.ndarray] = []
        for column, side in zip(end_columns(table, applicable(self.rules, table, None)), self.sides, strict=True):
            places = positions(id_keys(table, column), as_text(self.ids.gather(side)))
            if (at := first(places.is_null())) is not None:
                kind = "node" if self.is_target is None else ("source", "target")[len(ends)]
                raise table.error(at, f"the graph has no {kind} with the id {column[at]!r}", column.name)
            ends.append(side[places.to_numpy()])
        return np.array(ends)

    def with_rows(self, rows: np.ndarray) -> GraphData:
        """The same nodes, with only some of the edge rows."""
        linked, graph, weights = self._linked, self.graph, self._linked.weights
        if weights is None and graph.weighted:
            weights = graph.matrix.dense_values().numpy(force=True)[self.row_edges]
        ends, weights = self.row_ends[:, rows], None if weights is None else weights[rows]
        part = Graph.from_edges(
            ends[0], ends[1], graph.n_nodes, weights, graph.directed, merge=self.rules.merge or "auto"
        )
        return self._with(graph=part, edges=linked.edges and linked.edges.take(rows), ends=ends, weights=weights)

    def with_edge_columns(self, ends: np.ndarray, columns: pl.DataFrame) -> GraphData:
        """For data from arrays: a row of columns for each of these edges, (2, rows)."""
        return self._with(edges=Table("the edges", columns), ends=ends)

    def _with(self, origin: Any = None, **changes: Any) -> GraphData:
        return GraphData.of(replace(self._linked, **changes), origin, self.features)

    def unweighted_by(self, name: str) -> GraphData:
        """Read again, with the column of weights as an ordinary one."""
        assert self._origin is not None
        edges, nodes, stated = self._origin
        return GraphData.from_tables(
            edges, nodes, replace(stated, weight=None, ignore=[*(stated.ignore or []), name]), None
        )

    def subset(self, nodes: np.ndarray, *, keep_degrees: bool = False) -> GraphData:
        """Some rising nodes and the edges among them, which may be normalised by their degrees here."""
        linked, place = self._linked, np.full(self.graph.n_nodes, -1)
        place[nodes], part = np.arange(len(nodes)), self.graph.subgraph(nodes)
        graph, ends = Graph(part.matrix, self.graph.whole_degrees(nodes) if keep_degrees else None), place[linked.ends]
        rows = np.flatnonzero((ends >= 0).all(0))
        tables = linked.nodes.take(nodes), linked.edges and linked.edges.take(rows)
        is_target = None if linked.is_target is None else linked.is_target[nodes]
        own = Linked(graph, linked.ids.gather(nodes), *tables, ends[:, rows], linked.rules, [], None, is_target)
        return GraphData.of(own, features=None if self.features is None else self.features[nodes])

    def digest(self) -> str:
        """Tells other data from these, within one installation."""
        matrix, features = self.graph.matrix, self.features
        parts = [matrix.pattern.indptr.numpy(), matrix.pattern.indices.numpy(), matrix.dense_values().numpy(force=True)]
        if features is not None:
            parts += [features] if isinstance(features, np.ndarray) else [features.data, features.indices]
        tables = [table.digest() for table in (self.node_table, self.edge_table) if table]
        return str([*(zlib.crc32(np.ascontiguousarray(part).data) for part in parts), *tables, self.rules])

    def without_weights(self) -> GraphData:
        return self._with(self._origin, graph=self.graph.with_weights(None))

    def naming_edges(self) -> AbstractContextManager[None]:
        return reworded(self._negative_weight)

    def _negative_weight(self) -> InputError:
        """A layer may have met the edge in a block, under other numbers, so it is looked up again."""
        weight = self.graph.weight.numpy()
        rows = np.flatnonzero(np.append(weight, 0)[self.row_edges] < 0)
        if not len(rows):
            return InputError(
                "an edge has a negative weight once some of its rows are held out; to do without, pass --ignore"
            )
        source, target = self.row_ends[:, rows[0]].tolist()
        problem = negative_weight(self.ids[source], self.ids[target])
        if self.edge_table is None:
            return InputError(problem)
        return self.edge_table.error(int(rows[0]), f"{problem}. To do without, pass --ignore", self.rules.weight)

    def fingerprint(self) -> str:
        """The same for two readings of one graph, in any order of rows."""
        keys = as_text(self.ids)
        graph = self.graph.permute(keys.arg_sort().to_numpy())
        digest = hashlib.sha256(json.dumps(keys.sort().to_list()).encode())
        for part in (*graph.edges(), graph.matrix.dense_values().float()):
            digest.update(part.numpy().tobytes())
        return digest.hexdigest()

    def summary(self) -> list[str]:
        """What was read, and each choice that was inferred."""
        if self._origin is None:
            return [described(self.graph.n_nodes, count_edges(self.graph), Rules(directed=self.graph.directed))]
        return [
            described(self.graph.n_nodes, count_edges(self.graph), self.rules, self._linked.ends.shape[1]),
            *self._linked.notes,
        ]

    def __repr__(self) -> str:
        return f"GraphData({self.summary()[0]}; {len(self.node_table.columns)} node columns)"
