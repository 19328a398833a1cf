"""The tuned back end: float32 on the CPU. ``vicinal.ops.plain`` defines what each function computes."""

from vicinal.ops.cpu.best import top_pairs
from vicinal.ops.cpu.dense import gram, matmul
from vicinal.ops.cpu.extremes import route_to_winners, spmm_top
from vicinal.ops.cpu.gates import blend, blend_gradients, reset, reset_gradients
from vicinal.ops.cpu.heads import sddmm, spmm_heads
from vicinal.ops.cpu.memory import empty
from vicinal.ops.cpu.norm import batch_norm, batch_norm_gradients
from vicinal.ops.cpu.ordering import locality_order
from vicinal.ops.cpu.pointwise import activate, keep_where, positive_bits, thin
from vicinal.ops.cpu.products import spmm
from vicinal.ops.cpu.shares import softmax, softmax_gradient

__all__ = [
    "activate",
    "batch_norm",
    "batch_norm_gradients",
    "blend",
    "blend_gradients",
    "empty",
    "gram",
    "keep_where",
    "locality_order",
    "matmul",
    "positive_bits",
    "reset",
    "reset_gradients",
    "route_to_winners",
    "sddmm",
    "softmax",
    "softmax_gradient",
    "spmm",
    "spmm_heads",
    "spmm_top",
    "thin",
    "top_pairs",
]
