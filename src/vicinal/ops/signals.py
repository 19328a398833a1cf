"""Many signals on one graph, (batch..., nodes, features), seen as one matrix without a copy.

A sparse product wants each node's signals side by side, and leaves them so. Every other step takes the rows as they
lie in memory, so that the next product finds them in place.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def over_rows(function: Callable[..., Tensor], x: Tensor, add: Tensor | None = None) -> Tensor:
    """``function(rows, add)``, which treats all rows alike. ``add`` is a bias or has the shape of the result."""
    if x.dim() == 1:
        return function(x[None], add)[0]
    axis = x.dim() - 2 if x.dim() > 2 and x.movedim(-2, 0).is_contiguous() else 0

    def rows(each: Tensor) -> Tensor:
        return each.movedim(axis, 0).reshape(x.shape[:-1].numel(), each.shape[-1])

    out = function(rows(x), rows(add) if add is not None and add.dim() > 1 else add)
    return out.view(*x.movedim(axis, 0).shape[:-1], out.shape[-1]).movedim(0, axis)


def by_node(x: Tensor, axis: int = -2) -> Tensor:
    """(nodes, all that a node has)."""
    moved = x.movedim(axis, 0)
    return moved.reshape(moved.shape[0], moved.shape[1:].numel())


def as_signals(rows: Tensor, like: Tensor, axis: int = -2) -> Tensor:
    """Undo :func:`by_node`. The number of nodes may have changed."""
    return rows.view(rows.shape[0], *like.movedim(axis, 0).shape[1:]).movedim(0, axis)


def side_by_side(parts: list[Tensor]) -> Tensor:
    """Join the features of several signals, node by node."""
    return torch.cat([part.movedim(-2, 0) for part in parts], -1).movedim(0, -2)
