"""The few differentiable operations that every layer is made of.

Float32 on the CPU or a CUDA device runs on tuned kernels; every other type and device runs on plain PyTorch.
"""

from vicinal.ops.activation import activate, drop_edges, dropout, scaled_tanh
from vicinal.ops.chebyshev import chebyshev_sum, chebyshev_terms
from vicinal.ops.dispatch import backend
from vicinal.ops.edges import gather, sum_rectified
from vicinal.ops.features import Features, dense, linear, mix, propagate, take_rows, target_rows
from vicinal.ops.gates import gru_step
from vicinal.ops.heads import attention, edge_softmax, spmm_heads
from vicinal.ops.norm import batch_norm
from vicinal.ops.pairs import pair_dot, top_pairs
from vicinal.ops.random import seeded
from vicinal.ops.segment import segment_reduce, segment_softmax
from vicinal.ops.signals import over_rows, side_by_side
from vicinal.ops.sparse import sddmm, spmm, top_k

__all__ = [
    "Features",
    "activate",
    "attention",
    "backend",
    "batch_norm",
    "chebyshev_sum",
    "chebyshev_terms",
    "dense",
    "drop_edges",
    "dropout",
    "edge_softmax",
    "gather",
    "gru_step",
    "linear",
    "mix",
    "over_rows",
    "pair_dot",
    "propagate",
    "scaled_tanh",
    "sddmm",
    "seeded",
    "segment_reduce",
    "segment_softmax",
    "side_by_side",
    "spmm",
    "spmm_heads",
    "sum_rectified",
    "take_rows",
    "target_rows",
    "top_k",
    "top_pairs",
]
