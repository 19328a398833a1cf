"""The tuned back end: float32 on the CPU. ``vicinal.ops.plain`` defines what each function computes."""

from vicinal.ops.cpu.dense import gram, matmul
from vicinal.ops.cpu.extremes import route_to_winners, spmm_max
from vicinal.ops.cpu.ordering import locality_order
from vicinal.ops.cpu.pointwise import activate, keep_where, positive_bits, thin
from vicinal.ops.cpu.products import sddmm, spmm

__all__ = [
    "activate",
    "gram",
    "keep_where",
    "locality_order",
    "matmul",
    "positive_bits",
    "route_to_winners",
    "sddmm",
    "spmm",
    "spmm_max",
    "thin",
]
