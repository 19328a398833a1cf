"""Where dropout and initialisation get their randomness."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor

_CPU = torch.device("cpu")
_generators: ContextVar[Callable[[torch.device], torch.Generator] | None] = ContextVar("generators", default=None)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Give this thread's layers generators of their own. Outside such a block they use PyTorch's global ones."""
    token = _generators.set(cache(lambda device: torch.Generator(device).manual_seed(seed)))
    try:
        yield
    finally:
        _generators.reset(token)


def generator(device: torch.device = _CPU) -> torch.Generator | None:
    of_device = _generators.get()
    return None if of_device is None else of_device(device)


def new_key(device: torch.device = _CPU) -> Tensor:
    """A number from which one dropout mask follows. A GPU draws its own, so that a CUDA graph draws it anew."""
    device = device if device.type == "cuda" else _CPU
    if torch.compiler.is_compiling():
        return torch.randint(2**62, (1,), device=device)
    return torch.randint(2**62, (1,), generator=generator(device), device=device)
