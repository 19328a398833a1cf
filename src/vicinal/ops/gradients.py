"""The sparse primitives with their gradients. Operands are checked matrices of one type.

A sum's gradients are again sparse products: an SpMM on the transpose for the features and an SDDMM for the
entries. They are written with the differentiable functions here, so second derivatives follow.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from vicinal.graph import Pattern, SparseMatrix
from vicinal.ops import dispatch


def sparse_sum(matrix: SparseMatrix, x: Tensor, add: Tensor | None = None, scale: float = 1.0) -> Tensor:
    """``scale * matrix @ x + add``."""
    product = _SparseSum.apply if torch.is_grad_enabled() else _sum
    return product(matrix, matrix.values_like(x), x, add, float(scale))


def _sum(matrix: SparseMatrix, values: Tensor | None, x: Tensor, add: Tensor | None, scale: float) -> Tensor:
    pattern = matrix.pattern.to(x.device)
    return dispatch.spmm(pattern.indptr, pattern.indices, values, x, add, scale)


def sparse_top(matrix: SparseMatrix, x: Tensor, k: int) -> Tensor:
    """(rows, k, columns)."""
    return _SparseTop.apply(matrix.pattern, matrix.values_like(x), x, k)


def sampled_product(pattern: Pattern, by_row: Tensor, by_column: Tensor) -> Tensor:
    return _SampledProduct.apply(pattern, by_row, by_column)


def gradient_of_addend(grad: Tensor, n_dims: int) -> Tensor:
    return grad if n_dims == 2 else grad.sum(0)


class _SparseSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, matrix: SparseMatrix, values: Tensor | None, x: Tensor, add: Tensor | None, scale: float
    ) -> Tensor:
        ctx.matrix, ctx.scale, ctx.add_dims = matrix, scale, 0 if add is None else add.dim()
        ctx.save_for_backward(x if matrix.requires_grad else None)
        return _sum(matrix, values, x, add, scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _, for_values, for_x, for_add, _ = ctx.needs_input_grad
        return (
            None,
            ctx.scale * sampled_product(ctx.matrix.pattern, grad, ctx.saved_tensors[0]) if for_values else None,
            sparse_sum(ctx.matrix.T, grad, None, ctx.scale) if for_x else None,
            gradient_of_addend(grad, ctx.add_dims) if for_add else None,
            None,
        )


class _SampledProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, by_row: Tensor, by_column: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(by_row, by_column)
        pattern = pattern.to(by_row.device)
        return dispatch.sddmm(pattern.indptr, pattern.indices, by_row[:, None], by_column[:, None], None, 0.0)[:, 0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (by_row, by_column), matrix = ctx.saved_tensors, SparseMatrix(ctx.pattern, grad)
        _, for_rows, for_columns = ctx.needs_input_grad
        return (
            None,
            sparse_sum(matrix, by_column) if for_rows else None,
            sparse_sum(matrix.T, by_row) if for_columns else None,
        )


class _SparseTop(torch.autograd.Function):
    """Where several entries tie for a place, the first takes the whole gradient."""

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor | None, x: Tensor, k: int) -> Tensor:
        ctx.pattern = pattern = pattern.to(x.device)
        out, winners = dispatch.spmm_top(pattern.indptr, pattern.indices, values, x, k)
        ctx.save_for_backward(values, x if values is not None and values.requires_grad else None, winners)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (values, x, winners), (_, for_values, for_x, _) = ctx.saved_tensors, ctx.needs_input_grad
        pattern, grad_values, grad_x = ctx.pattern, None, None
        # An empty place's winner is -1, which picks an extra entry at the end.
        if for_values:
            sources = F.pad(pattern.indices, (0, 1), value=x.shape[0])
            won = F.pad(x, (0, 0, 0, 1)).gather(0, sources[winners].long().flatten(0, 1)).view_as(grad)
            grad_values = grad.new_zeros(len(sources)).index_put_((winners,), grad * won, accumulate=True)[:-1]
        if for_x:
            grad = grad if values is None else grad * F.pad(values, (0, 1))[winners]
            grad_x = dispatch.route_to_winners(pattern.indptr, pattern.indices, grad, winners, pattern.n_columns)
        return None, grad_values, grad_x, None
