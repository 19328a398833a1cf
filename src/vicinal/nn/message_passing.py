"""A layer made of the user's own functions."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.graph import Graph
from vicinal.ops.dispatch import widened
from vicinal.ops.messages import sum_messages


class MessagePassing(Module):
    """Message passing (Gilmer et al., ICML 2017, arXiv:1704.01212), with nothing inspected or generated.

        y_i = update(x_i, aggregate of message(x_j, x_i, *edge_tensors) over the edges j -> i)

    ``message`` gets a row for each edge in every argument, and the tensors that the layer was called with after the
    graph, such as ``graph.weight``. ``aggregate`` names a reduction of ``ops.segment_reduce``, or is a function of
    the messages and the graph. Without ``update`` the aggregate is the output. Any of them may be a module.

    ``edgewise`` promises that each edge's message depends on its own rows alone, so no batch normalisation. A sum on
    the CPU then holds no array of edges by features, and is several times faster.
    """

    def __init__(
        self,
        message: Callable[..., Tensor],
        aggregate: str | Callable[[Tensor, Graph], Tensor] = "sum",
        update: Callable[[Tensor, Tensor], Tensor] | None = None,
        *,
        edgewise: bool = False,
    ) -> None:
        super().__init__()
        self.message, self.aggregate, self.update, self.edgewise = message, aggregate, update, edgewise

    def forward(self, x: Tensor, graph: Graph, *edge_tensors: Tensor) -> Tensor:
        own = ops.dense(ops.target_rows(graph, x), x)
        is_plain = x.is_cpu and x.dim() == 2 and widened(x) is x and not torch.is_autocast_enabled("cpu")
        if self.edgewise and self.aggregate == "sum" and is_plain and graph.n_edges:
            parameters = list(self.message.parameters()) if isinstance(self.message, Module) else []
            gathered = sum_messages(graph, self.message, x, edge_tensors, parameters)
        else:
            gathered = self._aggregated(
                self.message(ops.gather(graph, x), ops.gather(graph, own, "target"), *edge_tensors), graph
            )
        return gathered if self.update is None else self.update(own, gathered)

    def _aggregated(self, messages: Tensor, graph: Graph) -> Tensor:
        if isinstance(self.aggregate, str):
            return ops.segment_reduce(messages.movedim(-2, 0), graph, reduce=self.aggregate).movedim(0, -2)
        return self.aggregate(messages, graph)
