"""A layer made of the user's own functions."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.graph import Graph


class MessagePassing(Module):
    """Message passing (Gilmer et al., ICML 2017, arXiv:1704.01212), with nothing inspected or generated.

        y_i = update(x_i, aggregate of message(x_j, x_i, *edge_tensors) over the edges j -> i)

    ``message`` gets a row for each edge in every argument, and the tensors that the layer was called with after the
    graph, such as ``graph.weight``. ``aggregate`` names a reduction of ``ops.segment_reduce``, or is a function of
    the messages and the graph. Without ``update`` the aggregate is the output. Any of them may be a module.
    """

    def __init__(
        self,
        message: Callable[..., Tensor],
        aggregate: str | Callable[[Tensor, Graph], Tensor] = "sum",
        update: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.message, self.aggregate, self.update = message, aggregate, update

    def forward(self, x: Tensor, graph: Graph, *edge_tensors: Tensor) -> Tensor:
        own = ops.dense(ops.target_rows(graph, x), x)
        messages = self.message(ops.gather(graph, x), ops.gather(graph, own, "target"), *edge_tensors)
        if isinstance(self.aggregate, str):
            gathered = ops.segment_reduce(messages.movedim(-2, 0), graph, reduce=self.aggregate).movedim(0, -2)
        else:
            gathered = self.aggregate(messages, graph)
        return gathered if self.update is None else self.update(own, gathered)
