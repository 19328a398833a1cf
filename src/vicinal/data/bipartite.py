"""Link tables whose sources and targets are separate id spaces: user 7 is not item 7."""

from dataclasses import replace

import numpy as np
import polars as pl

from vicinal.data.cells import as_text, as_words
from vicinal.data.linking import Linked, check_first_row, end_columns, id_column, id_keys, link, positions
from vicinal.data.rules import Rules
from vicinal.data.table import Table, first, folded
from vicinal.errors import InputError

SIDES = (" (source)", " (target)")  # model files hold ids with these endings


def qualified(ids: pl.Series, is_target: np.ndarray) -> pl.Series:
    return as_text(ids) + pl.Series(SIDES).gather(is_target.astype(int))


def link_sides(edges: Table, nodes: Table | None, rules: Rules) -> Linked:
    """Messages flow both ways. The node table may describe one side alone."""
    if rules.directed:
        raise InputError("--bipartite links lead from sources to targets already; leave out --directed")
    ends, notes = end_columns(edges, rules), []
    keys, originals = [id_keys(edges, column) for column in ends], list(ends)
    named = [own + side for own, side in zip(keys, SIDES, strict=True)]
    rules = replace(rules, edge_source=ends[0].name, edge_target=ends[1].name)
    if nodes is None:
        check_first_row(edges, rules)
    else:
        ids = id_column(nodes, rules.id)
        side, nodes = _sides(nodes, id_keys(nodes, ids), keys, [column.name for column in ends])
        if (side < 0).any():
            notes.append(f"left out {(side < 0).sum():,} nodes that are in no edge; a column 'side' would place them")
        rows, rules = np.flatnonzero(side >= 0), replace(rules, id=ids.name)
        nodes, own = nodes.take(rows), qualified(ids.gather(rows), side[rows] == 1)
        absent = [named[at].unique(maintain_order=True).alias(ids.name) for at in range(2) if not (side == at).any()]
        frame = pl.concat([nodes.frame.with_columns(own), *(each.to_frame() for each in absent)], how="diagonal")
        nodes, named, originals = replace(nodes, frame=frame), [*named, own], [*originals, ids.gather(rows)]
    linked = link(replace(edges, frame=edges.frame.with_columns(named[:2])), nodes, rules)
    if len({each.dtype for each in originals}) > 1:
        originals = [as_text(each) for each in originals]
    known = pl.DataFrame({"key": pl.concat(named), "id": pl.concat(originals)}).unique("key", keep="last")
    ids = known["id"].gather(positions(linked.ids, known["key"]))
    is_target = linked.ids.str.ends_with(SIDES[1]).to_numpy()
    notes.append(f"{(~is_target).sum():,} sources and {is_target.sum():,} targets, with ids of their own")
    return replace(linked, ids=ids, is_target=is_target, notes=[*linked.notes, *notes])


def _sides(nodes: Table, ids: pl.Series, ends: list[pl.Series], names: list[str]) -> tuple[np.ndarray, Table]:
    """0 for a source, 1 for a target and -1 if nothing tells; and the table without a column that said so."""
    if name := nodes.find("side"):
        words = as_words(nodes.column(name)).str.replace_all(r"\s+", "_")
        spellings = [
            [side, folded(own), folded(own).removesuffix("_id")]
            for side, own in zip(("source", "target"), names, strict=True)
        ]
        is_source, is_target = (words.is_in(each) for each in spellings)
        if (at := first(is_source == is_target)) is not None:
            raise nodes.error(at, f"{nodes.columns[name][at]!r} is neither 'source' nor 'target'", name)
        return is_target.to_numpy().astype(int), nodes.without(name)
    for side, own in enumerate(names):
        if folded(own) == folded(ids.name):
            return np.full(len(ids), side), nodes
    is_source, is_target = (ids.is_in(own.implode()) for own in ends)
    if (at := first(is_source & is_target)) is not None:
        problem = (
            f"id {ids[at]!r} is both a source and a target. Name this column {names[0]!r} or {names[1]!r}, "
            "or add a column 'side' that holds 'source' or 'target'"
        )
        raise nodes.error(at, problem, ids.name)
    return np.where(is_source.to_numpy(), 0, np.where(is_target.to_numpy(), 1, -1)), nodes
