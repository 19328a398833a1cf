"""Order each node's incoming edges by a key, without letting node numbers break ties."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vicinal.errors import InputError, check_choice
from vicinal.graph.graph import Graph
from vicinal.graph.matrix import SparseMatrix
from vicinal.graph.memo import memoised, untraced
from vicinal.graph.pattern import Pattern

KEYS = ("degree", "weight")


@dataclass(frozen=True)
class _Ties:
    """Runs of edges with one target and one key, by target and then by falling key."""

    of_edge: Tensor
    target: Tensor
    first_rank: Tensor
    size: Tensor


def _ties(graph: Graph, key: str | Tensor) -> _Ties:
    source, target = graph.edges()
    if isinstance(key, str):
        check_choice("key", key, KEYS)
        graph.check_square(f"the key {key!r}")
        key = graph.matrix.dense_values() if key == "weight" else graph.degree(weighted=False)[source]
    if key.shape != (graph.n_edges,):
        raise InputError(
            f"a key needs a value for each of {graph.n_edges:,} edges; see ops.gather for one on the nodes"
        )
    key = key.detach().cpu()
    order = key.argsort(descending=True, stable=True)
    order = order[target[order].argsort(stable=True)]
    starts_run = torch.ones(graph.n_edges, dtype=torch.bool)
    starts_run[1:] = (target[1:] != target[:-1]) | (key[order[1:]] != key[order[:-1]])
    starts, of_edge = starts_run.nonzero().flatten(), torch.empty_like(order)
    of_edge[order] = starts_run.cumsum(0) - 1
    size = starts.diff(append=torch.tensor([graph.n_edges]))
    return _Ties(of_edge, target[starts], starts - graph.matrix.pattern.indptr[target[starts]], size)


@untraced
def strongest(graph: Graph, k: int, key: str | Tensor, keep_weights: bool) -> Graph:
    """Each node's ``k`` incoming edges of greatest key. Edges that tie for the last places share them by weight."""
    ties, (source, target) = _ties(graph, key), graph.edges()
    share = ((k - ties.first_rank) / ties.size.double()).clamp(0, 1)[ties.of_edge]
    kept, weight = share > 0, graph.matrix.dense_values()
    pattern = Pattern.from_sorted(target[kept].numpy(), source[kept].numpy(), graph.matrix.shape)
    return Graph(SparseMatrix(pattern, (weight * share.to(weight) if keep_weights else share)[kept]))


@untraced
def ranked_slots(graph: Graph, k: int, key: str | Tensor) -> list[Graph]:
    """Graphs that in turn carry each node's r-th neighbour to row ``node * k + r``; tied ones arrive as their mean."""
    ties, source = _ties(graph, key), graph.edges()[0]
    is_placed = ties.first_rank < k
    target, first_rank, size = ties.target[is_placed], ties.first_rank[is_placed], ties.size[is_placed]
    edges = is_placed[ties.of_edge]
    tie_of_edge = (is_placed.cumsum(0) - 1)[ties.of_edge[edges]]
    means = Graph.from_edges(
        source[edges], tie_of_edge, graph.n_nodes, 1 / size[tie_of_edge].double(), n_targets=len(size)
    )
    n_places = (k - first_rank).minimum(size)
    tie = torch.repeat_interleave(n_places)
    rank = first_rank[tie] + torch.arange(len(tie)) - (n_places.cumsum(0) - n_places)[tie]
    return [means, Graph.from_edges(tie, target[tie] * k + rank, len(size), n_targets=graph.n_targets * k)]


# A named key belongs to the graph, and so does what follows from it.
strongest_by_name, ranked_slots_by_name = memoised(strongest), memoised(ranked_slots)
