"""The basic message-passing layer."""

from torch import Tensor

from vicinal import ops
from vicinal.errors import check_choice
from vicinal.graph import Graph
from vicinal.graph.ranking import KEYS, strongest, strongest_by_name
from vicinal.nn.base import Convolution, check_positive, glorot, zeros
from vicinal.nn.linear import MLP

_NORMALISATIONS = {"mean": "random_walk", "symmetric": "symmetric"}
_WEIGHTED = ("weighted_sum", *_NORMALISATIONS)
_NOT_LINEAR = ("max", "min", "product")


class GraphConv(Convolution):
    """Aggregate and update (Gilmer et al., ICML 2017, arXiv:1704.01212; Morris et al., AAAI 2019, arXiv:1810.02244).

        y_i = x_i W_self + z_i W + b

    ``aggregate`` says what z_i is. These use the edges' weights: ``"weighted_sum"``, ``"mean"`` and ``"symmetric"``
    (the sum of A_ij x_j / sqrt(d_i d_j)). These do not: ``"sum"``, ``"max"``, ``"min"``, ``"product"`` and
    ``"deep_sets"`` (an MLP of the sum of an MLP of each neighbour). ``tied`` makes W_self the same as W.

    ``select`` keeps only that many neighbours: those of greatest ``key``, which is ``"degree"``, ``"weight"``, or a
    value for each edge passed as ``layer(x, graph, key)``. Neighbours that tie for the last places share them; a
    maximum, minimum or product takes in all of those.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        aggregate: str = "weighted_sum",
        *,
        tied: bool = False,
        select: int | None = None,
        key: str = "degree",
        bias: bool = True,
    ) -> None:
        super().__init__(in_features, out_features)
        check_choice("aggregate", aggregate, ("sum", *_WEIGHTED, *_NOT_LINEAR, "deep_sets"))
        check_choice("key", key, KEYS)
        check_positive(select=1 if select is None else select)
        self.aggregate, self.select, self.key = aggregate, select, key
        self.uses_weights = aggregate in _WEIGHTED or (select is not None and key == "weight")
        self.one_hop = select is None
        self.weight = glorot(in_features, out_features)
        self.self_weight = None if tied else glorot(in_features, out_features)
        self.bias = zeros(out_features) if bias else None
        if aggregate == "deep_sets":
            self.inner = MLP(in_features, out_features, out_features)
            self.outer = MLP(out_features, out_features, in_features)

    def forward(self, x: ops.Features, graph: Graph, key: Tensor | None = None) -> Tensor:
        own = ops.linear(
            ops.target_rows(graph, x), self.weight if self.self_weight is None else self.self_weight, self.bias
        )
        graph = graph if self.uses_weights else self.without_weights(graph)
        if self.select is not None:
            arguments = graph, self.select, self.key if key is None else key, self.aggregate in _WEIGHTED
            graph = (strongest_by_name if key is None else strongest)(*arguments)
        if self.aggregate in _NOT_LINEAR:
            return ops.linear(
                ops.spmm(graph.with_weights(None), ops.dense(x, self.weight), self.aggregate), self.weight, own
            )
        if self.aggregate == "deep_sets":
            return ops.linear(self.outer(ops.spmm(graph, self.inner(x))), self.weight, own)
        if self.aggregate in _NORMALISATIONS:
            graph = graph.normalized(_NORMALISATIONS[self.aggregate])
        return ops.propagate(graph, x, self.weight, own)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, aggregate={self.aggregate!r}"
