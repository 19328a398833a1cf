"""Reductions over groups of rows: the edges into each node, or the nodes of each graph."""

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph import Graph, Pattern, SparseMatrix
from vicinal.graph.arrays import as_numbers
from vicinal.graph.memo import untraced
from vicinal.graph.pattern import check_size
from vicinal.ops.dispatch import widened
from vicinal.ops.heads import edge_softmax
from vicinal.ops.sparse import reduce_rows


def segment_reduce(x: Tensor, segments: Tensor | Graph, n_segments: int | None = None, reduce: str = "sum") -> Tensor:
    """Reduce the rows of ``x`` in each segment in any of the ways that :func:`spmm` offers.

    ``segments`` holds each row's segment, in any order. Given a graph instead, the rows are its edges and the
    segments their targets. Pass ``n_segments`` if the last segments may be empty.
    """
    return reduce_rows(_members(x, segments, n_segments), x, reduce, axis=0)


def segment_softmax(x: Tensor, segments: Tensor | Graph, n_segments: int | None = None) -> Tensor:
    """Softmax over the rows of each segment, as in :func:`segment_reduce`. A segment that is all -inf gives 0."""
    members, wide = _members(x, segments, n_segments), widened(x)
    if isinstance(segments, Graph):
        return edge_softmax(segments, x.reshape(x.shape[0], x.shape[1:].numel())).view(x.shape)

    def over_own_segment(values: Tensor, reduce: str) -> Tensor:
        return reduce_rows(members.T, reduce_rows(members, values, reduce, axis=0), "sum", axis=0)

    peak = over_own_segment(wide.detach(), "max")
    exponentials = (wide - peak.masked_fill(peak == -torch.inf, 0)).exp()
    total = over_own_segment(exponentials, "sum")
    return (exponentials / total.masked_fill(total == 0, 1)).to(x.dtype)


def _members(x: Tensor, segments: Tensor | Graph, n_segments: int | None) -> SparseMatrix:
    """The 0/1 matrix with a row for each segment and a column for each row of ``x``."""
    members = segments.incidence("target") if isinstance(segments, Graph) else _grouped(segments, n_segments)
    if x.shape[:1] != members.shape[1:]:
        raise InputError(f"segments cover {members.shape[1]:,} rows, but x has shape {tuple(x.shape)}")
    return members


@untraced
def _grouped(segments: Tensor, n_segments: int | None) -> SparseMatrix:
    numbers = as_numbers(segments, n_segments, "segments")
    n_segments = int(numbers.max(initial=-1)) + 1 if n_segments is None else n_segments
    check_size(n_segments)
    return SparseMatrix(Pattern.of(np.arange(len(numbers) + 1), numbers, n_segments)).T
