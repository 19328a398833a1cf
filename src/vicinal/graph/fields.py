"""PATCHY-SAN's receptive fields (Niepert, Ahmed & Kutzkov, ICML 2016, arXiv:1605.05273)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vicinal.errors import InputError, check_choice
from vicinal.graph.arrays import as_array
from vicinal.graph.batch import GraphBatch, as_batch
from vicinal.graph.canonical import canonical_order, canonical_orders, renumbered
from vicinal.graph.colouring import mixed, row_ranks
from vicinal.graph.graph import Graph
from vicinal.graph.labelings import LABELINGS
from vicinal.jit import kernel

MOST_SLOTS = 1 << 30  # graphs x width x size x size
_FIELDS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Fields:
    """Which node and edge each slot holds, numbered within its own graph; -1 for none."""

    nodes: np.ndarray  # (graphs, width, size); slot 0 is the root
    edges: np.ndarray  # (graphs, width, size, size); [a, b] is the edge from slot b to slot a

    def __getitem__(self, graphs: Any) -> Fields:
        return Fields(self.nodes[graphs], self.edges[graphs])

    def node_channels(self, x: Tensor, graphs: Graph) -> Tensor:
        """(graphs, width, size, features), with zeros for the dummies."""
        return _gathered(x, self.nodes, as_batch(graphs).starts)

    def edge_channels(self, features: Tensor, graphs: Graph) -> Tensor:
        """(graphs, width, size, size, features), with zeros where there is no edge."""
        return _gathered(features, self.edges, as_batch(graphs).edge_starts)


def _gathered(rows: Tensor, local: np.ndarray, starts: np.ndarray) -> Tensor:
    if (len(local), len(rows)) != (len(starts) - 1, starts[-1]):
        raise InputError(
            f"these are the fields of {len(local):,} graphs, and need a row for each node or edge of those"
        )
    at = np.where(local < 0, len(rows), (local.T + starts[:-1]).T)
    picked = F.pad(rows, (0, 0, 0, 1)).index_select(0, torch.from_numpy(at.ravel()).to(rows.device))
    return picked.view(*local.shape, rows.shape[1])


def receptive_fields(
    graphs: Graph,
    x: Any = None,
    edges: Any = None,
    *,
    width: int,
    size: int = 10,
    stride: int = 1,
    labeling: str = "wl",
) -> Fields:
    """The fields of a graph, or of each one in a batch, given the nodes' and the edges' features if they have any.

    The roots are every ``stride``-th node in the order of the ``labeling``, which is computed once, on the whole graph.
    A field holds the first ``size`` nodes by distance to its root and then by labeling. Ties for a place are broken by
    the canonical order of the whole graph with its features, and ties within a field by that of the field. Renumbering
    the nodes therefore leaves the channels exactly as they were.
    """
    batch = as_batch(graphs)
    check_choice("labeling", labeling, LABELINGS)
    if min(width, size, stride) < 1 or batch.n_graphs * width * size * size > MOST_SLOTS:
        raise InputError(
            f"width, size and stride must be 1 or more, and graphs x width x size² at most {MOST_SLOTS:,}; "
            f"these are {batch.n_graphs:,} graphs of width {width:,} and size {size:,}"
        )
    colours = _colours(x, batch.n_nodes, "x", batch.degree(weighted=False).numpy())
    edge_colours = _colours(edges, batch.n_edges, "edges", np.zeros(batch.n_edges, np.int64))
    canonical, order, _ = renumbered(batch, canonical_orders(batch, colours, edge_colours))
    scores = LABELINGS[labeling](canonical, colours[order])
    by_score = np.lexsort((-scores, batch.membership.numpy()))
    ranked, old_node, old_edge = renumbered(batch, order[by_score])  # now the lower number always wins

    shape, pattern = (batch.n_graphs * width, size), ranked.matrix.pattern
    nodes, ties, slots = np.full(shape, -1, np.int32), np.zeros(shape, np.int32), np.full((*shape, size), -1, np.int32)
    places = np.arange(width) * stride
    roots = np.where(places < batch.sizes[:, None], batch.starts[:-1, None] + places, -1).ravel()
    _grow(roots, pattern.indptr.numpy(), pattern.indices.numpy(), scores[by_score], nodes, ties, slots)
    for start in range(0, len(roots), _FIELDS_AT_ONCE):
        part = slice(start, start + _FIELDS_AT_ONCE)
        _break_ties(nodes[part], ties[part], slots[part], colours[old_node], edge_colours[old_edge])
    return Fields(_local(nodes, old_node, batch, False, width), _local(slots, old_edge, batch, True, width))


def _colours(features: Any, count: int, name: str, otherwise: np.ndarray) -> np.ndarray:
    if features is None:
        return otherwise
    rows = as_array(features)
    if rows.ndim != 2 or len(rows) != count:
        raise InputError(f"{name} must be a matrix of {count:,} rows, not of shape {rows.shape}")
    return row_ranks(rows)


def _local(slots: np.ndarray, old: np.ndarray, batch: GraphBatch, of_edges: bool, width: int) -> np.ndarray:
    starts = batch.edge_starts if of_edges else batch.starts
    within = np.append(old - np.repeat(starts[:-1], np.diff(starts)), -1).astype(np.int32)
    return within[slots].reshape(batch.n_graphs, width, *slots.shape[1:])


@kernel
def _grow(roots: Any, indptr: Any, indices: Any, scores: Any, nodes: Any, ties: Any, slots: Any) -> None:
    """Fill each field ring by ring, number its runs of tied nodes from 1, and find the edges among its nodes."""
    size = nodes.shape[1]
    for at in range(len(roots)):
        if roots[at] < 0:
            continue
        field, ring, count = nodes[at], 0, 1
        field[0], ties[at, 0] = roots[at], 1
        while ring < count < size:
            inner, ring = ring, count
            for member in field[inner:ring]:
                for node in indices[indptr[member] : min(indptr[member + 1], indptr[member] + size)]:
                    place, is_new = ring, True
                    for slot in range(count):
                        is_new &= field[slot] != node
                        place += slot >= ring and field[slot] < node
                    if is_new and place < size:
                        count = min(count + 1, size)
                        for slot in range(count - 1, place, -1):
                            field[slot] = field[slot - 1]
                        field[place] = node
            for slot in range(ring, count):
                ties[at, slot] = ties[at, slot - 1] + (slot == ring or scores[field[slot]] != scores[field[slot - 1]])
        for a in range(count):
            for b in range(count):
                low, high = indptr[field[a]], indptr[field[a] + 1]
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if indices[middle] < field[b] else (low, middle)
                if low < indptr[field[a] + 1] and indices[low] == field[b]:
                    slots[at, a, b] = low


def _break_ties(nodes: np.ndarray, ties: np.ndarray, slots: np.ndarray, colours: Any, edge_colours: Any) -> None:
    """Sort tied slots by their canonical place in the field. Fields that look alike are solved once."""
    tied = np.flatnonzero(((ties[:, 1:] == ties[:, :-1]) & (ties[:, 1:] > 0)).any(1))
    keys = ties[tied].astype(np.int64) << 32 | np.append(colours, 0)[nodes[tied]]
    links, size = np.append(edge_colours, -1)[slots[tied]], nodes.shape[1]
    looks = np.column_stack([keys, links.reshape(len(tied), size * size)])
    names = mixed(mixed(looks) + np.arange(looks.shape[1], dtype=np.uint64)).sum(1)
    _, examples, kind = np.unique(names, return_index=True, return_inverse=True)
    orders = np.tile(np.arange(size), (len(examples), 1))
    for order, key, link, tie in zip(orders, keys[examples], links[examples], ties[tied[examples]], strict=True):
        count, (target, source) = np.count_nonzero(tie), np.nonzero(link >= 0)
        order[:count] = sorted(canonical_order(source, target, key[:count], link[target, source]), key=tie.item)
    order, field = orders[kind], tied[:, None]
    nodes[tied], slots[tied] = nodes[field, order], slots[field[:, None], order[:, :, None], order[:, None]]
