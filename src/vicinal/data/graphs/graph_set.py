"""A collection of graphs, with an id and columns for each."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from vicinal.data.given import ids_and_columns
from vicinal.data.graph_data import GraphData
from vicinal.data.linking import Linked
from vicinal.data.rules import Rules
from vicinal.data.table import Table
from vicinal.data.wording import count_edges
from vicinal.errors import InputError
from vicinal.graph import Graph, GraphBatch


@dataclass(frozen=True)
class Contents:
    ids: pl.Series
    table: Table  # a row for each graph, without the id column
    nodes: GraphData  # of all the graphs together, graph after graph; its graph is a GraphBatch
    node_ids: pl.Series  # within its graph
    rules: Rules
    offers_columns: bool = True  # False: the table's columns are features only if the user names them
    node_rows: np.ndarray | None = None  # each node's row in the user's table, if that had another order
    molecules: list[Any] | None = None  # RDKit's, with None where a SMILES does not parse
    notes: list[str] = field(default_factory=list)
    reread: Callable[[Rules], GraphSet] | None = None  # under a model's rules


class GraphSet:
    """What the graph estimators take. ``read_graphs`` makes one from files, tables or NetworkX.

    From arrays, give a ``GraphBatch`` or a list of ``Graph``, and optionally:

    - ``features``: a dense or sparse matrix with a row for each node, graph after graph;
    - ``columns``: a data frame or a mapping with a row for each graph, such as the target;
    - ``ids``: the graphs' ids, by default the ``id`` column or else 0, 1, 2...
    """

    def __init__(
        self, graphs: GraphBatch | Iterable[Graph], features: Any = None, *, columns: Any = None, ids: Any = None
    ) -> None:
        batch = graphs if isinstance(graphs, GraphBatch) else GraphBatch.of(graphs)
        ids, table = ids_and_columns(ids, columns, batch.n_graphs, "graph")
        nodes = GraphData(batch, features)
        self.contents = Contents(ids, table, nodes, places(batch), nodes.rules)

    @classmethod
    def of(cls, contents: Contents) -> GraphSet:
        graphs = cls.__new__(cls)
        graphs.contents = contents
        return graphs

    @property
    def graph(self) -> GraphBatch:
        """All the graphs, packed."""
        assert isinstance(self.contents.nodes.graph, GraphBatch)
        return self.contents.nodes.graph

    @property
    def ids(self) -> pl.Series:
        return self.contents.ids

    @property
    def columns(self) -> pl.DataFrame:
        """The graphs' ids and other columns. Cells from a text file are still text."""
        return pl.DataFrame([self.ids, *(column for column in self.contents.table.frame if column.name != "id")])

    @cached_property
    def readable(self) -> np.ndarray:
        """False for a molecule that did not parse."""
        molecules = self.contents.molecules
        return np.ones(len(self), bool) if molecules is None else np.array([each is not None for each in molecules])

    @cached_property
    def descriptors(self) -> np.ndarray:
        """RDKit's, for molecules."""
        from vicinal.data.graphs.molecules import descriptors

        return descriptors(self.contents.molecules or [])

    def identities(self, *, scaffold: bool) -> np.ndarray | None:
        """For molecules, a number that is equal where they, or their scaffolds, are the same."""
        if self.contents.molecules is None:
            return None
        from vicinal.data.graphs.molecules import identities

        return identities(self.contents.molecules, scaffold=scaffold)

    def read_as(self, habits: Rules) -> GraphSet:
        """The same source, read as a model's training graphs were."""
        contents = self.contents
        if (habits.smiles is None) != (contents.molecules is None):
            raise InputError(
                "the model was trained on molecules, and needs a table of SMILES"
                if habits.smiles
                else "the model was not trained on SMILES, so it cannot take them"
            )
        differs = (habits.directed, habits.weight, habits.merge) != (
            contents.rules.directed,
            contents.rules.weight,
            contents.rules.merge,
        )
        graphs = contents.reread(habits) if differs and contents.reread else self
        if graphs.graph.directed and not habits.directed:
            raise InputError("the model was trained on undirected graphs, but these are directed")
        return graphs

    def without_weights(self) -> GraphSet:
        return GraphSet.of(replace(self.contents, nodes=self.contents.nodes.without_weights()))

    def digest(self) -> str:
        return str([self.contents.nodes.digest(), self.contents.table.digest(), zlib.crc32(self.graph.starts.data)])

    def summary(self) -> list[str]:
        graph = self.graph
        edges = f"{count_edges(graph):,} {'directed' if graph.directed else 'undirected'} edges"
        kind = "graphs" if self.contents.molecules is None else "molecules"
        return [f"{len(self):,} {kind}, {graph.n_nodes:,} nodes, {edges}", *self.contents.notes]

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"GraphSet({self.summary()[0]})"


def places(batch: GraphBatch) -> pl.Series:
    """Each node's number within its graph."""
    return pl.Series("id", np.arange(batch.n_nodes) - np.repeat(batch.starts[:-1], batch.sizes))


def packed(linked: Linked, owner: np.ndarray, n_graphs: int) -> tuple[GraphData, np.ndarray]:
    """Sort the nodes by the graph that owns each. Returns them, and the number that each had."""
    order = np.argsort(owner, kind="stable")
    if (np.diff(owner) < 0).any():
        ends, nodes = np.argsort(order)[linked.ends], linked.nodes.take(order)
        linked = replace(
            linked, graph=linked.graph.permute(order), ids=linked.ids.gather(order), nodes=nodes, ends=ends
        )
    batch = GraphBatch.from_sizes(linked.graph, np.bincount(owner, minlength=n_graphs))
    return GraphData.of(replace(linked, graph=batch)), order
