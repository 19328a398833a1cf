"""The graph among the sensors, from an edge table, a matrix, coordinates or a grid."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from vicinal.data.cells import as_text, to_numbers, try_numbers
from vicinal.data.linking import edge_header, end_columns, id_keys, link
from vicinal.data.rules import Rules
from vicinal.data.sources import open_table
from vicinal.data.table import Table, first, folded
from vicinal.data.wording import count_edges
from vicinal.errors import InputError, listing
from vicinal.graph import Graph, builders
from vicinal.storage import storable

_ON_THE_GLOBE = (("latitude", "lat"), ("longitude", "lon", "lng", "long"))


@storable("sensor_graph")
@dataclass(frozen=True)
class SensorGraph:
    sensors: list[str]
    ends: np.ndarray  # (2, edges); an undirected edge once
    weights: np.ndarray
    directed: bool
    positions: np.ndarray | None  # to draw it by, and for MoNet
    origin: str

    @staticmethod
    def of(graph: Graph, sensors: list[str], origin: str, positions: np.ndarray | None = None) -> SensorGraph:
        """Self-loops are dropped, as every model sees a sensor's own readings."""
        ends, weights = np.array([end.numpy() for end in graph.edges()]), graph.matrix.dense_values().numpy()
        if (weights < 0).any():
            source, target = ends[:, weights.argmin()]
            raise InputError(f"{origin}: the edge {sensors[source]} -> {sensors[target]} has a negative weight")
        kept = ends[0] != ends[1] if graph.directed else ends[0] < ends[1]
        return SensorGraph(sensors, ends[:, kept], weights[kept], graph.directed, positions, origin)

    @cached_property
    def graph(self) -> Graph:
        weights = None if (self.weights == 1).all() else self.weights
        return Graph.from_edges(self.ends[0], self.ends[1], len(self.sensors), weights, self.directed)

    def frame(self) -> pl.DataFrame:
        names = pl.Series(self.sensors)
        return pl.DataFrame(
            {"source": names.gather(self.ends[0]), "target": names.gather(self.ends[1]), "weight": self.weights}
        )

    def describe(self) -> str:
        alone = len(self.sensors) - len(np.unique(self.ends))
        kind = "directed" if self.directed else "undirected"
        return (
            f"graph from {self.origin}: {count_edges(self.graph):,} {kind} edges"
            + f"; sensors without any: {alone:,}" * bool(alone)
        )


@dataclass(frozen=True, eq=False)
class Layout:
    """What the user gave. It becomes a graph once it is known which columns are sensors."""

    kind: str | None
    rules: Rules
    table: Table | None = None
    matrix: sp.csr_array | None = None
    shape: tuple[int, int] = (0, 0)
    distance: str | None = None

    @staticmethod
    def read(signals: Table, rules: Rules, distance: str | None = None, **given: Any) -> Layout:
        given = {name: value for name, value in given.items() if value is not None}
        if len(given) > 1:
            raise InputError(f"give only one of --{' and --'.join(given)}")
        ((kind, source),) = given.items() or [(None, None)]
        if distance and kind != "edges":
            raise InputError("--distance names a column of --edges")
        if isinstance(source, Graph) or sp.issparse(source):
            return Layout(
                "adjacency", rules, matrix=source.to_scipy() if isinstance(source, Graph) else sp.csr_array(source)
            )
        if kind == "grid":
            sides = re.fullmatch(r"\W*(\d+)\s*[xX,\u00d7]\s*(\d+)\W*", str(source))
            if not sides:
                raise InputError(f"--grid takes a height and a width, such as 28x28, not {source!r}")
            return Layout(kind, rules, shape=(int(sides[1]), int(sides[2])))
        names = Table(signals.name, pl.DataFrame({"id": list(signals.columns)}))
        headers = {
            "edges": lambda row, below: edge_header(row, below, names),
            "adjacency": lambda row, below: (
                not row[0] or below.height == len(row) or try_numbers(signals, pl.Series(row[1:]))[1] is not None
            ),
            "coordinates": lambda row, below: try_numbers(signals, pl.Series(row[1:]))[1] is not None,
        }
        table = open_table(source, kind, replace(rules, sep=None), headers[kind]) if kind else None
        return Layout(kind, rules, table, distance=distance)

    def among(self, sensors: list[str], columns: Table, k: int) -> SensorGraph | None:
        """``columns`` has the sensors, and those that were left out. ``k`` counts nearest neighbours."""
        if self.kind == "grid":
            if self.shape[0] * self.shape[1] != len(sensors):
                raise InputError(
                    f"--grid {self.shape[0]}x{self.shape[1]} needs {self.shape[0] * self.shape[1]:,} columns of "
                    "pixels, "
                    f"but {columns.name} has {len(sensors):,}; --ignore leaves a column out"
                )
            pixels = builders.grid(*self.shape)[1].numpy()
            return SensorGraph.of(
                builders.nearest_neighbours(pixels, k), sensors, "the grid", pixels[:, ::-1] * [1, -1]
            )
        if self.matrix is not None:
            _check_square("the adjacency matrix", self.matrix.shape, len(sensors))
            return SensorGraph.of(Graph.from_scipy(self.matrix), sensors, "the adjacency matrix")
        if self.table is None:
            return None
        if self.kind == "coordinates":
            points, flat, axes = _points(self.table, sensors)
            return SensorGraph.of(
                builders.nearest_neighbours(points, k), sensors, f"{listing(axes, 4)} in {self.table.name}", flat
            )
        graph = (
            _from_matrix(self.table, sensors)
            if self.kind == "adjacency"
            else self._from_edges(self.table, sensors, columns, k)
        )
        return SensorGraph.of(graph, sensors, self.table.name)

    def _from_edges(self, edges: Table, sensors: list[str], columns: Table, k: int) -> Graph:
        ends = [id_keys(edges, column) for column in end_columns(edges, self.rules)]
        spelled = [end.replace({key: columns.find(key) or key for key in end.unique()}) for end in ends]
        edges = replace(edges, frame=edges.frame.with_columns(spelled))
        rules = replace(self.rules, id="header", unknown_nodes="drop" if self.rules.unknown_nodes == "drop" else None)
        if self.distance:
            lengths = to_numbers(edges, edges.column(self.distance, " for --distance"))
            if (at := first(~(lengths.is_finite() & (lengths >= 0)).fill_null(False))) is not None:
                raise edges.error(at, "a distance must be a number of 0 or more", lengths.name)
            edges = replace(
                edges, frame=edges.frame.with_columns((1 + lengths / (lengths.mean() or 1)).alias(lengths.name))
            )
            rules = replace(rules, weight=lengths.name, merge="min")
        nodes = Table(columns.name, pl.DataFrame({"header": [*sensors, *(columns.columns.keys() - set(sensors))]}))
        graph = link(edges, nodes, rules).graph.subgraph(np.arange(len(sensors)))
        return _affinities(graph, k) if self.distance else graph

    def digest(self) -> str:
        return str(
            [
                self.kind,
                self.table and self.table.digest(),
                self.matrix is not None and self.matrix.sum(),
                self.shape,
                self.distance,
            ]
        )


def _affinities(graph: Graph, k: int) -> Graph:
    """exp(-(length / mean length)^2), from weights of 1 + length. Of a table of most pairs, the nearest are kept."""
    (source, target), lengths = (end.numpy() for end in graph.edges()), graph.matrix.dense_values().numpy() - 1
    order = np.lexsort((lengths, target))
    order = order[source[order] != target[order]]
    if len(order) > 4 * k * graph.n_nodes:
        order = order[np.arange(len(order)) - np.searchsorted(target[order], target[order]) < k]
    weights = np.exp(-((lengths[order] / (lengths[order].sum() / max(len(order), 1) or 1)) ** 2)).clip(1e-6)
    return Graph.from_edges(source[order], target[order], graph.n_nodes, weights, graph.directed, merge="max")


def _check_square(name: str, shape: tuple[int, ...], n_sensors: int) -> None:
    if shape != (n_sensors, n_sensors):
        raise InputError(f"{name} is {shape[0]:,} by {shape[1]:,}, but there are {n_sensors:,} sensors")


def _places(names: pl.Series, sensors: list[str]) -> list[int] | None:
    """Where each sensor is among some names, if all are."""
    place = {folded(name or ""): at for at, name in enumerate(as_text(names))}
    exact = {name: at for at, name in enumerate(as_text(names))}
    found = [exact.get(name, place.get(folded(name))) for name in sensors]
    return None if None in found else found  # type: ignore[return-value]


def _from_matrix(table: Table, sensors: list[str]) -> Graph:
    columns, rows = table.frame.get_columns(), None
    words = [column for column in columns if try_numbers(table, column)[0].count() == 0 and column.count()]
    if words or len(columns) == table.frame.height + 1:
        labels = next((each for each in words if _places(each, sensors)), (words or columns)[0])
        columns = [each for each in columns if not any(each is other for other in (labels, *words))]
        rows = _places(labels, sensors)
        if rows is None and as_text(labels).to_list() != [str(at) for at in range(len(labels))]:
            absent = [name for name in sensors if not _places(labels, [name])]
            raise InputError(f"{table.name} has no row for {listing(absent)}")
    names = pl.Series([column.name for column in columns], dtype=pl.String)
    by_name = _places(names, sensors)
    if not by_name and not rows and not names.str.contains(r"^(column_)?\d+$").all():
        raise InputError(
            f"{table.name} has no column for {listing([name for name in sensors if not _places(names, [name])])}"
        )
    order = by_name or rows
    _check_square(table.name, (table.frame.height, len(columns)), len(columns) if order else len(sensors))
    matrix = np.array([to_numbers(table, column).fill_null(0).to_numpy() for column in columns]).T
    return Graph.from_dense(matrix[rows or order][:, order] if order else matrix)


def _points(table: Table, sensors: list[str]) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The sensors' coordinates, the same as a map shows them, and their columns."""
    globe, plane = [table.find(*names) for names in _ON_THE_GLOBE], [name for name in map(table.find, "xyz") if name]
    named = globe if all(globe) else plane
    others = [column for column in table.frame if column.name not in named]
    label, rows = next(((column.name, rows) for column in others if (rows := _places(column, sensors))), (None, None))
    if rows is None:
        listed = [[name for name in sensors if not _places(column, [name])] for column in others]
        absent = min(listed, key=len, default=sensors)
        if len(absent) < len(sensors) or table.frame.height != len(sensors):
            raise InputError(f"{table.name} has no row for {listing(absent)}")
    table = table if rows is None else table.take(np.array(rows))
    axes = [
        to_numbers(table, table.column(str(name)))
        for name in named or [each.name for each in others if each.name != label]
    ]
    if not axes:
        raise InputError(f"{table.name} needs columns such as latitude and longitude, or x and y")
    for axis in axes:
        if (at := first(~axis.is_finite().fill_null(False))) is not None:
            raise table.error(at, "the coordinate is missing", axis.name)
    points = np.array([axis.to_numpy() for axis in axes]).T
    if not all(globe):
        return points, points, [axis.name for axis in axes]
    north, east = np.radians(points.T)
    sphere = np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    return (
        sphere,
        np.column_stack([(east - east.mean()) * np.cos(north.mean()), north - north.mean()]),
        [axis.name for axis in axes],
    )
