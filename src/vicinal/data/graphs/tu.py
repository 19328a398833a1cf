"""The TU collection's format (Morris et al. 2020, arXiv:2007.08663): text files, in a zip or a folder."""

import re
import zipfile
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from vicinal.data.graphs.graph_set import Contents, GraphSet, packed
from vicinal.data.linking import Linked
from vicinal.data.rules import Rules
from vicinal.data.table import MAX_COLUMNS, Table, first
from vicinal.errors import InputError, listing
from vicinal.graph import Graph

MAX_BYTES = 2**31  # of all the files, unpacked
_PART = re.compile(r"([^.].*)_(a|graph_indicator|(?:graph|node|edge)_(?:labels|attributes))\.txt", re.IGNORECASE)


def read_tu(path: Path, rules: Rules) -> GraphSet:
    try:
        parts = _read_parts(path)
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError) as error:
        raise InputError(f"cannot read {path}; it may be damaged or cut off: {error}") from error
    return _collection(str(path), parts, rules)


def _read_parts(path: Path) -> dict[str, Table]:
    if path.is_dir():
        found = [file for pattern in ("*", "*/*") for file in sorted(path.glob(pattern)) if _PART.fullmatch(file.name)]
        _check_files(path, [file.name for file in found], sum(file.stat().st_size for file in found))
        return dict(_parsed(str(file), file.read_bytes()) for file in found)
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if _PART.fullmatch(Path(member.filename).name)]
        names = [Path(member.filename).name for member in members]
        _check_files(path, names, sum(member.file_size for member in members))
        return dict(_parsed(f"{path}/{name}", archive.read(each)) for name, each in zip(names, members, strict=True))


def _check_files(path: Path, names: list[str], n_bytes: int) -> None:
    stems = sorted({_PART.sub(r"\1", name) for name in names})
    if len(stems) > 1 or len(set(names)) < len(names):
        raise InputError(f"{path} holds more than one TU collection: {listing(stems)}. Name the folder of one")
    for needed in ("A", "graph_indicator"):
        if not any(name.lower().endswith(f"_{needed.lower()}.txt") for name in names):
            raise InputError(f"{path} has no {''.join(stems) or 'NAME'}_{needed}.txt, which a TU collection needs")
    if n_bytes > MAX_BYTES:
        raise InputError(f"{path} unpacks to {n_bytes:,} bytes; the limit is {MAX_BYTES:,}")


def _parsed(name: str, content: bytes) -> tuple[str, Table]:
    """Rows of comma-separated cells, all equally long."""
    text = content.decode("utf-8-sig", "replace").rstrip()
    cells = pl.Series(text.splitlines(), dtype=pl.String).str.split(",")
    table, widths = Table(name, pl.DataFrame(), np.arange(1, len(cells) + 1)), cells.list.len()
    if (at := first(widths != widths[0] if len(cells) else widths > 0)) is not None:
        raise table.error(at, f"{widths[at]} values where row 1 has {widths[0]}; the file may be cut off")
    width = widths[0] if len(cells) else 2
    if width > MAX_COLUMNS:
        raise table.error(0, f"{width:,} values; the limit is {MAX_COLUMNS:,}")
    columns = [cells.list.get(at).str.strip_chars().alias(str(at + 1)) for at in range(width)]
    return _PART.sub(r"\2", Path(name).name).lower(), replace(table, frame=pl.DataFrame(columns))


def _numbers(table: Table, width: int, most: int, what: str) -> np.ndarray:
    """Whole numbers that the file counts from 1, counted from 0."""
    if table.frame.width != width:
        raise InputError(f"{table.name} has {table.frame.width} values in a row, not {width}")
    for column in table.frame:
        if (at := first(~column.cast(pl.Int64, strict=False).is_between(1, most).fill_null(False))) is not None:
            raise table.error(at, f"{column[at]!r} is not one of the {most:,} {what}; a file may be cut off")
    return table.frame.cast(pl.Int64).to_numpy().T - 1


def _columns(parts: dict[str, Table], level: str, count: int, counted_in: str) -> Table:
    """The labels of the graphs, nodes or edges as categories, and their attributes as numbers."""
    columns, name, prefix = [], counted_in, "" if level == "graph" else f"{level}_"
    for kind, dtype in (("label", pl.Categorical), ("attribute", pl.Float64)):
        if (table := parts.get(f"{level}_{kind}s")) is None:
            continue
        if (height := table.frame.height) != count:
            name = table.name if height < count else counted_in
            raise InputError(
                f"{table.name} has {height:,} rows for the {count:,} {level}s of {counted_in}: {name} may be cut off"
            )
        for column in table.frame:
            typed, name = column.cast(dtype, strict=False), table.name
            if (at := first(typed.is_null() & (column != ""))) is not None:
                raise table.error(at, f"{column[at]!r} is not a number")
            columns.append(typed.alias(prefix + kind + (f"_{column.name}" if table.frame.width > 1 else "")))
    return Table(name, pl.DataFrame(columns), np.arange(1, count + 1))


def _collection(name: str, parts: dict[str, Table], stated: Rules, habits: Rules | None = None) -> GraphSet:
    indicator, adjacency = parts["graph_indicator"], parts["a"]
    n_nodes = indicator.frame.height
    listed = max(parts[part].frame.height if part in parts else 0 for part in ("graph_labels", "graph_attributes"))
    if not n_nodes:
        raise InputError(f"{indicator.name} is empty")
    nodes = _columns(parts, "node", n_nodes, indicator.name)
    (owner,) = _numbers(indicator, 1, max(n_nodes, listed), "graphs")
    n_graphs = max(int(owner.max()) + 1, listed)  # the last graphs may have no nodes
    graphs = _columns(parts, "graph", n_graphs, indicator.name)
    ends = _numbers(adjacency, 2, n_nodes, f"nodes of {indicator.name}")
    edges = _columns(parts, "edge", adjacency.frame.height, adjacency.name)
    for at in np.flatnonzero(owner[ends[0]] != owner[ends[1]])[:1]:
        raise adjacency.error(at, "the edge joins graphs {} and {}".format(*owner[ends[:, at]] + 1))
    if stated.directed is None and not (habits and habits.directed):
        _check_whole(adjacency, ends, owner)
    rules = replace(stated, directed=bool((stated.over(habits) if habits else stated).directed))
    graph = Graph.from_edges(ends[0], ends[1], n_nodes, directed=bool(rules.directed))
    linked = Linked(graph, pl.Series("id", np.arange(1, n_nodes + 1)), nodes, edges, ends, rules, [])
    data, order = packed(linked, owner, n_graphs)
    ids, reread = pl.Series("id", np.arange(1, n_graphs + 1)), partial(_collection, name, parts, stated)
    return GraphSet.of(Contents(ids, graphs, data, data.ids, rules, False, order, reread=reread))


def _check_whole(adjacency: Table, ends: np.ndarray, owner: np.ndarray) -> None:
    """The format lists each edge both ways, so a file that stops early shows it."""
    advice = "The file may be cut off; if it is whole, pass --directed or --no-directed"
    for at in np.flatnonzero(~np.isin(ends[1] * len(owner) + ends[0], ends[0] * len(owner) + ends[1]))[:1]:
        raise adjacency.error(
            at, "the edge {}, {} is not listed the other way too. {}".format(*ends[:, at] + 1, advice)
        )
    sizes = np.bincount(owner)
    is_bare = (sizes > 1) & (np.bincount(owner[ends[0]], minlength=len(sizes)) == 0)
    last = owner[ends[0]].max(initial=-1)
    if is_bare[last + 1 :].any() and not is_bare[: last + 1].any():
        raise InputError(f"{adjacency.name} has no edges for graph {last + 2} or any after it. {advice}")
