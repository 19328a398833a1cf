"""Chebyshev polynomials of a graph's matrix, applied to signals."""

from collections.abc import Iterator

import torch
from torch import Tensor

from vicinal.graph import Graph
from vicinal.ops.features import Features, as_features, linear
from vicinal.ops.signals import side_by_side
from vicinal.ops.sparse import spmm


def _sign(k: int) -> int:
    """+, +, -, -, +, +... With these signs the recurrence only ever adds, which a sparse product does for free."""
    return 1 - 2 * (k // 2 % 2)


def chebyshev_terms(operator: Graph, x: Tensor, n_terms: int) -> Iterator[tuple[int, Tensor]]:
    """Yield ``(sign, term)`` such that ``sign * term`` is T_k(operator) x, for k from 0."""
    before, term = None, x
    for k in range(n_terms):
        if k:
            before, term = term, spmm(operator, term, scale=min(k, 2) * _sign(k) * _sign(k - 1), add=before)
        yield _sign(k), term


def chebyshev_sum(operator: Graph, x: Features, weights: Tensor, add: Tensor | None = None) -> Tensor:
    """The sum of T_k(operator) x weights[k], plus ``add``, with the sparse products on the narrower side."""
    x, (n_terms, n_in, n_out) = as_features(x), weights.shape
    if isinstance(x, Tensor) and 4 * n_in <= n_out:  # one product, as each would rewrite the whole result
        signs, terms = zip(*chebyshev_terms(operator, x, n_terms), strict=True)
        return linear(
            side_by_side([*terms]), torch.cat([sign * each for sign, each in zip(signs, weights, strict=True)]), add
        )
    if isinstance(x, Tensor) and n_in <= n_out:
        for (sign, term), weight in zip(chebyshev_terms(operator, x, n_terms), weights, strict=True):
            add = linear(term, sign * weight, add)
        assert add is not None
        return add
    later, last = None, None  # Clenshaw's recurrence, from the highest term down
    for k in reversed(range(n_terms)):
        term = linear(x, _sign(k) * weights[k], later)
        if last is not None:
            term = spmm(operator, last, scale=min(k + 1, 2) * _sign(k) * _sign(k + 1), add=term)
        later, last = last, term
    return term if add is None else term + add
