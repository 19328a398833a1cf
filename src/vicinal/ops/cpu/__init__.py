"""The tuned back end: float32 on the CPU. ``vicinal.ops.plain`` defines what each function computes."""

from vicinal.ops.cpu.dense import gram, matmul
from vicinal.ops.cpu.extremes import route_to_winners, spmm_max
from vicinal.ops.cpu.pointwise import activate, relu_gradient, thin
from vicinal.ops.cpu.products import sddmm, spmm

__all__ = ["activate", "gram", "matmul", "relu_gradient", "route_to_winners", "sddmm", "spmm", "spmm_max", "thin"]
