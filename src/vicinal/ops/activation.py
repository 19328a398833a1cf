"""Bias, activation and dropout, fused."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph, Pattern, SparseMatrix
from vicinal.graph.memo import memoised, untraced
from vicinal.ops import dispatch
from vicinal.ops.features import as_features
from vicinal.ops.random import new_key
from vicinal.ops.signals import over_rows

AnyFeatures = TypeVar("AnyFeatures", bound=Tensor | SparseMatrix)

_UNFUSED: dict[str | None, Callable[[Tensor], Tensor]] = {"elu": F.elu, "gelu": F.gelu, "tanh": torch.tanh}
ACTIVATIONS = (None, "relu", *_UNFUSED)


def activate(
    x: Tensor,
    activation: str | None = "relu",
    *,
    bias: Tensor | None = None,
    dropout: float = 0.0,
    training: bool = True,
) -> Tensor:
    """``dropout(activation(x + bias))``, keeping at most a bit for each element for the backward pass.

    With ``"relu"`` or ``None`` this is one pass over memory; ``"elu"``, ``"gelu"`` and ``"tanh"`` take another.
    """
    check_choice("activation", activation, ACTIVATIONS)
    _check_rate(dropout)
    if x.dim() == 0 or (bias is not None and bias.shape != x.shape[-1:]):
        shape = None if bias is None else tuple(bias.shape)
        raise InputError(f"x of shape {tuple(x.shape)} does not fit a bias of shape {shape}")
    p = float(dropout) if training else 0.0
    if activation in _UNFUSED:
        x, activation, bias = _UNFUSED[activation](x if bias is None else x + bias), None, None
    if activation is None and bias is None and p == 0:
        return x
    if x.dim() != 2:
        return over_rows(lambda rows, _: activate(rows, activation, bias=bias, dropout=p), x)
    wide, key = dispatch.widened(x), new_key(x.device) if p > 0 else None
    fused = _Activate.apply if torch.is_grad_enabled() else dispatch.activate
    return fused(wide, None if bias is None else bias.to(wide), activation == "relu", p, key).to(x.dtype)


def dropout(x: AnyFeatures, p: float = 0.5, training: bool = True) -> AnyFeatures:
    """Dropout for dense or sparse features. Sparse ones stay sparse."""
    features: Any = as_features(x)
    if isinstance(features, Tensor):
        return activate(features, None, dropout=p, training=training)  # type: ignore[return-value]
    _check_rate(p)
    return _drop_entries(features, p) if training and p > 0 else features


def scaled_tanh(x: Tensor, gain: Tensor) -> Tensor:
    """``tanh(x * gain)``, with a gain for each channel."""
    if torch.compiler.is_compiling() or x.dim() != 2 or x.dtype != gain.dtype:
        return (x * gain).tanh()
    return _ScaledTanh.apply(x, gain)


class _ScaledTanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor) -> Tensor:
        out = torch.mul(x, gain, out=dispatch.empty_like(x)).tanh_()
        ctx.save_for_backward(x, gain, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, gain, out = ctx.saved_tensors
        inner = torch.ops.aten.tanh_backward(grad, out, grad_input=dispatch.empty_like(x))
        grad_gain = torch.mul(inner, x, out=dispatch.empty_like(x)).sum(0)
        return inner.mul_(gain) if ctx.needs_input_grad[0] else None, grad_gain


def drop_edges(graph: Graph, p: float = 0.5, training: bool = True, device: torch.device | str = "cpu") -> Graph:
    """Dropout on a graph's weights, for one sum on ``device``: each direction of an edge is dropped on its own."""
    _check_rate(p)
    if not training or p == 0:
        return graph
    return Graph(_drop_entries(_in_float32(graph.matrix, torch.device(device)), p))


@memoised
def _in_float32(matrix: SparseMatrix, device: torch.device) -> SparseMatrix:
    return SparseMatrix(matrix.pattern, matrix.dense_values().to(device, torch.float32))


def _check_rate(p: float) -> None:
    if not 0 <= p < 1:
        raise InputError(f"dropout must be at least 0 and less than 1, not {p}")


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor | None, relu: bool, p: float, key: Tensor | None) -> Tensor:
        out = dispatch.activate(x, bias, relu, p, key)
        ctx.relu, ctx.p = relu, p
        # A bit for each element lets the output be freed as soon as the next layer is done with it.
        ctx.save_for_backward(dispatch.positive_bits(out) if relu else key)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (saved,) = ctx.saved_tensors
        if not ctx.relu:
            grad = _Activate.apply(grad, None, False, ctx.p, saved)
        elif torch.is_grad_enabled():  # a second derivative is wanted
            grad = grad * dispatch.keep_where(torch.ones_like(grad), saved, 1 / (1 - ctx.p))
        else:
            grad = dispatch.keep_where(grad, saved, 1 / (1 - ctx.p))
        return grad, grad.sum(0) if ctx.needs_input_grad[1] else None, None, None, None


@untraced
def _drop_entries(matrix: SparseMatrix, p: float) -> Any:
    if matrix.values is not None and dispatch.is_tuned(matrix.values) and not matrix.requires_grad:
        return _Thinned.of_matrix(matrix, p, new_key(), transposed=False)
    return SparseMatrix(matrix.pattern, activate(matrix.dense_values(), None, dropout=p))


@dataclass(frozen=True, eq=False, repr=False)
class _Thinned(SparseMatrix):
    """A matrix without its dropped entries. Thinning the whole matrix's transpose is far cheaper than transposing."""

    recipe: tuple[SparseMatrix, float, Tensor, bool] = field(kw_only=True)

    @staticmethod
    def of_matrix(whole: SparseMatrix, p: float, key: Tensor, *, transposed: bool) -> "_Thinned":
        matrix = whole._transposed() if transposed else whole
        pattern, origins = matrix.pattern, whole.pattern.transposed()[1] if transposed else whole.pattern.numbers()
        indptr, indices, values = dispatch.tuned().thin(pattern.indptr, pattern.indices, matrix.values, origins, p, key)
        return _Thinned(Pattern(indptr, indices, pattern.n_columns), values, recipe=(whole, p, key, transposed))

    @untraced
    def _transposed(self) -> SparseMatrix:
        whole, p, key, transposed = self.recipe
        return _Thinned.of_matrix(whole, p, key, transposed=not transposed)

    @untraced
    def head(self, n_rows: int) -> SparseMatrix:
        whole, p, key, transposed = self.recipe
        if transposed:
            return self[:n_rows]
        return _Thinned.of_matrix(whole.head(n_rows), p, key, transposed=False)
