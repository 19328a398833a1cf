"""Which back end runs a primitive, and how ``torch.compile`` and ``autocast`` see it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from vicinal.errors import InputError, check_choice
from vicinal.ops import plain

BACKENDS = ("tuned", "plain")
_chosen = "tuned"
_tuned: ModuleType | None = None


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Use ``"plain"`` PyTorch even where a ``"tuned"`` back end applies.

    The choice holds for the whole process. Keep a backward pass inside the block of its forward pass: the
    back ends draw different dropout masks.
    """
    global _chosen
    check_choice("backend", name, BACKENDS)
    previous, _chosen = _chosen, name
    try:
        yield
    finally:
        _chosen = previous


def is_tuned(x: Tensor) -> bool:
    """Whether the CPU back end takes this tensor."""
    return _chosen == "tuned" and x.is_cpu and x.dtype == torch.float32


def _repays_compiling_for_float64(x: Tensor) -> bool:
    return _chosen == "tuned" and x.is_cpu and x.numel() >= 1 << 18


def tuned() -> ModuleType:
    """The CPU back end. Numba loads only when it is first wanted."""
    global _tuned
    if _tuned is None:
        _tuned = import_module("vicinal.ops.cpu")
    return _tuned


@cache
def _triton(device: torch.device) -> ModuleType:
    """The GPU back end, if it runs here: Triton is not built for every system, and it needs a C compiler."""
    try:
        cuda = import_module("vicinal.ops.cuda")
        cuda.positive_bits(torch.empty(16, dtype=torch.float32, device=device))
    except Exception as error:
        warnings.warn(f"Triton does not run on {device}, so slower kernels will: {error}", stacklevel=2)
        return plain
    return cuda


def empty_like(x: Tensor) -> Tensor:
    """For the result of one of PyTorch's own operations, in memory that is quick to touch."""
    if not is_tuned(x):
        return torch.empty_like(x)
    return torch.from_numpy(tuned().empty(*x.shape))


def widened(x: Tensor) -> Tensor:
    """Sums over many edges are taken in float32 at least, whatever ``autocast`` has made of the input."""
    if x.dtype in (torch.float32, torch.float64):
        return x
    if not x.is_floating_point():
        raise InputError(f"expected a floating-point tensor, not {x.dtype}; convert it with .float()")
    return x.float()


def _primitive(reference: Callable[..., Any], operand: int, fake: Callable[..., Any]) -> Callable[..., Any]:
    """A function that runs on the back end that suits argument ``operand``.

    It is also registered as an operator, with ``fake`` giving its result's shape, for the compiler to call.
    Eager code skips the dispatcher, which costs more than a small graph's whole product.
    """
    name = reference.__name__

    def run(*args: Any) -> Any:
        x = args[operand]
        if is_tuned(x) or (name == "spmm" and _repays_compiling_for_float64(x)):
            return getattr(tuned(), name)(*args)
        if x.is_cuda and x.dtype == torch.float32 and _chosen == "tuned":
            own = getattr(_triton(x.device), name, reference)
            if own is not reference:
                return own(*args)
        with torch.autocast(x.device.type, enabled=False):
            return reference(*args)

    _library.define(name + torch.library.infer_schema(reference, mutates_args=()))
    _library.impl(name, run, "CompositeExplicitAutograd")
    _library.impl(name, fake, "Meta")
    operator = getattr(torch.ops.vicinal, name).default

    def call(*args: Any) -> Any:
        return operator(*args) if torch.compiler.is_compiling() else run(*args)

    return call


def _for_each_row(indptr: Tensor, like: Tensor, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
    return like.new_empty(indptr.shape[0] - 1, *shape, dtype=dtype)


def _for_each_entry(indptr: Tensor, indices: Tensor, like: Tensor, *rest: Any) -> Tensor:
    return like.new_empty(indices.shape[0], like.shape[1])


_library = torch.library.Library("vicinal", "DEF")

spmm = _primitive(plain.spmm, 3, lambda indptr, indices, values, x, *rest: _for_each_row(indptr, x, x.shape[1]))
spmm_heads = _primitive(
    plain.spmm_heads,
    4,
    lambda indptr, indices, origins, values, x, *rest: _for_each_row(indptr, x, values.shape[1], x.shape[2]),
)
sddmm = _primitive(plain.sddmm, 2, _for_each_entry)
softmax = _primitive(plain.softmax, 2, _for_each_entry)
softmax_gradient = _primitive(plain.softmax_gradient, 2, _for_each_entry)
spmm_top = _primitive(
    plain.spmm_top,
    3,
    lambda indptr, indices, values, x, k: tuple(
        _for_each_row(indptr, x, k, x.shape[1], dtype=dtype) for dtype in (x.dtype, torch.int32)
    ),
)
route_to_winners = _primitive(
    plain.route_to_winners,
    2,
    lambda indptr, indices, grad, winners, n_sources: grad.new_empty(n_sources, grad.shape[2]),
)
matmul = _primitive(plain.matmul, 0, lambda x, weight, add: x.new_empty(x.shape[0], weight.shape[1]))
gram = _primitive(plain.gram, 0, lambda x, y: x.new_empty(x.shape[1], y.shape[1]))
activate = _primitive(plain.activate, 0, lambda x, bias, relu, p, key: x.new_empty(x.shape))
positive_bits = _primitive(plain.positive_bits, 0, lambda x: x.new_empty((x.numel() + 7) // 8, dtype=torch.uint8))
keep_where = _primitive(plain.keep_where, 0, lambda x, bits, scale: x.new_empty(x.shape))
