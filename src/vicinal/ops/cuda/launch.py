"""What the kernels' launches share."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

_rows = WeakIdKeyDictionary()


def launch(kernel: Any, grid: tuple[int, ...], out: Tensor, *args: Any, **options: Any) -> Tensor:
    """Run a kernel that fills ``out``, its first argument. It sees every other tensor as contiguous."""
    if out.numel():
        with torch.cuda.device_of(out):
            kernel[grid](out, *(arg.contiguous() if isinstance(arg, Tensor) else arg for arg in args), **options)
    return out


def blocks(n_items: int, size: int) -> int:
    return -(-n_items // size)


def tile(width: int, widest: int, n_elements: int) -> tuple[int, int]:
    """The rows and columns, both powers of two, that one program takes of a matrix so wide."""
    columns = min(1 << max(width - 1, 0).bit_length(), widest)
    return n_elements // max(columns, 4), columns


def rows_of(indptr: Tensor, n_entries: int) -> Tensor:
    """The row of each entry, kept for as long as ``indptr`` lives."""
    if (rows := _rows.get(indptr)) is None:
        entries = torch.arange(n_entries, device=indptr.device)
        rows = _rows[indptr] = torch.searchsorted(indptr[1:], entries, right=True, out_int32=True)
    return rows
