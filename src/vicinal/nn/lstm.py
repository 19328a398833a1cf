"""An LSTM that reads each node's neighbours."""

import torch
from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.graph import Graph
from vicinal.graph.memo import untraced
from vicinal.nn.base import each_signal, glorot
from vicinal.nn.linear import Linear
from vicinal.ops.random import generator
from vicinal.ops.sparse import check_rows


class NeighbourLSTM(Module):
    """The last state of an LSTM run over each node's neighbours, or 0 where there are none.

    Training takes the neighbours in random order. Evaluation sorts them by the mean of their gate inputs, so that
    the result does not depend on how nodes are numbered. Gates are ordered as in ``torch.nn.LSTM``.
    """

    def __init__(self, in_features: int, hidden: int) -> None:
        super().__init__()
        self.input = Linear(in_features, 4 * hidden)
        self.recurrent = glorot(hidden, 4 * hidden)

    @untraced
    @each_signal
    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        check_rows(x, graph.n_nodes, "x")
        inputs = self.input(x)
        if self.training:
            keys = torch.rand(graph.n_edges, generator=generator())
        else:
            keys = inputs.detach().mean(1).cpu()[graph.edges()[0]]
        sources, step_sizes, rank = _schedule(graph, keys)
        state = cell = inputs.new_zeros(graph.n_targets, len(self.recurrent))
        finished = []
        # Unlike indexing, index_select sums its gradient in a fixed order on a CPU.
        for step in inputs.index_select(0, sources.to(inputs.device)).split(step_sizes):
            finished.append(state[len(step) :])
            enter, forget, update, leave = (step + state[: len(step)] @ self.recurrent).chunk(4, dim=-1)
            cell = forget.sigmoid() * cell[: len(step)] + enter.sigmoid() * update.tanh()
            state = leave.sigmoid() * cell.tanh()
        return torch.cat([state, *reversed(finished)])[rank.to(inputs.device)]


def _schedule(graph: Graph, keys: Tensor) -> tuple[Tensor, list[int], Tensor]:
    """The sources to read, step after step; how many in each step; and each target's place within a step.

    Targets are ranked by falling degree, so those still reading are always the first.
    """
    (source, target), degree = graph.edges(), graph.degree(weighted=False)
    by_key = keys.argsort(stable=True)
    source = source[by_key[target[by_key].argsort(stable=True)]]
    step = torch.arange(graph.n_edges) - (degree.cumsum(0) - degree)[target]
    rank = degree.argsort(descending=True, stable=True).argsort()
    return source[(step * graph.n_targets + rank[target]).argsort()], step.bincount(minlength=1).tolist(), rank
