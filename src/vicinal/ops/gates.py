"""The arithmetic of a gated recurrent unit."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from vicinal.errors import InputError
from vicinal.ops import dispatch
from vicinal.ops.signals import side_by_side

_WORTH_COMPILING = 1 << 15  # elements of the state


def gru_step(
    x: Tensor, h: Tensor, gates_of: Callable[[Tensor], Tensor], candidate_of: Callable[[Tensor], Tensor]
) -> Tensor:
    """``u * h + (1 - u) * tanh(candidate_of([x | r * h]))``, where ``r, u = sigmoid(gates_of([x | h]))``."""
    is_tuned = dispatch.is_tuned(x) and dispatch.is_tuned(h) and not torch.is_autocast_enabled("cpu")
    if not is_tuned or h.numel() < _WORTH_COMPILING or x.shape[:-1] != h.shape[:-1] or torch.compiler.is_compiling():
        gates = _checked(gates_of(side_by_side([x, h])), h, 2)
        reset, update = gates.sigmoid().chunk(2, -1)
        candidate = _checked(candidate_of(side_by_side([x, reset * h])), h, 1).tanh()
        return torch.lerp(candidate.to(h.dtype), h, update.to(h.dtype))

    def rows(signals: Tensor) -> Tensor:
        return signals.movedim(-2, 0).flatten(0, -2)

    def signals(rows: Tensor) -> Tensor:
        return rows.view(*h.movedim(-2, 0).shape[:-1], -1).movedim(0, -2)

    for_gates, joined = _Join.apply(rows(x), rows(h))
    gates = rows(_checked(gates_of(signals(for_gates)), h, 2)).float()
    masked, update, state = _Reset.apply(gates, joined)
    candidate = rows(_checked(candidate_of(signals(masked)), h, 1))
    return signals(_Blend.apply(update, candidate.float(), state, gates.detach(), joined.detach()))


def _checked(result: Tensor, h: Tensor, multiple: int) -> Tensor:
    if result.shape != (*h.shape[:-1], multiple * h.shape[-1]):
        raise InputError(f"a GRU's layer gave shape {tuple(result.shape)} for a state of shape {tuple(h.shape)}")
    return result


class _Join(torch.autograd.Function):
    """``[x | h]`` for each of its two uses, whose gradients are then added and parted in one pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        ctx.sizes = x.shape[1], h.shape[1]
        joined = torch.from_numpy(dispatch.tuned().empty(len(x), sum(ctx.sizes)))
        for columns, part in zip(joined.split(ctx.sizes, 1), (x, h), strict=True):
            columns.copy_(part)
        return joined, joined.view_as(joined)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        parts = zip(ctx.needs_input_grad, *(grad.split(ctx.sizes, 1) for grad in grads), strict=True)
        return tuple(torch.add(a, b, out=dispatch.empty_like(a)) if wanted else None for wanted, a, b in parts)


class _Reset(torch.autograd.Function):
    """It hands on the update gate and the state too, so that all their gradients meet in one kernel."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, joined: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(gates, joined)
        width = gates.shape[1] // 2
        return dispatch.tuned().reset(gates, joined), gates[:, width:], joined[:, -width:]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, grad_update: Tensor, grad_state: Tensor) -> tuple[Tensor, ...]:
        return dispatch.tuned().reset_gradients(grad, *ctx.saved_tensors, grad_update, grad_state)


class _Blend(torch.autograd.Function):
    """It reads the update gate and the state from the whole matrices that they are columns of."""

    @staticmethod
    def forward(ctx: Any, update: Tensor, candidate: Tensor, state: Tensor, gates: Tensor, joined: Tensor) -> Tensor:
        ctx.save_for_backward(gates, candidate, joined)
        return dispatch.tuned().blend(gates, candidate, joined)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *dispatch.tuned().blend_gradients(grad, *ctx.saved_tensors), None, None
