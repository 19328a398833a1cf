"""Canonical forms and isomorphism, through igraph's BLISS (Junttila & Kaski, ALENEX 2007)."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from vicinal.errors import InputError, require_extra
from vicinal.graph.arrays import as_array
from vicinal.graph.batch import GraphBatch
from vicinal.graph.colouring import mixed, row_names, row_ranks
from vicinal.graph.graph import Graph
from vicinal.graph.matrix import SparseMatrix

_LEAST_FOR_TWINS = 100


class CanonicalForm(NamedTuple):
    graph: Graph
    order: Tensor  # node k of the form is node order[k] of the graph it was made from


def canonical_form(graph: Graph, labels: Any = None, edge_labels: Any = None) -> CanonicalForm:
    """Renumber a graph so that all that are isomorphic to it, and no others, come out the same.

    Weights count. So do ``labels`` and ``edge_labels``, which hold a value or a row for each node and edge.
    Another release of igraph may choose another form.
    """
    graph.check_square("canonical_form")
    source, target = (end.numpy() for end in graph.edges())
    order = canonical_order(source, target, _ranks(labels, graph.n_nodes, "labels"), _edge_ranks(graph, edge_labels))
    return CanonicalForm(graph.permute(np.array(order, int)), torch.tensor(order, dtype=torch.int64))


def is_isomorphic(
    first: Graph,
    second: Graph,
    labels: tuple[Any, Any] | None = None,
    edge_labels: tuple[Any, Any] | None = None,
) -> bool:
    """Whether renumbering one graph gives the other, with its weights and with the labels given for the two."""
    both = GraphBatch.of([first, second])
    if (first.n_nodes, first.n_edges) != (second.n_nodes, second.n_edges):
        return False
    joined = [None if pair is None else np.concatenate([*map(as_array, pair)]) for pair in (labels, edge_labels)]
    colours, edge_colours = _ranks(joined[0], both.n_nodes, "labels"), _edge_ranks(both, joined[1])
    form, nodes, edges = renumbered(both, canonical_orders(both, colours, edge_colours))
    parts = colours[nodes], edge_colours[edges], *(end.numpy() % max(first.n_nodes, 1) for end in form.edges())
    return all(np.array_equal(part[: len(part) // 2], part[len(part) // 2 :]) for part in parts)


def _ranks(labels: Any, count: int, name: str) -> np.ndarray:
    values = np.zeros(count) if labels is None else as_array(labels)
    if values.ndim not in (1, 2) or len(values) != count:
        raise InputError(f"{name} must have {count:,} rows, not shape {values.shape}")
    return np.unique(values, return_inverse=True)[1] if values.ndim == 1 else row_ranks(values)


def _edge_ranks(graph: Graph, labels: Any) -> np.ndarray:
    weight = graph.matrix.dense_values().detach().cpu().numpy()
    return row_ranks(np.column_stack([weight, _ranks(labels, graph.n_edges, "edge_labels")]))


def as_igraph(n_nodes: int, pairs: Any) -> Any:
    require_extra("igraph", "a canonical order")
    import igraph

    return igraph.GraphBase(n_nodes, pairs, True)


def canonical_order(source: np.ndarray, target: np.ndarray, colours: np.ndarray, edge_colours: np.ndarray) -> list[int]:
    """The nodes of one graph. Only the order of the colours counts, so the graphs beside it change nothing."""
    if len(colours) < _LEAST_FOR_TWINS:
        return _by_bliss(source, target, colours, edge_colours)
    # BLISS takes cubic time over a hub's leaves. Nodes with the same edges are interchangeable, so one stands for all.
    shape, marks = (len(colours), len(colours)), edge_colours + 1.0
    heard, told = (row_names(sp.csr_array((marks, ends), shape)) for ends in ((target, source), (source, target)))
    names = mixed(mixed(mixed(colours) + heard) + told)
    _, examples, kind, counts = np.unique(names, return_index=True, return_inverse=True, return_counts=True)
    kept = (examples[kind[source]] == source) & (examples[kind[target]] == target)
    merged = np.unique(np.column_stack([colours[examples], counts]), axis=0, return_inverse=True)[1]
    order = _by_bliss(kind[source[kept]], kind[target[kept]], merged, edge_colours[kept])
    return np.argsort(np.argsort(order)[kind], kind="stable").tolist()


def _by_bliss(source: np.ndarray, target: np.ndarray, colours: np.ndarray, edge_colours: np.ndarray) -> list[int]:
    n_nodes, pairs = len(colours), zip(source.tolist(), target.tolist(), strict=True)
    keys = [(0, colour) for colour in colours.tolist()]
    if len(edge_colours) and edge_colours.min() < edge_colours.max():  # each edge then passes a node of its colour
        keys += [(1, colour) for colour in edge_colours.tolist()]
        edges = [half for at, (i, j) in enumerate(pairs, n_nodes) for half in ((i, at), (at, j))]
    else:
        edges = list(pairs)
    rank = {key: at for at, key in enumerate(sorted(set(keys)))}
    order = as_igraph(len(keys), edges).canonical_permutation(color=[rank[key] for key in keys])
    return [node for node in order if node < n_nodes]


def each_graph(batch: GraphBatch) -> list[tuple[slice, slice, np.ndarray, np.ndarray]]:
    """Each graph's nodes and edges, and its edges' sources and targets in its own numbering."""
    starts, edge_starts = batch.starts.tolist(), batch.edge_starts.tolist()
    source, target = (end.numpy() - np.repeat(starts[:-1], np.diff(edge_starts)) for end in batch.edges())
    spans = ((slice(*starts[at : at + 2]), slice(*edge_starts[at : at + 2])) for at in range(batch.n_graphs))
    return [(nodes, edges, source[edges], target[edges]) for nodes, edges in spans]


def canonical_orders(batch: GraphBatch, colours: np.ndarray, edge_colours: np.ndarray) -> np.ndarray:
    """The nodes of a batch, graph after graph."""
    order = np.empty(batch.n_nodes, np.int64)
    for nodes, edges, source, target in each_graph(batch):
        order[nodes] = canonical_order(source, target, colours[nodes], edge_colours[edges])
        order[nodes] += nodes.start
    return order


def renumbered(batch: GraphBatch, order: np.ndarray) -> tuple[GraphBatch, np.ndarray, np.ndarray]:
    """The edges under an order that keeps each graph in its place; and each node's and edge's old number."""
    pattern, edges = batch.matrix.pattern.select(order, order)
    matrix = SparseMatrix(pattern, None, batch.matrix.symmetric)
    return GraphBatch(matrix, starts=batch.starts), order, edges.numpy()
