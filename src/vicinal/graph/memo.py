"""Immutable values that remember what has been derived from them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, wraps
from operator import attrgetter, itemgetter
from typing import Any, Self, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])
_recalls: dict[str, Callable[..., Any]] = {}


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

    _recalls[name] = recall
    return cast(Function, recall)


def memoised_or_traced(method: Function) -> Function:
    """For a cheap method that ``torch.compile`` can follow, and must, where the object is made in compiled code."""
    return memoised(method, traceable=True)


def habits(example: Any) -> Callable[[Any], None]:
    """A function that derives from a like object whatever has been derived from the example so far.

    The thread that samples a batch can then do the layers' normalising, transposing and copying for them.
    """
    steps: list[tuple[Callable[[Any], Any], Any]] = []
    if isinstance(example, list | tuple):
        steps = [(itemgetter(at), item) for at, item in enumerate(example)]
    elif isinstance(example, Immutable):
        steps = [(attrgetter(name), part) for name, part in vars(example).items() if isinstance(part, Immutable)]
        steps += [(partial(_recalled, *key), result) for key, result in list(example._memo.items())]
    chain = [(step, habits(result)) for step, result in steps]

    def repeat(fresh: Any) -> None:
        for step, then in chain:
            then(step(fresh))

    return repeat


def _recalled(name: str, *args_and_object: Any) -> Any:
    return _recalls[name](args_and_object[-1], *args_and_object[:-1])
