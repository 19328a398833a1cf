"""Join an edge table to a node table by id, and make the graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from vicinal.data.cells import as_text, is_number, to_numbers
from vicinal.data.rules import Rules
from vicinal.data.table import Table, first, folded, is_plain
from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph

_END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))
UNKNOWN_NODES = ("error", "add", "drop")
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class Linked:
    graph: Graph
    ids: pl.Series
    nodes: Table  # a row for each node, without the id column
    edges: Table | None  # the rows that made edges, without their ends and weight
    ends: np.ndarray  # (2, edge rows): the node numbers of each row's source and target
    rules: Rules  # with the inferred choices filled in
    notes: list[str]
    weights: np.ndarray | None = None  # of each edge row
    is_target: np.ndarray | None = None  # for each node, if the graph is bipartite


def node_header(row: list[str], below: pl.DataFrame) -> bool:
    """Any words make a header. So does 0, 1, 2, 3..., which pandas writes for unnamed columns."""
    return not all(map(is_number, row)) or (len(row) > 3 and row == [str(at) for at in range(len(row))])


def edge_header(row: list[str], below: pl.DataFrame, nodes: Table | None) -> bool | None:
    if len(row) < 2 or any({*pair} <= {*map(folded, row)} for pair in _END_NAMES) or not row[0]:
        return True
    known = [*below.get_columns()[:2], *([] if nodes is None else [id_column(nodes, None)])]
    if all(map(is_number, row[:2])) or any(as_text(column).is_in(row[:2]).any() for column in known):
        return False
    if nodes is not None or (below.height and any(is_number((cell or "").strip()) for cell in below.row(0)[:2])):
        return True
    return False if any(map(is_number, row)) else None


def id_column(nodes: Table, name: str | None) -> pl.Series:
    if not nodes.columns:
        raise InputError(f"{nodes.name} has no columns")
    return nodes.column(name or nodes.find("id") or nodes.frame.columns[0], " for --id")


def link(edges: Table, nodes: Table | None, rules: Rules) -> Linked:
    check_choice("--unknown-nodes", rules.unknown_nodes or "error", UNKNOWN_NODES)
    notes = [*([] if nodes is None else nodes.notes), *edges.notes]
    source, target = end_columns(edges, rules)
    weight = weight_column(edges, rules, [source.name, target.name])
    # Row by row, so that nodes without a table are numbered as they first appear.
    interleaved = np.arange(2 * len(source)).reshape(2, -1).T.ravel()
    named = pl.concat([id_keys(edges, source), id_keys(edges, target)]).gather(interleaved)
    if nodes is None:
        if not len(named):
            raise InputError(f"{edges.name} has no edges, and there is no node table")
        check_first_row(edges, rules)
        keys = named.unique(maintain_order=True)
        ids = keys if source.dtype == pl.String or source.dtype != target.dtype else _typed(keys, source, target)
        nodes = Table(f"the graph of {edges.name}, which has no node table (--nodes),", pl.DataFrame())
    elif rules.id is None and _are_row_numbers(named, nodes):
        ids = pl.int_range(nodes.frame.height, eager=True)
        keys = as_text(ids)
        notes.append(f"{nodes.name} has no id column, so the ids are its row numbers, from 0")
    else:
        ids = id_column(nodes, rules.id)
        keys = distinct_keys(nodes, ids)
        nodes, rules = nodes.without(ids.name), replace(rules, id=ids.name)
    numbers = positions(named, keys)
    check_last_row(nodes, keys, lambda: (numbers == len(keys) - 1).any())
    if (at := first(numbers.is_null())) is not None and rules.unknown_nodes != "drop":
        if rules.unknown_nodes != "add":
            raise edges.error(at // 2, unknown_id(named[at], ids.name, nodes.name), (source, target)[at % 2].name)
        added = named.filter(numbers.is_null()).unique(maintain_order=True)
        notes.append(f"added {len(added):,} nodes that only {edges.name} names")
        typed = added.cast(ids.dtype, strict=False)
        ids = pl.concat([ids, typed] if as_text(typed).equals(added) else [ids.cast(pl.String), added])
        nodes = replace(nodes, frame=pl.concat([nodes.frame, nodes.frame.clear(len(added))]))
        numbers = positions(named, pl.concat([keys, added]))

    ends = numbers.fill_null(-1).to_numpy().reshape(-1, 2).T
    weights = None if weight is None else edge_weights(edges, weight, source, target)
    kept = np.flatnonzero((ends >= 0).all(0))
    edges = edges.without(*(column.name for column in (source, target, weight) if column is not None))
    if len(kept) < len(source):
        notes.append(f"dropped {len(source) - len(kept):,} rows of {edges.name} that name an unknown node")
        ends, weights, edges = ends[:, kept], None if weights is None else weights[kept], edges.take(kept)
    rules = replace(
        rules,
        edge_source=source.name,
        edge_target=target.name,
        weight=None if weight is None else weight.name,
        directed=bool(rules.directed),
        merge=rules.merge or "auto",
    )
    graph = Graph.from_edges(ends[0], ends[1], len(ids), weights, bool(rules.directed), merge=str(rules.merge))
    return Linked(graph, ids.alias("id"), nodes, edges, ends, rules, notes, weights)


def check_first_row(edges: Table, rules: Rules) -> None:
    """With no node table to look the ids up in, a second row of the header would pass for an edge."""
    source, target = ends = end_columns(edges, rules)
    if len(source) < 4 or any(end.dtype != pl.String or is_number((end[0] or "0").strip()) for end in ends):
        return
    below = (end[1:stop] for stop in (2, None) for end in ends)  # one row settles it for most ids of text
    if not any(as_text(ids).cast(pl.Float64, strict=False).has_nulls() for ids in below):
        problem = f"{source[0]!r} and {target[0]!r} look like a second header, as all other ids are numbers; remove it"
        raise edges.error(0, problem)


def check_last_row(table: Table, keys: pl.Series, has_edges: Callable[[], object]) -> None:
    if len(keys) and keys[-1].casefold() in _TOTALS and not has_edges():
        raise table.error(len(keys) - 1, f"{keys[-1]!r} is in no edge and looks like a row of totals; remove it")


def unknown_id(key: str, column: str, table: str) -> str:
    return (
        f"id {key!r} is not in column {column!r} of {table}. "
        "--unknown-nodes add makes such nodes, and --unknown-nodes drop leaves out their edges"
    )


def rows_of_ids(wanted: pl.Series, ids: pl.Series, where: str, what: str = "node") -> np.ndarray:
    rows = positions(as_text(wanted), as_text(ids))
    if (at := first(rows.is_null())) is not None:
        raise InputError(f"{where} has no {what} with the id {wanted[at]!r}")
    return rows.to_numpy(writable=True)


def _are_row_numbers(named: pl.Series, nodes: Table) -> bool:
    """Whether the edges count rows from 0, and no column of whole numbers could hold those ids instead."""
    if nodes.find("id") or not nodes.columns:
        return False
    rows = named.cast(pl.Int64, strict=False)
    if rows.has_nulls() or rows.min() != 0 or (rows >= nodes.frame.height).any():
        return False
    for column in filter(is_plain, nodes.frame):
        whole = as_text(column).cast(pl.Int64, strict=False).drop_nulls()
        if whole.n_unique() > nodes.frame.height / 2 and rows.is_in(whole.implode()).mean() > 0.5:  # type: ignore[operator]
            return False
    return True


def end_columns(edges: Table, rules: Rules) -> tuple[pl.Series, pl.Series]:
    names = list(edges.columns)
    if len(names) < 2:
        raise InputError(
            f"{edges.name} needs a column for each end of an edge, but has only {names}. "
            "If its columns were not split, name the separator with --sep"
        )
    source = rules.edge_source and edges.column(rules.edge_source, " for --edge-source").name
    target = rules.edge_target and edges.column(rules.edge_target, " for --edge-target").name
    if source and source == target:
        raise InputError(f"--edge-source and --edge-target both name the column {source!r}")
    pairs = [[edges.find(name) for name in pair] for pair in _END_NAMES]
    by_position = names[1:] if len(names) > 2 and folded(names[0]).startswith("unnamed") else names  # pandas's index
    usual = next((pair for pair in pairs if all(pair)), by_position[:2])
    source = source or next(name for name in usual if name != target)
    target = target or next(name for name in reversed(usual) if name != source)
    return edges.column(str(source)), edges.column(str(target))


def weight_column(edges: Table, rules: Rules, ends: list[str]) -> pl.Series | None:
    if rules.weight:
        return edges.column(rules.weight, " for the edges' weights")
    name = edges.find("weight")
    is_taken = name in ends or name in [edges.find(ignored) for ignored in rules.ignore or []]
    return None if name is None or is_taken else edges.columns[name]


def edge_weights(edges: Table, column: pl.Series, source: pl.Series, target: pl.Series) -> np.ndarray:
    weights = to_numbers(edges, column)
    if (at := first(~weights.is_finite().fill_null(False))) is not None:
        found = "no weight" if column[at] is None else f"weight {column[at]}"
        problem = f"the edge {source[at]} -> {target[at]} has {found}; weights must be finite numbers"
        problem += f". If these are no weights, or are to be predicted, pass --ignore {column.name}"
        raise edges.error(at, problem, column.name)
    return weights.to_numpy()


def id_keys(table: Table, column: pl.Series) -> pl.Series:
    """Ids are matched as text, so that 7 in a frame is the "7" of a file."""
    keys = as_text(table.plain(column))
    if (at := first(keys.is_null())) is not None:
        raise table.error(at, "the id is empty", column.name)
    return keys


def distinct_keys(nodes: Table, ids: pl.Series) -> pl.Series:
    keys = id_keys(nodes, ids)
    if (at := first(~keys.is_first_distinct())) is not None:
        advice = "" if folded(ids.name) == "id" else ". If another column holds the ids, name it with --id"
        earlier = nodes.row((keys == keys[at]).arg_true()[0])
        raise nodes.error(at, f"id {keys[at]!r} is repeated; it is also in {earlier}{advice}", ids.name)
    return keys


def _typed(keys: pl.Series, source: pl.Series, target: pl.Series) -> pl.Series:
    """The ids as the frame holds them."""
    values = pl.concat([source, target]).unique()
    return values.gather(positions(keys, as_text(values)))


def positions(wanted: pl.Series, keys: pl.Series) -> pl.Series:
    """Where each wanted key is, or null."""
    index = keys.to_frame("key").with_row_index("position")
    return wanted.to_frame("key").join(index, on="key", how="left", maintain_order="left")["position"].cast(pl.Int64)


def applicable(habits: Rules, edges: Table, nodes: Table | None) -> Rules:
    """Remembered id and end columns are a preference: tables that lack them are read afresh."""
    has_ends = edges.find(habits.edge_source) and edges.find(habits.edge_target)
    return replace(
        habits,
        id=None if nodes is None else nodes.find(habits.id),
        edge_source=edges.find(habits.edge_source) if has_ends else None,
        edge_target=edges.find(habits.edge_target) if has_ends else None,
    )
