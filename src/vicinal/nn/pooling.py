"""Pooling over the clusters of a coarsened graph."""

from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.graph import Graph
from vicinal.graph.memo import memoised
from vicinal.nn.base import check_positive


class GraclusPool(Module):
    """Pool over Graclus clusters of up to 2**levels nodes. It returns the pooled features and the coarser graph.

    The graph remembers its coarsening. ChebNet's fake nodes are not needed: a cluster reduces only its real members.
    """

    def __init__(self, levels: int = 1, reduce: str = "max", *, seed: int = 0) -> None:
        super().__init__()
        check_positive(levels=levels)
        self.levels, self.reduce, self.seed = levels, reduce, seed

    def forward(self, x: Tensor, graph: Graph) -> tuple[Tensor, Graph]:
        assignment, coarse = _coarsened(graph, self.levels, self.seed)
        return ops.spmm(assignment, x, self.reduce), coarse


@memoised
def _coarsened(graph: Graph, levels: int, seed: int) -> tuple[Graph, Graph]:
    from vicinal.graph.coarsening import coarsen  # loads Numba

    coarsening = coarsen(graph, levels, seed=seed)
    return coarsening.assignment, coarsening.graph
