"""From tables of any size to a store. DuckDB joins and sorts, and spills to disk what exceeds its memory."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from vicinal.data.cells import as_text
from vicinal.data.linking import UNKNOWN_NODES, check_first_row, check_last_row, edge_header, node_header, unknown_id
from vicinal.data.pieces import table_pieces
from vicinal.data.reading import check_named_columns
from vicinal.data.rules import Rules, stated_rules
from vicinal.data.store import layout
from vicinal.data.store.staging import Staged, stage_edges, stage_nodes
from vicinal.data.store.store import ROW_GROUP, Store, open_store
from vicinal.data.table import Table
from vicinal.data.wording import described
from vicinal.errors import InputError, check_choice, listing
from vicinal.graph.edges import MERGES, distinct
from vicinal.graph.pattern import check_size, offsets
from vicinal.memory import n_bytes
from vicinal.storage import PathLike, synced

ENTRIES_AT_ONCE = 1 << 22


def prepare(store: PathLike, edges: Any, nodes: Any = None, *, memory: int | str = "2GB", **rules: Any) -> Store:
    """Write a store from tables that need not fit in memory, and open it.

    ``edges`` and ``nodes`` are each a file, a folder of parts, a pattern, a list of those, or a frame. ``memory``
    is roughly the most to use. The other keywords are those of :func:`read_graph`. An earlier store there is replaced.
    """
    write_store(Path(store), edges, nodes, stated_rules(**rules), n_bytes(memory))
    return open_store(store)


def write_store(folder: Path, edges: Any, nodes: Any, rules: Rules, memory: int) -> list[str]:
    """Returns lines that say what was read."""
    import duckdb

    check_choice("--unknown-nodes", rules.unknown_nodes or "error", UNKNOWN_NODES)
    if rules.bipartite:
        raise InputError("a store is for predicting nodes, and cannot be --bipartite")
    check_choice("--merge", rules.merge or "auto", MERGES)
    rules = replace(rules, directed=bool(rules.directed), merge=rules.merge or "auto")
    with layout.draft_of(folder) as draft:
        work, keys, first_nodes = draft.parent, None, None
        columns: list[Path] = []
        settings: dict[str, Any] = {
            "memory_limit": f"{max(0.6 * memory, 2e8):.0f}B",
            "temp_directory": str(work / "spilled"),
            "threads": max(min(torch.get_num_threads(), memory // 2**29), 1),
            "autoinstall_known_extensions": False,
        }
        try:
            if nodes is not None:
                keys, columns, first_nodes, rules = stage_nodes(
                    table_pieces(nodes, "node", rules, node_header), rules, work
                )
            has_header = partial(edge_header, nodes=first_nodes)
            ends, first_edges, rules = stage_edges(table_pieces(edges, "edge", rules, has_header), rules, work)
            check_named_columns(rules, [first_nodes, first_edges])
            if nodes is None:
                check_first_row(first_edges, rules)
            with duckdb.connect(str(work / "joining.duckdb"), config=settings) as database:
                joining = _Joining(database, keys, ends, rules, work)
                n_nodes, notes = joining.number_nodes()
                joining.sort_entries()
            n_edges = _write_graph(draft, work / "sorted.parquet", n_nodes, rules)
            _write_nodes(draft, columns, work / "added.parquet", rules, first_edges)
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise InputError(f"cannot write {folder}: {str(error).splitlines()[0]}") from error
        summary = [
            described(n_nodes, n_edges, rules, ends.starts[-1]),
            *(first_nodes.notes if first_nodes else []),
            *first_edges.notes,
            *notes,
        ]
        if rest := [
            name for name in first_edges.columns if name not in (rules.edge_source, rules.edge_target, rules.weight)
        ]:
            summary.append(f"a store keeps no edge columns but the weight, so it has none of {listing(rest)}")
        decimal = first_nodes.decimal if first_nodes else "."
        layout.seal(draft, {"rules": asdict(rules), "decimal": decimal, "summary": summary})
    return summary


class _Joining:
    """No text of the user's enters a query: the staged columns have fixed names, and paths are parameters."""

    def __init__(self, database: Any, keys: Staged | None, ends: Staged, rules: Rules, work: Path) -> None:
        self.database, self.keys, self.ends, self.rules, self.work = database, keys, ends, rules, work
        schemas = [
            pl.scan_parquet(file, glob=False).collect_schema() for file in [*(keys.files if keys else []), *ends.files]
        ]
        kind = "VARCHAR" if any(pl.String in schema.values() for schema in schemas) else "BIGINT"
        database.execute("SET enable_progress_bar = false")
        self._read(ends).select(f"* REPLACE (source::{kind} AS source, target::{kind} AS target)").create_view("edges")
        database.execute(f"CREATE TABLE nodes (key {kind}, number INTEGER)")
        if keys:
            check_size(keys.starts[-1])
            self._read(keys).select("key, position").insert_into("nodes")

    def _read(self, staged: Staged) -> Any:
        return self.database.read_parquet([glob.escape(str(file)) for file in staged.files], union_by_name=True)

    def _first(self, query: str) -> Any:
        return next(iter(self.database.sql(query).limit(1).fetchall()), None)

    def number_nodes(self) -> tuple[int, list[str]]:
        """Check the ids, and number any that only the edges name as they first appear."""
        repeat = self._first(
            "SELECT key, min(number), max(number) FROM nodes GROUP BY key HAVING count(*) > 1 ORDER BY 3"
        )
        if repeat and self.keys:
            key, earlier, later = repeat
            raise InputError(
                f"{self.keys.where(later)}: id {str(key)!r} is repeated; it is also in {self.keys.where(earlier)}"
            )
        if self.keys and (last := self.keys.last):
            key = f"(SELECT key FROM nodes WHERE number = {self.keys.starts[-1] - 1})"
            check_last_row(
                last, as_text(last.columns["key"]), lambda: self._first(f"FROM edges WHERE {key} IN (source, target)")
            )
        n_nodes, notes = self.keys.starts[-1] if self.keys else 0, []
        if not self.keys or self.rules.unknown_nodes == "add":
            self.database.execute(
                f"CREATE TABLE added AS SELECT key, {n_nodes} - 1 + row_number() OVER (ORDER BY min(place)) AS number "
                f"FROM ({_UNKNOWN}) GROUP BY key"
            )
            self.database.table("added").order("number").select("key").write_parquet(str(self.work / "added.parquet"))
            n_added = self._first("SELECT count(*) FROM added")[0]
            check_size(n_nodes := n_nodes + n_added)
            self.database.execute("INSERT INTO nodes FROM added")
            notes = [f"added {n_added:,} nodes that only the edges name"] * bool(self.keys and n_added)
        if not n_nodes:
            raise InputError(f"{self.ends.names[0]} has no edges, and there is no node table")

        weight = ", weight" if self.rules.weight else ""
        self.database.sql(
            f"SELECT a.number AS source, b.number AS target{weight} "
            "FROM edges JOIN nodes a ON source = a.key JOIN nodes b ON target = b.key"
        ).write_parquet(joined := str(self.work / "joined.parquet"), compression="snappy")
        self.database.read_parquet(glob.escape(joined)).create_view("joined")
        if n_lost := self.ends.starts[-1] - self._first("SELECT count(*) FROM joined")[0]:
            if self.rules.unknown_nodes != "drop":
                place, key = self._first(f"SELECT min(place), arg_min(key, place) FROM ({_UNKNOWN})")
                column = (self.rules.edge_source, self.rules.edge_target)[place % 2]
                problem = unknown_id(str(key), str(self.rules.id), "the node table")
                raise InputError(f"{self.ends.where(place // 2)}, column {column!r}: {problem}")
            notes.append(f"dropped {n_lost:,} edge rows that name an unknown node")
        return n_nodes, notes

    def sort_entries(self) -> None:
        """By target and then by source; an undirected edge both ways. Sorting the weights too fixes their sums."""
        more = ", weight" if self.rules.weight else ""
        upward = f", {'false' if self.rules.directed else 'source < target'} AS upward" if more else ""
        query = f"SELECT (target::BIGINT << 32) + source AS entry{more}{upward} FROM joined"
        if not self.rules.directed:
            query += (
                f" UNION ALL SELECT (source::BIGINT << 32) + target{more}{upward} FROM joined WHERE source <> target"
            )
        self.database.sql(f"FROM ({query}) ORDER BY entry{more}").write_parquet(
            str(self.work / "sorted.parquet"), compression="snappy"
        )


_UNKNOWN = (
    "FROM (SELECT source AS key, 2 * position AS place FROM edges "
    "UNION ALL SELECT target, 2 * position + 1 FROM edges) ANTI JOIN nodes USING (key)"
)


def _runs(path: Path) -> Iterator[pl.DataFrame]:
    """Pieces of the sorted rows that part no edge's rows."""
    scan = pl.scan_parquet(path, glob=False)
    n_rows, held = scan.select(pl.len()).collect().item(), scan.head(0).collect()
    for start in range(0, n_rows, ENTRIES_AT_ONCE):
        rows = pl.concat([held, scan.slice(start, ENTRIES_AT_ONCE).collect()])
        cut = rows["entry"].search_sorted(rows["entry"][-1], "left")
        held = rows[cut:]
        yield rows[:cut]
    yield held


def _write_graph(draft: Path, entries: Path, n_nodes: int, rules: Rules) -> int:
    """Returns the edges as users count them."""
    degrees, n_loops, is_weighted = np.zeros(n_nodes, np.int64), 0, False
    with ExitStack() as stack:
        files = {name: stack.enter_context(synced(draft / f"{name}.bin")) for name in layout.ARRAYS}
        for rows in _runs(entries):
            given = (
                [torch.tensor(rows["weight"].to_numpy()), rows["upward"].to_numpy()] if rules.weight else [None, None]
            )
            keys, weight = distinct(rows["entry"].to_numpy(), *given, str(rules.merge))  # type: ignore[call-arg]
            if not len(keys):
                continue
            targets, sources = keys >> 32, keys & 0xFFFFFFFF
            degrees[targets[0] : targets[-1] + 1] += np.bincount(targets - targets[0])
            n_loops, is_weighted = n_loops + int((targets == sources).sum()), is_weighted or weight is not None
            files["indices"].write(sources.astype(layout.ARRAYS["indices"]).data)
            if rules.weight:
                files["weights"].write((np.ones(len(keys)) if weight is None else weight.numpy()).data)
        files["indptr"].write((indptr := offsets(degrees)).data)
    check_size(indptr[-1])
    if not is_weighted:
        (draft / "weights.bin").unlink()
    return int(indptr[-1] if rules.directed else (indptr[-1] + n_loops) // 2)


def _write_nodes(draft: Path, parts: list[Path], added: Path, rules: Rules, edges: Table) -> None:
    """The id comes first, with the type that it had."""
    name, scans = rules.id or "id", [pl.scan_parquet(part, glob=False) for part in parts]
    if added.exists():
        like = scans[0].collect_schema()[name] if scans else edges.columns[str(rules.edge_source)].dtype
        keys = pl.scan_parquet(added, glob=False).select(pl.col("key").alias(name))
        scans.append(keys if like.is_integer() else keys.cast(pl.String))
    table = pl.concat(scans, how="diagonal_relaxed")
    order = [name, *(other for other in table.collect_schema() if other != name)]
    with synced(draft / layout.NODES) as file:
        table.select(pl.selectors.by_name(order)).sink_parquet(
            file, compression="lz4", row_group_size=ROW_GROUP, statistics=False
        )
