"""A node network's exact outputs, within a budget of memory."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from vicinal import memory, ops
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.graph.pattern import ranges
from vicinal.models import Network, NodeNetwork, Recipe
from vicinal.scratch import scratch_array
from vicinal.training.plan import bytes_needed
from vicinal.training.view import View, gathered

CHUNK = 1 << 23  # elements of the sources' features at once


def outputs_for(network: NodeNetwork, view: View, nodes: np.ndarray) -> Callable[[], Tensor]:
    """A function that runs the network for some nodes, doing only the work that they need."""
    field = network.receptive_field(view.seen_by(network).graph, view.rows(nodes))
    inputs = field.inputs(view.x)
    return lambda: network(inputs, field, view.edges)


@torch.no_grad()
def exact_outputs(
    network: NodeNetwork, recipe: Recipe, view: View, nodes: np.ndarray | None, budget: int, *, embedding: bool = False
) -> Tensor:
    """On the CPU, for some distinct nodes or all. With ``embedding``, what the output layer sees."""
    view, device = view.seen_by(network), next(network.parameters()).device
    rows = view.places if nodes is None else view.rows(nodes)
    needed = bytes_needed(recipe, view, network, training=False)
    if needed > budget and isinstance(network, Network) and network.n_hops is not None:
        return _layer_by_layer(network, view, rows, device, embedding)
    if needed > max(budget, memory.installed()):
        raise InputError(
            f"this model's layers reach beyond one hop, so it predicts on the whole graph at once, in about "
            f"{memory.described(needed)}. Models such as sage, gcn and gat predict in chunks"
        )
    view = view.to(device)
    outputs = (network.embedding if embedding else network)(view.x, view.graph, view.edges).cpu()
    return outputs if rows is None else outputs[rows]


def reach(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Some rising nodes with their sources, rising."""
    indptr, indices = graph.matrix.pattern.indptr.numpy(), graph.matrix.pattern.indices.numpy()
    if len(nodes) == graph.n_nodes:
        return nodes
    is_reached = np.zeros(graph.n_nodes, bool)
    is_reached[nodes] = True
    for part in _chunks(graph, nodes, CHUNK // 4):
        is_reached[indices[ranges(indptr[part], indptr[part + 1] - indptr[part])]] = True
    return np.flatnonzero(is_reached)


def _chunks(graph: Graph | None, nodes: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Runs of nodes that, with their edges in a graph, number about ``size``."""
    work = np.ones(len(nodes), np.int64)
    if graph is not None:
        work += graph.matrix.pattern.indptr.numpy()[1:][nodes]
        work -= graph.matrix.pattern.indptr.numpy()[nodes]
    total = np.cumsum(work, out=work)
    return iter(
        np.split(nodes, np.unique(np.searchsorted(total, np.arange(size, total[-1], size)).clip(1)))[: len(nodes)]
    )


def _layer_by_layer(
    network: Network, view: View, rows: np.ndarray | None, device: torch.device, embedding: bool
) -> Tensor:
    """Each stage is computed for the nodes that the next needs, a chunk at a time, and kept in a temporary file."""
    from vicinal.sampling import NeighborSampler
    from vicinal.sampling.base import ahead

    graph, stages = view.graph, network.stages(embedding=embedding)
    wanted = [np.arange(graph.n_nodes) if rows is None else np.sort(rows)]
    for stage in stages[:0:-1]:
        wanted.insert(0, reach(graph, wanted[0]) if stage.takes_block else wanted[0])
    h: ops.Features = view.x
    places: Tensor | None = None
    for stage, nodes in zip(stages, wanted, strict=True):
        sampler = NeighborSampler(graph, [None] * stage.takes_block)

        def inputs(
            part: np.ndarray, sampler: NeighborSampler = sampler, h: ops.Features = h, places: Tensor | None = places
        ) -> tuple:
            batch = sampler.sample(part, 0)
            edges = (
                view.edges is not None and batch.blocks and gathered(view.edges, batch.blocks[0].edge_numbers, device)
            )
            x = gathered(h, batch.nodes if places is None else places[batch.nodes], device)
            return x, *batch.blocks, *([edges] if isinstance(edges, Tensor) else [])

        width = max(h.shape[1] if isinstance(h, Tensor) else h.pattern.n_entries // graph.n_nodes, stage.width)
        result, done = None, 0
        for arguments in ahead(inputs, _chunks(graph if stage.takes_block else None, nodes, max(CHUNK // width, 1))):
            part = stage.compute(*arguments)
            result = (
                torch.from_numpy(scratch_array((len(nodes), part.shape[1]), np.float32)) if result is None else result
            )
            result[done : done + len(part)] = part
            done += len(part)
        assert result is not None
        h, places = result, None
        if len(nodes) < graph.n_nodes:
            places = torch.empty(graph.n_nodes, dtype=torch.int32)
            places[nodes] = torch.arange(len(nodes), dtype=torch.int32)
    assert isinstance(h, Tensor)
    return h if rows is None else h[rows if places is None else places[rows]]
