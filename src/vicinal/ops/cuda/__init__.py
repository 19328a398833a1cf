"""The tuned back end for float32 on a CUDA device, in Triton. ``vicinal.ops.plain`` defines each function.

No kernel adds atomically, so a result is the same on every run. Primitives that are not here run on plain PyTorch.
"""

from vicinal.ops.cuda.dense import matmul
from vicinal.ops.cuda.entries import sddmm, softmax, softmax_gradient
from vicinal.ops.cuda.pointwise import activate, keep_where, positive_bits
from vicinal.ops.cuda.rows import spmm, spmm_heads, spmm_top

__all__ = [
    "activate",
    "keep_where",
    "matmul",
    "positive_bits",
    "sddmm",
    "softmax",
    "softmax_gradient",
    "spmm",
    "spmm_heads",
    "spmm_top",
]
