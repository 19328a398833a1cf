"""Let a function written for tensors take NumPy signals too."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor


def on_signals(function: Callable[..., Tensor]) -> Callable[..., Any]:
    """The signal is the second argument. An array gives an array back; whole numbers become float64."""

    @wraps(function)
    def call(first: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        signal = x if isinstance(x, Tensor) else torch.from_numpy(np.array(x, order="C"))
        result = function(first, signal if signal.is_floating_point() else signal.double(), *args, **kwargs)
        return result if isinstance(x, Tensor) else result.detach().numpy()

    return call


def node_axis(x: Tensor) -> int:
    return max(x.dim() - 2, 0)


def by_node(values: Tensor, x: Tensor) -> Tensor:
    """A value for each row of a signal, shaped to multiply it."""
    return values.to(x) if x.dim() == 1 else values.to(x)[:, None]
