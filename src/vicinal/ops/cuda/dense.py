"""Dense products in which one side has a row for every node.

Three TF32 products on the tensor cores are as accurate as one in float32. On Hopper they are quicker too.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vicinal.ops import plain
from vicinal.ops.cuda.launch import blocks, launch

_LEAST_WORK = 1 << 30  # multiply-adds


def _pays(x: Tensor, width: int) -> bool:
    if x.numel() * width < _LEAST_WORK or min(x.shape[1], width) < 64:
        return False
    return torch.cuda.get_device_capability(x.device)[0] == 9 and torch.backends.cuda.matmul.fp32_precision != "tf32"


def matmul(x: Tensor, weight: Tensor, add: Tensor | None) -> Tensor:
    return (split_matmul if _pays(x, weight.shape[1]) else plain.matmul)(x, weight, add)


def split_matmul(x: Tensor, weight: Tensor, add: Tensor | None) -> Tensor:
    (n_rows, depth), width = x.shape, weight.shape[1]
    grid, stride = (blocks(n_rows, 64) * blocks(width, 64),), width if add is not None and add.dim() == 2 else 0
    return launch(_matmul, grid, x.new_empty(n_rows, width), x, weight.T, add, stride, n_rows, depth, width, 64)


@triton.jit(do_not_specialize=["n_rows"])
def _matmul(out, x, transposed, add, add_stride, n_rows, DEPTH: tl.constexpr, WIDTH: tl.constexpr, SIDE: tl.constexpr):
    across = tl.cdiv(WIDTH, SIDE)
    row = (tl.program_id(0) // across).to(tl.int64) * SIDE + tl.arange(0, SIDE)[:, None]
    column = tl.program_id(0) % across * SIDE + tl.arange(0, SIDE)[None, :]
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, DEPTH, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(x + row * DEPTH + inner[None, :], (row < n_rows) & (inner[None, :] < DEPTH), 0)
        right = tl.load(transposed + column * DEPTH + inner[:, None], (column < WIDTH) & (inner[:, None] < DEPTH), 0)
        total = tl.dot(left, right, total, input_precision="tf32x3")
    inside = (row < n_rows) & (column < WIDTH)
    if add is not None:
        total += tl.load(add + row * add_stride + column, inside, 0)
    tl.store(out + row * WIDTH + column, total, inside)
