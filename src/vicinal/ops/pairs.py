"""Operations on any pairs of nodes, linked or not."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph import Graph, Pattern
from vicinal.graph.arrays import as_numbers
from vicinal.graph.memo import untraced
from vicinal.ops import dispatch
from vicinal.ops.gradients import sampled_product


@untraced
def pair_dot(left: Tensor, right: Tensor, source: Any, target: Any) -> Tensor:
    """``left[source[p]] . right[target[p]]`` for each pair p, with no array of pairs by features."""
    _check_sides(left, right)
    source, target = as_numbers(source, len(left), "source"), as_numbers(target, len(right), "target")
    if len(source) != len(target):
        raise InputError(f"source has {len(source):,} entries but target has {len(target):,}")
    by_source, order = Pattern.of(np.arange(len(source) + 1), source, len(left)).transposed()
    places = np.empty(len(source), np.int64)
    places[order.numpy()] = np.arange(len(source))
    pattern, wide = Pattern.of(by_source.indptr.numpy(), target.take(order.numpy()), len(right)), dispatch.widened(left)
    return sampled_product(pattern, wide, right.to(wide).view_as(right)).gather(
        0, torch.from_numpy(places).to(left.device)
    )


def product_and_sum(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Of two matrices of one shape. PyTorch's own would spend most of their time first touching new memory."""
    return _ProductAndSum.apply(a, b) if dispatch.is_tuned(a) and not torch.compiler.is_compiling() else (a * b, a + b)


class _ProductAndSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(a, b)
        return torch.mul(a, b, out=dispatch.empty_like(a)), torch.add(a, b, out=dispatch.empty_like(a))

    @staticmethod
    def backward(ctx: Any, of_product: Tensor, of_sum: Tensor) -> tuple[Tensor, ...]:
        return tuple(
            torch.addcmul(
                of_sum, of_product, other, out=None if torch.is_grad_enabled() else dispatch.empty_like(other)
            )
            for other in ctx.saved_tensors[::-1]
        )


def top_pairs(left: Tensor, right: Tensor, k: int, barred: Graph | None = None) -> tuple[Tensor, Tensor]:
    """For each row of ``left``, the ``k`` greatest dot products with rows of ``right``, and which rows those are.

    ``barred`` leads from the rows of ``right`` to those of ``left`` that must not have them. Where too few are left,
    the rest are -inf and -1. It runs on the CPU, a tile at a time, and passes no gradient.
    """
    _check_sides(left, right)
    barred = Graph.from_edges([], [], len(right), n_targets=len(left)) if barred is None else barred
    if k < 1 or barred.matrix.shape != (len(left), len(right)):
        raise InputError(
            f"top_pairs needs k of 1 or more, and a graph from {len(right):,} sources to {len(left):,} targets"
        )
    sides = (each.detach().to("cpu", torch.float32).contiguous() for each in (left, right))
    return dispatch.tuned().top_pairs(*sides, k, barred.matrix.pattern)


def _check_sides(left: Tensor, right: Tensor) -> None:
    if left.dim() != 2 or left.shape[1:] != right.shape[1:]:
        raise InputError(f"expected two matrices of one width, not {tuple(left.shape)} and {tuple(right.shape)}")
