"""A GRU's gates, in one pass over memory each way. The backward pass works the activations out again."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.jit import inlined, kernel
from vicinal.ops.cpu import simd, threads
from vicinal.ops.cpu.memory import array, empty
from vicinal.ops.cpu.simd import add, load, multiply, splat, store, subtract

_ONE = np.float32(1)


def _run(rows: Callable[..., None], inputs: tuple[Tensor, ...], *widths: int) -> tuple[Tensor, ...]:
    n_rows, outputs = len(inputs[0]), [empty(len(inputs[0]), width) for width in widths]
    threads.run(rows, threads.split_evenly(n_rows, 8 * widths[0], 1), *map(array, inputs), *outputs)
    return tuple(map(torch.from_numpy, outputs))


def reset(gates: Tensor, joined: Tensor) -> Tensor:
    return _run(_reset, (gates, joined), joined.shape[1])[0]


def reset_gradients(
    grad: Tensor, gates: Tensor, joined: Tensor, grad_update: Tensor, grad_state: Tensor
) -> tuple[Tensor, ...]:
    return _run(_reset_gradients, (grad, gates, joined, grad_update, grad_state), gates.shape[1], joined.shape[1])


def blend(gates: Tensor, candidate: Tensor, joined: Tensor) -> Tensor:
    return _run(_blend, (gates, candidate, joined), candidate.shape[1])[0]


def blend_gradients(grad: Tensor, gates: Tensor, candidate: Tensor, joined: Tensor) -> tuple[Tensor, ...]:
    return _run(_blend_gradients, (grad, gates, candidate, joined), *[candidate.shape[1]] * 3)


@inlined
def _sigmoid(a: Any, one: Any) -> Any:
    zero = subtract(one, one)
    small = simd.exp_of_negative(simd.where_greater(a, zero, subtract(zero, a), a))
    return simd.divide(simd.where_greater(a, zero, one, small), add(one, small))


@inlined
def _tanh(a: Any, one: Any) -> Any:
    half = _sigmoid(add(a, a), one)
    return subtract(add(half, half), one)


@inlined
def _state_at(row: int, column: int, gates: Any, joined: Any) -> int:
    return (row + 1) * joined.shape[1] - gates.shape[1] // 2 + column


def _reset_tile(lanes: int) -> Callable[..., None]:
    def tile(column: int, args: Any) -> None:
        row, gates, joined, out = args
        at = _state_at(row, column, gates, joined)
        r = _sigmoid(load(gates, row * gates.shape[1] + column, lanes), splat(_ONE, lanes))
        store(out, at, multiply(r, load(joined, at, lanes)))

    return tile


def _reset_gradient_tile(lanes: int) -> Callable[..., None]:
    def tile(column: int, args: Any) -> None:
        row, grad, gates, joined, grad_update, grad_state, grad_gates, grad_joined = args
        width, one, at = grad_state.shape[1], splat(_ONE, lanes), _state_at(row, column, gates, joined)
        own, gate = row * width + column, 2 * row * width + column
        r = _sigmoid(load(gates, gate, lanes), one)
        passed = multiply(load(grad, at, lanes), r)
        store(grad_joined, at, add(passed, load(grad_state, own, lanes)))
        store(grad_gates, gate, multiply(multiply(passed, load(joined, at, lanes)), subtract(one, r)))
        store(grad_gates, gate + width, load(grad_update, own, lanes))

    return tile


def _blend_tile(lanes: int) -> Callable[..., None]:
    def tile(column: int, args: Any) -> None:
        row, gates, candidate, joined, out = args
        width, one = out.shape[1], splat(_ONE, lanes)
        u = _sigmoid(load(gates, (2 * row + 1) * width + column, lanes), one)
        c = _tanh(load(candidate, row * width + column, lanes), one)
        h = load(joined, _state_at(row, column, gates, joined), lanes)
        store(out, row * width + column, simd.multiply_add(u, subtract(h, c), c))

    return tile


def _blend_gradient_tile(lanes: int) -> Callable[..., None]:
    def tile(column: int, args: Any) -> None:
        row, grad, gates, candidate, joined, grad_update, grad_candidate, grad_state = args
        width, one = grad.shape[1], splat(_ONE, lanes)
        own, h = row * width + column, load(joined, _state_at(row, column, gates, joined), lanes)
        u, c = _sigmoid(load(gates, own + (row + 1) * width, lanes), one), _tanh(load(candidate, own, lanes), one)
        g = load(grad, own, lanes)
        new = multiply(g, subtract(one, u))
        store(grad_state, own, multiply(g, u))
        store(grad_update, own, multiply(multiply(new, u), subtract(h, c)))
        store(grad_candidate, own, multiply(new, subtract(one, multiply(c, c))))

    return tile


_reset_row, _reset_gradient_row, _blend_row, _blend_gradient_row = (
    simd.tiled(tile, 16) for tile in (_reset_tile, _reset_gradient_tile, _blend_tile, _blend_gradient_tile)
)


@kernel
def _reset(start: int, stop: int, gates: Any, joined: Any, out: Any) -> None:
    for row in range(start, stop):
        for column in range(joined.shape[1] - gates.shape[1] // 2):
            out[row, column] = joined[row, column]
        _reset_row(gates.shape[1] // 2, (row, gates, joined, out))


@kernel
def _reset_gradients(
    start: int,
    stop: int,
    grad: Any,
    gates: Any,
    joined: Any,
    update: Any,
    state: Any,
    grad_gates: Any,
    grad_joined: Any,
) -> None:
    for row in range(start, stop):
        for column in range(joined.shape[1] - state.shape[1]):
            grad_joined[row, column] = grad[row, column]
        _reset_gradient_row(state.shape[1], (row, grad, gates, joined, update, state, grad_gates, grad_joined))


@kernel
def _blend(start: int, stop: int, gates: Any, candidate: Any, joined: Any, out: Any) -> None:
    for row in range(start, stop):
        _blend_row(out.shape[1], (row, gates, candidate, joined, out))


@kernel
def _blend_gradients(
    start: int, stop: int, grad: Any, gates: Any, candidate: Any, joined: Any, update: Any, new: Any, state: Any
) -> None:
    for row in range(start, stop):
        _blend_gradient_row(grad.shape[1], (row, grad, gates, candidate, joined, update, new, state))
