"""An open store."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from vicinal import memory
from vicinal.data.cells import as_text
from vicinal.data.given import id_list
from vicinal.data.graph_data import GraphData
from vicinal.data.linking import Linked, rows_of_ids
from vicinal.data.reading import check_named_columns
from vicinal.data.rules import COLUMN_LISTS, Rules, stated_rules
from vicinal.data.splits import Split
from vicinal.data.store import layout
from vicinal.data.table import Table
from vicinal.data.wording import check_direction, negative_weight, reworded
from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph, Pattern, SparseMatrix
from vicinal.sampling.blocks import induced
from vicinal.scratch import scratch_array
from vicinal.storage import PathLike

ROW_GROUP = 1 << 14
CELLS_AT_ONCE = 1 << 23
_SAMPLE_CELLS, _LEAST_SAMPLE = 1 << 23, 5000


@dataclass(frozen=True, eq=False, repr=False)
class Store:
    """A graph whose edges are mapped from disk, and whose node columns are read a piece at a time.

    The node estimators take one in place of a ``GraphData``.
    """

    folder: Path
    graph: Graph
    rules: Rules
    facts: dict[str, Any]
    rows: np.ndarray | None = None  # in the file, rising, if these are only some of its nodes

    @cached_property
    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet((self.folder / layout.NODES).resolve(), glob=False)

    @cached_property
    def _id(self) -> str:
        return self._scan.collect_schema().names()[0]

    def _frames(
        self, rows: np.ndarray | None = None, columns: list[str] | None = None
    ) -> Iterator[tuple[np.ndarray, pl.DataFrame]]:
        """Some rising rows, or all, and their numbers in the file. Only the row groups that hold any are read."""
        scan = self._scan if columns is None else self._scan.select(pl.selectors.by_name(columns))
        if self.rows is not None:
            rows = self.rows if rows is None else self.rows[rows]
        step = ROW_GROUP * int(np.clip(CELLS_AT_ONCE // len(scan.collect_schema()) // ROW_GROUP, 1, 64))
        if rows is None:
            for start in range(0, self.graph.n_nodes, step):
                frame = scan.slice(start, step).collect()
                yield np.arange(start, start + frame.height), frame
            return
        cuts = (np.diff(rows // step) > 0) | (np.diff(rows) > ROW_GROUP)
        for part in np.split(rows, 1 + np.flatnonzero(cuts)):
            first = int(part[0]) if len(part) else 0
            yield part, scan.slice(first, int(part.max(initial=-1)) + 1 - first).collect()[part - first]

    def _table(self, pieces: list[tuple[np.ndarray, pl.DataFrame]]) -> Table:
        numbers, frames = zip(*pieces, strict=True)
        return Table(f"the store {self.folder}", pl.concat(frames), np.concatenate(numbers), self.facts["decimal"])

    def _as_data(self, table: Table, graph: Graph | None = None) -> GraphData:
        graph, ids = graph or Graph.from_edges([], [], table.frame.height), table.columns[self._id].alias("id")
        return GraphData.of(Linked(graph, ids, table.without(self._id), None, np.empty((2, 0), int), self.rules, []))

    def pieces(self) -> Iterator[GraphData]:
        """The nodes, some at a time, without their edges."""
        return (self._as_data(self._table([piece])) for piece in self._frames())

    def sample(self) -> GraphData:
        """Nodes enough to tell the columns' kinds and scales, without their edges."""
        n_nodes, count = self.graph.n_nodes, max(_SAMPLE_CELLS // len(self._scan.collect_schema()), _LEAST_SAMPLE)
        rows = None if n_nodes <= count else np.sort(np.random.default_rng(0).choice(n_nodes, count, replace=False))
        return self._as_data(self._table(list(self._frames(rows))))

    def load(self) -> GraphData:
        """With every column in memory, for work on the whole graph."""
        needed = 150 * self.graph.n_edges + 8 * self.graph.n_nodes * (len(self._scan.collect_schema()) + 200)
        if needed > memory.installed():
            raise InputError(
                f"features from the graph's structure or its weights are worked out in memory, and {self.folder} "
                f"would need about {memory.described(needed)}. Give its nodes some columns, and use sage, gcn or gat"
            )
        return self._as_data(self._table(list(self._frames())), self.graph)

    def labelled(self, targets: list[str], split: str | None) -> tuple[Table, np.ndarray]:
        """The target and split columns of the nodes that have a label or are held out, and those nodes."""
        header = Table(f"the store {self.folder}", self._scan.head(0).collect())
        targets = [header.column(name, " for --target").name for name in targets]
        split = header.column(split, " for --split").name if split else header.find("split")
        pieces = []
        for numbers, frame in self._frames(columns=list(dict.fromkeys([*targets, *([split] if split else [])]))):
            has_label = np.any([frame[name].is_not_null().to_numpy() for name in targets], 0)
            if split:
                marked = Split.from_column(frame[split], ~has_label)
                has_label[marked.val] = has_label[marked.test] = True
            pieces.append((numbers[has_label], frame.filter(has_label)))
        table = self._table(pieces)
        assert table.row_numbers is not None
        return table, table.row_numbers if self.rows is None else np.searchsorted(self.rows, table.row_numbers)

    def id_pieces(self) -> Iterator[pl.Series]:
        return (frame.to_series().alias("id") for _, frame in self._frames(columns=[self._id]))

    @cached_property
    def ids(self) -> pl.Series:
        return pl.concat(list(self.id_pieces()))

    def find(self, ids: Any) -> tuple[np.ndarray, pl.Series]:
        """The nodes with these ids, and the ids as they are held here."""
        ids = id_list(ids)
        wanted, start, found = as_text(ids).implode(), 0, []
        for piece in self.id_pieces():
            found.append(piece.to_frame().with_row_index("node", start).filter(as_text(piece).is_in(wanted)))
            start += len(piece)
        known = pl.concat(found)
        known = known[rows_of_ids(ids, known["id"], f"the store {self.folder}")]
        return known["node"].to_numpy().astype(np.int64), known["id"]

    def subset(self, nodes: np.ndarray, *, keep_degrees: bool = False) -> Store:
        part = induced(self.graph, nodes, scratch_array)
        rows = nodes if self.rows is None else self.rows[nodes]
        return replace(self, graph=Graph(part.matrix, part.whole_degree if keep_degrees else None), rows=rows)

    def read_as(self, habits: Rules) -> Store:
        check_direction(self.graph, habits)
        if habits.weight and not self.rules.weight:
            raise InputError(
                f"the model was trained with weights from {habits.weight!r}, but {self.folder} was prepared without"
            )
        return self

    def without_weights(self) -> Store:
        return replace(self, graph=self.graph.with_weights(None))

    def naming_edges(self) -> AbstractContextManager[None]:
        return reworded(self._negative_weight)

    def _negative_weight(self) -> InputError:
        pattern, at = self.graph.matrix.pattern, self.graph.matrix.dense_values().argmin()
        source, target = int(pattern.indices[at]), int(torch.searchsorted(pattern.indptr, at, right=True)) - 1
        return InputError(f"{self.folder}: {negative_weight(self.ids[source], self.ids[target])}")

    def digest(self) -> str:
        return str([self.facts["files"], self.rules])

    def summary(self) -> list[str]:
        return list(self.facts["summary"])

    def __repr__(self) -> str:
        return f"Store({self.folder}: {self.summary()[0]})"


def open_store(folder: PathLike, *, date_format: str | None = None, **columns: Any) -> Store:
    """Open and check what :func:`prepare` wrote. Keywords on columns are as for :func:`read_graph`."""
    for name in columns:
        check_choice("a keyword", name, COLUMN_LISTS)
    folder = Path(folder).expanduser()
    facts, arrays = layout.open_files(folder)
    stated = stated_rules(date_format=date_format, **columns)
    n_nodes, weights = len(arrays["indptr"]) - 1, torch.from_numpy(arrays["weights"]) if "weights" in arrays else None
    try:
        rules = stated.over(Rules(**facts["rules"]))
        graph = Graph(
            SparseMatrix(Pattern.of(arrays["indptr"], arrays["indices"], n_nodes), weights, not rules.directed)
        )
        store = Store(folder, graph, rules, facts)
        header = store._table([(np.empty(0), store._scan.head(0).collect())])
        n_rows = store._scan.select(pl.len()).collect().item()
        if n_rows != n_nodes:
            raise ValueError(f"{layout.NODES} has {n_rows:,} rows for {n_nodes:,} nodes")
        store.summary()
    except (pl.exceptions.PolarsError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"the store {folder} is damaged: {error}") from error
    check_named_columns(stated, [header])
    return store
