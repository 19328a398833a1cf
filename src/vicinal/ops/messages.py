"""Sum the user's own messages a few thousand edges at a time, so that they never leave the cache."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from vicinal.errors import InputError
from vicinal.graph import Graph, Pattern
from vicinal.graph.memo import untraced
from vicinal.ops import dispatch
from vicinal.ops.edges import chunks
from vicinal.ops.random import generator


@untraced
def sum_messages(
    graph: Graph,
    message: Callable[..., Tensor],
    x: Tensor,
    edge_tensors: Sequence[Tensor],
    parameters: Sequence[Tensor],
) -> Tensor:
    """``y[i] = sum of message(x[j], x[i], *rows of edge_tensors) over the edges j -> i``, on the CPU.

    The backward pass makes the messages again, with the same random draws. ``parameters`` are all the other tensors
    that they take gradients for.
    """
    if any(each.shape[:1] != (graph.n_edges,) for each in edge_tensors):
        raise InputError(f"each edge tensor needs a row for each of {graph.n_edges:,} edges")
    return _SumMessages.apply(
        graph.matrix.pattern, message, len(edge_tensors), x.contiguous(), *edge_tensors, *parameters
    )


def _generators() -> list[torch.Generator]:
    return [each for each in (torch.default_generator, generator()) if each is not None]


@contextmanager
def _rewound(states: list[tuple[torch.Generator, Tensor]]) -> Iterator[None]:
    latest = [each.get_state() for each, _ in states]
    for each, state in states:
        each.set_state(state)
    try:
        yield
    finally:
        for (each, _), state in zip(states, latest, strict=True):
            each.set_state(state)


def _spread(by_row: Tensor, indptr: Tensor, counting: Tensor) -> Tensor:
    rows = torch.repeat_interleave(indptr.diff().int(), output_size=len(counting) - 1)
    return dispatch.spmm(counting, rows, None, by_row, None, 1.0)


def _leaves(result: Tensor) -> set[int]:
    """The ``id`` of every tensor that a gradient of the result would reach."""
    pending, seen = [result.grad_fn], set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return {id(node.variable) for node in seen if hasattr(node, "variable")}


class _SumMessages(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, message: Any, n_on_edges: int, x: Tensor, *rest: Tensor) -> Tensor:
        ctx.pattern, ctx.message, ctx.n_on_edges, ctx.parameters = pattern, message, n_on_edges, rest[n_on_edges:]
        ctx.states, ctx.context, sums = [(each, each.get_state()) for each in _generators()], copy_context(), []
        ctx.save_for_backward(x, *rest)
        for rows, entries, indptr, counting, sources in chunks(pattern, x):
            ends = dispatch.spmm(counting, sources, None, x, None, 1.0), _spread(x[rows], indptr, counting)
            with torch.enable_grad():
                messages = message(*ends, *(each.detach()[entries] for each in rest[:n_on_edges]))
            if messages.dim() != 2 or len(messages) != len(sources) or _leaves(messages) - {*map(id, ctx.parameters)}:
                raise InputError(
                    "with edgewise=True, message must give a row for each edge, and be a module that holds every "
                    "tensor it takes gradients for"
                )
            sums.append(dispatch.spmm(indptr, counting[:-1].int(), None, messages.detach().to(x), None, 1.0))
        return torch.cat(sums)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, *rest), n_on_edges, needs = ctx.saved_tensors, ctx.n_on_edges, ctx.needs_input_grad[4:]
        grad_x = torch.zeros_like(x)
        totals = [torch.zeros_like(each) if need else None for each, need in zip(rest, needs, strict=True)]
        with _rewound(ctx.states):
            for rows, entries, indptr, counting, sources in chunks(ctx.pattern, x):
                ends = [dispatch.spmm(counting, sources, None, x, None, 1.0), _spread(x[rows], indptr, counting)]
                inputs = [
                    *(each.requires_grad_() for each in ends),
                    *(
                        each.detach()[entries].requires_grad_(need)
                        for each, need in zip(rest[:n_on_edges], needs, strict=False)
                    ),
                ]
                with torch.enable_grad():
                    messages = ctx.context.run(ctx.message, *inputs).to(x)
                if not messages.requires_grad:
                    continue
                wanted = [each for each in (*inputs, *ctx.parameters) if each.requires_grad]
                at_source, at_target, *others = torch.autograd.grad(
                    messages, wanted, _spread(grad[rows], indptr, counting), materialize_grads=True
                )
                grad_x.index_add_(0, sources.long(), at_source)
                grad_x[rows] += dispatch.spmm(indptr, counting[:-1].int(), None, at_target, None, 1.0)
                for (at, total), other in zip(
                    ((at, each) for at, each in enumerate(totals) if each is not None), others, strict=True
                ):
                    (total[entries] if at < n_on_edges else total).add_(other)
        return None, None, None, grad_x, *totals
