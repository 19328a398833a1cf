"""From the nodes of each graph in a batch to one vector. A graph with no nodes gets zeros."""

from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.errors import check_choice
from vicinal.graph import Graph
from vicinal.graph.batch import gathering
from vicinal.nn.linear import Linear
from vicinal.ops.sparse import REDUCTIONS


class Readout(Module):
    """The ``"sum"``, ``"mean"``, ``"max"``, ``"min"`` or ``"product"`` over each graph's nodes."""

    def __init__(self, reduce: str = "sum") -> None:
        super().__init__()
        check_choice("reduce", reduce, REDUCTIONS)
        self.reduce = reduce

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return ops.spmm(gathering(graph), x, self.reduce)

    def extra_repr(self) -> str:
        return repr(self.reduce)


class AttentionReadout(Module):
    """The sum of softmax(x_i . a) x_i over each graph's nodes (Li et al., ICLR 2016, arXiv:1511.05493)."""

    def __init__(self, in_features: int) -> None:
        super().__init__()
        self.gate = Linear(in_features, 1, bias=False)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        members = gathering(graph)
        return ops.spmm(members, x * ops.segment_softmax(self.gate(x), members))
