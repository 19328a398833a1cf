"""The few differentiable operations that every layer is made of.

Float32 on the CPU runs on tuned kernels; every other type and device runs on plain PyTorch.
"""

from vicinal.ops.activation import activate, dropout
from vicinal.ops.dispatch import backend
from vicinal.ops.features import Features, linear, propagate, target_rows
from vicinal.ops.random import seeded
from vicinal.ops.segment import segment_reduce, segment_softmax
from vicinal.ops.sparse import sddmm, spmm

__all__ = [
    "Features",
    "activate",
    "backend",
    "dropout",
    "linear",
    "propagate",
    "sddmm",
    "seeded",
    "segment_reduce",
    "segment_softmax",
    "spmm",
    "target_rows",
]
