"""GraphSAGE's neighbour sampling (Hamilton, Ying & Leskovec, NeurIPS 2017, arXiv:1706.02216)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from vicinal.errors import InputError
from vicinal.graph import Graph, Pattern, SparseMatrix
from vicinal.graph.pattern import offsets
from vicinal.jit import inlined, kernel
from vicinal.ops.cpu import simd
from vicinal.sampling.base import Batch, Sampler, below, first_state, limits, uniform
from vicinal.sampling.blocks import Block
from vicinal.sampling.numbering import Numbering, numbering_of

_MOST_FOR_FLOYD = 48  # his method compares each draw with all before it


class NeighborSampler(Sampler[Batch]):
    """For each hop, first hop first, at most so many of each node's incoming edges; -1 or None takes them all.

    Edges are drawn uniformly or ``by_weight``, and with ``replace`` exactly so many times. Each kept edge weighs what
    makes the weighted sum unbiased, and a block knows its nodes' degrees in the whole graph.
    """

    def __init__(
        self,
        graph: Graph,
        fanouts: Sequence[int | None],
        seed: int = 0,
        *,
        replace: bool = False,
        by_weight: bool = False,
    ) -> None:
        super().__init__(graph, seed)
        self.fanouts, self.replace, self.by_weight = limits("fanouts", fanouts), replace, by_weight and graph.weighted
        if self.by_weight:
            graph.check_not_negative()

    def _draw(self, nodes: np.ndarray, key: int) -> Batch:
        state, blocks = first_state(key), []
        with numbering_of(self.graph.n_nodes, nodes) as numbering:
            if len(numbering.nodes) < len(nodes):
                raise InputError(f"nodes holds {np.bincount(nodes).argmax()} more than once")
            for fanout in self.fanouts:
                blocks.append(self._hop(numbering, fanout, state))
            return Batch(blocks[::-1], torch.from_numpy(numbering.nodes), torch.from_numpy(nodes.copy()))

    def _hop(self, numbering: Numbering, fanout: int | None, state: np.ndarray) -> Block:
        graph, pattern = self.graph, self.graph.matrix.pattern
        first, degrees = np.empty((2, len(numbering.nodes)), np.int64)
        _extents(pattern.indptr.numpy(), numbering.nodes, first, degrees)
        most = degrees if fanout is None else np.minimum(degrees, fanout)
        starts, weights = offsets(most), graph.matrix.values
        entries, factors = np.empty(starts[-1], np.int32), np.empty(starts[-1] * (fanout is not None), np.float32)
        if fanout is not None and (self.replace or self.by_weight):
            given = weights.numpy(force=True) if self.by_weight and weights is not None else np.empty(0)
            draw = _with_replacement if self.replace else _by_weight
            draw(
                first,
                degrees,
                fanout,
                given,
                state,
                np.empty(min(fanout, degrees.max(initial=0)) + 1),
                starts,
                entries,
                factors,
            )
            entries, factors = entries[: starts[-1]], factors[: starts[-1]]
        else:
            _uniformly(first, degrees, state, starts, entries, factors)
        sources = numbering.add(pattern.indices.numpy(), entries)
        numbers, values = torch.from_numpy(entries), None if fanout is None else torch.from_numpy(factors)
        if weights is not None:
            own = weights.index_select(0, numbers.to(weights.device)).cpu()
            values = own if values is None else own * values
        matrix = SparseMatrix(Pattern.of(starts, sources, len(numbering.nodes)), values)
        return Block(matrix, graph.whole_degrees(numbering.nodes), edge_numbers=numbers, has_weights=graph.weighted)


@kernel
def _extents(indptr: Any, nodes: Any, first: Any, degrees: Any) -> None:
    for at in range(len(nodes)):
        simd.prefetch(indptr, nodes[min(at + 32, len(nodes) - 1)], 1)
        first[at] = indptr[np.uint64(nodes[at])]
        degrees[at] = indptr[np.uint64(nodes[at] + 1)] - first[at]


@kernel
def _uniformly(first: Any, degrees: Any, state: Any, starts: Any, entries: Any, factors: Any) -> None:
    random = state[0]
    for row in range(len(first)):
        at: Any
        start, stop, degree, entry = np.uint64(starts[row]), np.uint64(starts[row + 1]), degrees[row], first[row]
        count = np.int64(stop - start)
        if count == degree:
            for at in range(start, stop):
                entries[at], entry = entry, entry + 1
        elif degree < 64:  # the bits of one word say which are taken
            taken, at = 0, start
            for last in range(degree - count, degree):
                random, place = below(random, last + 1)
                place += (last - place) * (taken >> place & 1)
                entries[at], taken, at = entry + place, taken | 1 << place, at + np.uint64(1)
        elif count <= _MOST_FOR_FLOYD:
            for at in range(start, stop):
                last = degree - np.int64(stop - at)
                random, place = below(random, last + 1)
                for earlier in range(start, at):
                    place = last if entries[earlier] == entry + place else place
                entries[at] = entry + place
        else:
            for place in range(degree):
                random, share = uniform(random)
                if share * (degree - place) < count:
                    entries[np.int64(stop) - count], count = entry + place, count - 1
        if len(factors):
            for at in range(start, stop):
                factors[at] = np.float32(degree) / np.float32(stop - start)
    state[0] = random


@inlined
def _weight(weights: Any, entry: int) -> float:
    return weights[entry] if len(weights) else 1.0


@kernel
def _with_replacement(
    first: Any,
    degrees: Any,
    fanout: int,
    weights: Any,
    state: Any,
    scratch: Any,
    starts: Any,
    entries: Any,
    factors: Any,
) -> None:
    """The draws are made in rising order, so that one pass finds them and repeats lie together."""
    random, count = state[0], 0
    for row in range(len(first)):
        starts[row], entry, total = count, first[row], float(degrees[row])
        if len(weights):
            total = 0.0
            for weight in weights[entry : entry + degrees[row]]:
                total += weight
        beyond, passed, last = 1.0, 0.0, first[row] + degrees[row] - 1
        for left in range(fanout if total > 0 else 0, 0, -1):
            random, share = uniform(random)
            beyond *= share ** (1 / left)
            if not len(weights):
                entry = min(first[row] + np.int64((1 - beyond) * total), last)
            while len(weights) and entry < last and passed + weights[entry] <= (1 - beyond) * total:
                passed, entry = passed + weights[entry], entry + 1
            if count == starts[row] or entries[count - 1] != entry:
                entries[count], factors[count], count = entry, 0, count + 1
            factors[count - 1] += total / fanout / _weight(weights, entry)
    starts[len(first)], state[0] = count, random


@kernel
def _by_weight(
    first: Any, degrees: Any, fanout: int, weights: Any, state: Any, times: Any, starts: Any, entries: Any, factors: Any
) -> None:
    """Each edge waits an exponential time at the rate of its weight, and the earliest are kept.

    The next time to come gives each one's chance of being kept, and so its factor (Cohen & Kaplan, PODC 2007).
    """
    random = state[0]
    for row in range(len(first)):
        chosen, limit = entries[starts[row] : starts[row + 1]], np.inf
        for place in range(degrees[row]):
            random, share = uniform(random)
            time, at = -np.log(share) / weights[first[row] + place], min(place, len(chosen))
            if at == len(chosen):
                limit = min(limit, max(time, times[at - 1]))
                if time >= times[at - 1]:
                    continue
                at -= 1
            while at and times[at - 1] > time:
                times[at], chosen[at], at = times[at - 1], chosen[at - 1], at - 1
            times[at], chosen[at] = time, first[row] + place
        for at in range(len(chosen)):
            factors[starts[row] + at] = 1 if limit == np.inf else -1 / np.expm1(-weights[chosen[at]] * limit)
    state[0] = random
