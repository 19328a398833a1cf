"""Where dropout and initialisation get their randomness."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_generator: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Give this thread's layers a generator of their own. Outside such a block they use PyTorch's global one."""
    token = _generator.set(torch.Generator().manual_seed(seed))
    try:
        yield
    finally:
        _generator.reset(token)


def generator() -> torch.Generator | None:
    return _generator.get()


def new_key() -> Tensor:
    """A number from which one dropout mask follows."""
    if torch.compiler.is_compiling():
        return torch.randint(2**62, (1,), device="cpu")
    return torch.randint(2**62, (1,), generator=generator(), device="cpu")
