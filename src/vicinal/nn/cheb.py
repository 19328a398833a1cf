"""ChebNet's convolution."""

import torch
from torch import Tensor

from vicinal import ops
from vicinal.errors import check_choice
from vicinal.graph import Graph
from vicinal.graph.graph import inverse_power
from vicinal.graph.memo import memoised
from vicinal.nn.base import Convolution, check_positive, glorot, zeros
from vicinal.ops.sparse import check_rows
from vicinal.spectral.laplacians import KINDS


class ChebConv(Convolution):
    """Chebyshev convolution (Defferrard, Bresson & Vandergheynst, NeurIPS 2016, arXiv:1606.09375).

        Y = sum over k < terms of T_k(2 L / lambda_max - I) X W_k + b

    It reaches ``terms - 1`` hops. L is I - D^-1/2 A D^-1/2, I - D^-1 A (``"random_walk"``) or D - A
    (``"combinatorial"``), with in-degrees if the graph is directed. ``lambda_max`` defaults to 2, or for D - A to
    twice the greatest degree in each connected component, so that no graph's output depends on its batch.
    """

    one_hop = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        terms: int = 3,
        *,
        laplacian: str = "symmetric",
        lambda_max: float | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__(in_features, out_features)
        check_positive(terms=terms)
        check_choice("laplacian", laplacian, KINDS)
        self.laplacian, self.lambda_max = laplacian, lambda_max
        self.weight = glorot(terms, in_features, out_features)
        self.bias = zeros(out_features) if bias else None

    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        check_rows(x, graph.n_nodes, "x")
        return ops.chebyshev_sum(_rescaled(graph, self.laplacian, self.lambda_max), x, self.weight, self.bias)


@memoised
def _rescaled(graph: Graph, kind: str, lambda_max: float | None) -> Graph:
    graph.check_square("ChebConv")
    graph.check_not_negative()
    degree = graph.matrix.row_sums()
    if kind != "combinatorial":
        scale = 2 / (lambda_max or 2)
        return Graph(graph.normalized(kind).matrix.plus_diagonal(torch.full_like(degree, scale - 1), -scale))
    if lambda_max is None:
        from scipy.sparse.csgraph import connected_components  # slow to import

        component = torch.from_numpy(connected_components(graph.to_scipy(), directed=False)[1]).long().to(degree.device)
        scales = inverse_power(torch.zeros_like(degree).scatter_reduce(0, component, degree, "amax")[component], -1)
    else:
        scales = torch.full_like(degree, 2 / lambda_max)
    return Graph(graph.matrix.plus_diagonal(scales * degree - 1, -scales[graph.edges()[1]]))
