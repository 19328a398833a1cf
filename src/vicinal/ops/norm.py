"""Batch normalisation, fused with ReLU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from vicinal.ops import dispatch

_MOMENTUM, _EPSILON = 0.1, 1e-5  # PyTorch's


def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    gain: Tensor,
    bias: Tensor,
    *,
    training: bool,
    relu: bool = False,
    counts: Tensor | None = None,
) -> Tensor:
    """As ``torch.nn.functional.batch_norm``, which in training also updates the running ``mean`` and ``variance``.

    ``counts`` says how many equal rows each one stands for.
    """
    fits = x.dim() == 2 and all(
        each.shape == x.shape[1:] and each.dtype == x.dtype for each in (mean, variance, gain, bias)
    )
    fits = fits and (counts is None or (counts.shape == x.shape[:1] and counts.dtype == x.dtype))
    if training and fits and len(x) > 1 and dispatch.is_tuned(x) and not torch.compiler.is_compiling():
        return _BatchNorm.apply(x, mean, variance, gain, bias, relu, x.new_ones(len(x)) if counts is None else counts)
    if training and counts is not None:
        every_row = x.repeat_interleave(counts.long(), 0)
        out = F.batch_norm(every_row, mean, variance, gain, bias, True, _MOMENTUM, _EPSILON)[
            counts.long().cumsum(0) - 1
        ]
    else:
        out = F.batch_norm(x, mean, variance, gain, bias, training, _MOMENTUM, _EPSILON)
    return out.relu() if relu else out


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, mean: Tensor, variance: Tensor, gain: Tensor, bias: Tensor, relu: bool, counts: Tensor
    ) -> Tensor:
        out, statistics = dispatch.tuned().batch_norm(x, counts, mean, variance, gain, bias, relu, _MOMENTUM, _EPSILON)
        ctx.relu = relu
        ctx.save_for_backward(x, counts, statistics)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_x, grad_gain, grad_bias = dispatch.tuned().batch_norm_gradients(grad, *ctx.saved_tensors, ctx.relu)
        return grad_x, None, None, grad_gain, grad_bias, None, None
