"""Record a small training step once, and then repeat only its arithmetic.

On a graph of Cora's size more than half of a step goes to Python, autograd and allocation. A tape holds the step's
kernel calls and PyTorch operations with the very buffers they used, as a CUDA graph does, and runs them again.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor

from vicinal.ops.capture import Rehearsal, Watching, capture, reads_values

_MOST_BYTES = 48 << 20  # a tape keeps every intermediate alive, and a larger step has little overhead to lose


class _Tape(Watching):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], Any]] | None = []
        self.n_bytes = 0

    def add(self, call: Callable[[], Any], n_bytes: int = 0) -> None:
        self.n_bytes += n_bytes
        if self.calls is not None and self.n_bytes <= _MOST_BYTES:
            self.calls.append(call)
        else:
            self.calls = None

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = partial(operator, *args, **(kwargs or {}))
        result = call()
        outputs = [each for each in (result if isinstance(result, tuple | list) else [result]) if each is not None]
        stays = all(isinstance(output, Tensor) and output.is_cpu for output in outputs)
        if reads_values(operator, args) or torch.Tag.inplace_view in operator.tags or not stays:
            self.calls = None
        elif operator._schema.is_mutable:
            self.add(call)
        elif not operator.is_view:
            self.add(partial(_recompute, call, result), sum(output.nbytes for output in outputs))
        return result


def _recompute(call: Callable[[], Any], result: Any) -> None:
    if isinstance(result, Tensor):
        result.copy_(call())
    else:
        for old, new in zip(result, call(), strict=True):
            if old is not None:
                old.copy_(new)


_recording: ContextVar[_Tape | None] = ContextVar("recording", default=None)


def taped(function: Callable[..., None]) -> Callable[..., None]:
    """Mark a function that writes into its arguments behind PyTorch's back, so that a tape repeats it."""

    @wraps(function)
    def call(*args: Any) -> None:
        tape = _recording.get()
        if tape is None:
            return function(*args)
        tape.add(partial(function, *args), getattr(args[-1], "nbytes", 0))  # the result comes last
        token = _recording.set(None)
        try:
            function(*args)
        finally:
            _recording.reset(token)

    return call


def is_recording() -> bool:
    return _recording.get() is not None


class Replayed:
    """Stands in for a function that does the same operations on the same tensors at every call.

    The first call fills the graph's memos and the second is recorded. Later ones return the same tensor, rewritten.
    Whatever varies between calls must be computed by PyTorch or by a ``taped`` function. A step that is large, that
    leaves its device or that reads a tensor's value into Python is simply called each time.
    """

    def __init__(self, step: Callable[[], Tensor]) -> None:
        self.step, self.n_calls, self.result = step, 0, torch.empty(0)
        self.calls: list[Callable[[], Any]] | None = None

    def __call__(self) -> Tensor:
        self.n_calls += 1
        if self.calls is not None:
            with torch.no_grad():
                for call in self.calls:
                    call()
            return self.result
        if self.n_calls != 2:
            self.result = self.step().detach()
            return self.result
        return self._capture() if self.result.is_cuda else self._record()

    def _capture(self) -> Tensor:
        with Rehearsal() as rehearsal:
            result = self.step().detach()
        if rehearsal.can_capture:
            replay, self.result = capture(self.step, result.device)
            self.calls = [replay]
        return result

    def _record(self) -> Tensor:
        tape = _Tape()
        token = _recording.set(tape)
        try:
            with tape:
                result = self.step()
        finally:
            _recording.reset(token)
        self.calls, self.result = tape.calls, result.detach()
        return self.result
