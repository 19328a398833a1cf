"""What the samplers share: seeding, and working ahead of the training step."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.graph.arrays import as_indices
from vicinal.graph.pattern import MAX_SIZE
from vicinal.jit import inlined
from vicinal.ops.cpu.threads import work_alone
from vicinal.ops.sparse import check_graph
from vicinal.sampling.blocks import Block

Item = TypeVar("Item")
Sample = TypeVar("Sample")
_MOST_THREADS = 6


@dataclass(frozen=True)
class Batch:
    """Run the layers in turn on the blocks, from ``x[nodes]``; the result's first rows are those of the ``targets``."""

    blocks: list[Block]
    nodes: Tensor
    targets: Tensor

    @property
    def n_edges(self) -> int:
        return sum(block.n_edges for block in self.blocks)


class Sampler(ABC, Generic[Sample]):
    """Calling a sampler samples, so it serves as a ``DataLoader``'s ``collate_fn``. Threads may share one."""

    def __init__(self, graph: Graph, seed: int) -> None:
        check_graph(graph)
        graph.check_square(type(self).__name__)
        if graph.requires_grad:
            raise InputError("a sampler cannot pass gradients to the graph's weights")
        self.graph, self._keys = graph, np.random.default_rng(seed)

    @abstractmethod
    def _draw(self, nodes: np.ndarray, key: int) -> Sample: ...

    def sample(self, nodes: Any, key: int | None = None) -> Sample:
        """A new sample for these nodes on each call; or, given a ``key``, always the same one."""
        return self._draw(
            as_indices(nodes, self.graph.n_nodes, "nodes"), self._new_key() if key is None else key % 2**64
        )

    def __call__(self, nodes: Any) -> Sample:
        return self.sample(nodes)

    def batches(self, nodes: Any, batch_size: int, *, shuffle: bool = True) -> Iterator[Sample]:
        """One pass over some nodes. Other threads sample the next batches while the caller trains."""
        check_counts(batch_size=[batch_size])
        nodes, random = as_indices(nodes, self.graph.n_nodes, "nodes"), np.random.default_rng(self._new_key())
        nodes = random.permutation(nodes) if shuffle else nodes
        jobs = ((nodes[start : start + batch_size], new_key(random)) for start in range(0, len(nodes), batch_size))
        return ahead(lambda job: self._draw(*job), jobs)

    def _new_key(self) -> int:
        """A loader's workers get copies of this sampler at every epoch, so their own seeds must tell them apart."""
        worker = torch.utils.data.get_worker_info()
        return new_key(self._keys) ^ (0 if worker is None else worker.seed % 2**62)


def new_key(random: np.random.Generator) -> int:
    return int(random.integers(2**62))


def check_counts(**lists: Iterable[Any]) -> None:
    for name, counts in lists.items():
        for count in counts:
            if not isinstance(count, Integral) or not 1 <= int(count) <= MAX_SIZE:
                raise InputError(f"{name} must be whole numbers of 1 or more, up to {MAX_SIZE:,}, not {count!r}")


def limits(name: str, counts: Iterable[int | None]) -> list[int | None]:
    """One for each hop. None, or -1 as other libraries have it, stands for no limit."""
    counts = [None if count == -1 else count for count in counts]
    check_counts(**{name: [count for count in counts if count is not None]})
    return counts


def ahead(function: Callable[[Item], Sample], items: Iterable[Item]) -> Iterator[Sample]:
    """``map``, with a few results made in advance on the cores that PyTorch may use."""
    n_threads = min(max(torch.get_num_threads() // 2, 1), _MOST_THREADS)
    pending: deque[Future[Sample]] = deque()
    pool = ThreadPoolExecutor(n_threads, "vicinal-sampling", work_alone)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def first_state(key: int) -> np.ndarray:
    return np.random.SeedSequence(key).generate_state(1, np.uint64)


@inlined
def uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """SplitMix64's next state, and a number between 0 and 1 that is neither."""
    state += np.uint64(0x9E3779B97F4A7C15)
    z = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, (np.int64(z >> np.uint64(12)) + 0.5) * 2.0**-52


@inlined
def below(state: np.uint64, limit: int) -> tuple[np.uint64, Any]:
    """The next state, and a whole number from 0 up to ``limit``."""
    state, share = uniform(state)
    return state, np.int64(share * limit)
