"""Immutable values that remember what has been derived from them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Self, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Immutable:
    _memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_memo": {}}

    def __copy__(self) -> Self:
        return self


def untraced(function: Function) -> Function:
    """Keep ``torch.compile`` out of a function whose work depends on the data."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        # Disabling at decoration time would import the compiler for every user.
        run = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return run(*args, **kwargs)

    return cast(Function, call)


def memoised(method: Function, *, traceable: bool = False) -> Function:
    """Run a method or function of an ``Immutable`` once for each tuple of positional arguments.

    Nothing is kept while the object ``requires_grad``, as the result would belong to one backward pass.
    """
    name = f"{method.__module__}.{method.__qualname__}"

    @untraced
    def remember(self: Immutable, *args: Any) -> Any:
        with torch.inference_mode(False):  # a later training step must be able to use the result
            result = method(self, *args)
        self._memo[(name, *args)] = result
        return result

    afresh = untraced(method)

    @wraps(method)
    def recall(self: Immutable, *args: Any) -> Any:
        if (name, *args) in self._memo:
            return self._memo[(name, *args)]
        if traceable and torch.compiler.is_compiling():
            return method(self, *args)
        return afresh(self, *args) if getattr(self, "requires_grad", False) else remember(self, *args)

    return cast(Function, recall)


def memoised_or_traced(method: Function) -> Function:
    """For a cheap method that ``torch.compile`` can follow, and must, where the object is made in compiled code."""
    return memoised(method, traceable=True)
