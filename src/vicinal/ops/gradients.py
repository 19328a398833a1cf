"""The sparse primitives with their gradients. Operands are checked matrices of one type.

A sum's gradients are again sparse products: an SpMM on the transpose for the features and an SDDMM for the
entries. They are written with the differentiable functions here, so second derivatives follow.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from vicinal.graph import Pattern, SparseMatrix
from vicinal.ops import dispatch


def sparse_sum(matrix: SparseMatrix, x: Tensor, add: Tensor | None = None) -> Tensor:
    """``matrix @ x + add``."""
    product = _SparseSum.apply if torch.is_grad_enabled() else _sum
    return product(matrix, matrix.values_like(x), x, add)


def _sum(matrix: SparseMatrix, values: Tensor | None, x: Tensor, add: Tensor | None) -> Tensor:
    pattern = matrix.pattern.to(x.device)
    return dispatch.spmm(pattern.indptr, pattern.indices, values, x, add)


def sparse_max(matrix: SparseMatrix, x: Tensor) -> Tensor:
    return _SparseMax.apply(matrix.pattern, matrix.values_like(x), x)


def sampled_product(pattern: Pattern, by_row: Tensor, by_column: Tensor) -> Tensor:
    return _SampledProduct.apply(pattern, by_row, by_column)


def gradient_of_addend(grad: Tensor, n_dims: int) -> Tensor:
    return grad if n_dims == 2 else grad.sum(0)


class _SparseSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, values: Tensor | None, x: Tensor, add: Tensor | None) -> Tensor:
        ctx.matrix, ctx.add_dims = matrix, 0 if add is None else add.dim()
        ctx.save_for_backward(x if matrix.requires_grad else None)
        return _sum(matrix, values, x, add)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _, for_values, for_x, for_add = ctx.needs_input_grad
        return (
            None,
            sampled_product(ctx.matrix.pattern, grad, ctx.saved_tensors[0]) if for_values else None,
            sparse_sum(ctx.matrix.T, grad) if for_x else None,
            gradient_of_addend(grad, ctx.add_dims) if for_add else None,
        )


class _SampledProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, by_row: Tensor, by_column: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(by_row, by_column)
        pattern = pattern.to(by_row.device)
        return dispatch.sddmm(pattern.indptr, pattern.indices, by_row, by_column)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (by_row, by_column), matrix = ctx.saved_tensors, SparseMatrix(ctx.pattern, grad)
        _, for_rows, for_columns = ctx.needs_input_grad
        return (
            None,
            sparse_sum(matrix, by_column) if for_rows else None,
            sparse_sum(matrix.T, by_row) if for_columns else None,
        )


class _SparseMax(torch.autograd.Function):
    """Where several entries tie, the first takes the whole gradient."""

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor | None, x: Tensor) -> Tensor:
        ctx.pattern, pattern = pattern, pattern.to(x.device)
        out, winners = dispatch.spmm_max(pattern.indptr, pattern.indices, values, x)
        ctx.save_for_backward(values, x if values is not None and values.requires_grad else None, winners)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (values, x, winners), (_, for_values, for_x) = ctx.saved_tensors, ctx.needs_input_grad
        grad_values = grad_x = None
        # An empty row's winner is -1, which picks an extra entry at the end.
        if for_values:
            sources = torch.nn.functional.pad(ctx.pattern.to(grad.device).indices, (0, 1), value=x.shape[0])
            won = torch.nn.functional.pad(x, (0, 0, 0, 1)).gather(0, sources[winners].long())
            grad_values = grad.new_zeros(len(sources)).index_put_((winners,), grad * won, accumulate=True)[:-1]
        if for_x:
            if values is not None:
                grad = grad * torch.nn.functional.pad(values, (0, 1))[winners]
            transposed, origins = ctx.pattern.transposed()
            transposed, origins = transposed.to(grad.device), origins.to(grad.device)
            grad_x = dispatch.route_to_winners(transposed.indptr, transposed.indices, origins, grad, winners)
        return None, grad_values, grad_x
