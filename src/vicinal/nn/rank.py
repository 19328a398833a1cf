"""Fixed weights for neighbours in a fixed order."""

from torch import Tensor

from vicinal import ops
from vicinal.errors import check_choice
from vicinal.graph import Graph
from vicinal.graph.arrays import as_numbers
from vicinal.graph.memo import untraced
from vicinal.graph.ranking import KEYS, ranked_slots, ranked_slots_by_name
from vicinal.nn.base import Convolution, check_positive, glorot, zeros


class RankConv(Convolution):
    """A weight matrix for each place in an ordering of the neighbours, as an image convolution has.

        y_i = x_i W_0 + sum over r = 1..k of x_(r-th neighbour of i) W_r + b

    Neighbours go by falling ``key``: ``"degree"``, ``"weight"``, or a value for each edge passed as ``key=``. Those
    beyond k are cut, and empty places hold 0. Tied neighbours fill their places with their mean, so that node numbers
    decide nothing. ``slots=`` instead gives each edge its place, from 0 to k - 1, such as its direction on a grid.
    """

    one_hop = False

    def __init__(
        self, in_features: int, out_features: int, k: int = 8, *, key: str = "degree", bias: bool = True
    ) -> None:
        super().__init__(in_features, out_features)
        check_positive(k=k)
        check_choice("key", key, KEYS)
        self.k, self.key, self.uses_weights = k, key, key == "weight"
        self.weight = glorot(k + 1, in_features, out_features, summed=True)
        self.bias = zeros(out_features) if bias else None

    def forward(
        self, x: ops.Features, graph: Graph, *, key: Tensor | None = None, slots: Tensor | None = None
    ) -> Tensor:
        graph = graph if self.uses_weights else self.without_weights(graph)
        if slots is not None:
            steps = [_into_slots(graph, slots, self.k)]
        else:
            steps = ranked_slots_by_name(graph, self.k, self.key) if key is None else ranked_slots(graph, self.k, key)
        placed = ops.dense(x, self.weight)
        for step in steps:
            placed = ops.spmm(step, placed)
        placed = placed.unflatten(-2, (graph.n_targets, self.k)).flatten(-2)
        own = ops.linear(ops.target_rows(graph, x), self.weight[0], self.bias)
        return ops.linear(placed, self.weight[1:].flatten(0, 1), own)


@untraced
def _into_slots(graph: Graph, slots: Tensor, k: int) -> Graph:
    source, target = graph.edges()
    places = target.numpy() * k + as_numbers(slots, k, "slots").reshape(graph.n_edges)
    return Graph.from_edges(source, places, graph.n_nodes, n_targets=graph.n_targets * k)
