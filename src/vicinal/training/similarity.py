"""How alike two graphs are, by the Weisfeiler-Lehman colours that they share and by their overall features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from vicinal import ops
from vicinal.graph.batch import gathering
from vicinal.graph.colouring import count_colours, mixed, row_names, wl_colours
from vicinal.graph.pattern import ranges
from vicinal.models import Packed
from vicinal.storage import storable
from vicinal.training.view import as_matrix

ROUNDS = 5
_MOST_VALUES = 64  # a column with more is a measurement, not a label
_COMMON = 0.04  # colours in a greater share of the graphs are multiplied as dense columns
_MOST_COMMON = 4096


def label_columns(x: ops.Features | None) -> np.ndarray:
    """The columns that take only a few values."""
    if x is None:
        return np.empty(0, np.int64)
    entries = sp.coo_array(as_matrix(x))
    distinct = np.unique(entries.col.astype(np.int64) << 32 | entries.data.astype(np.float32).view(np.uint32))
    n_values = np.bincount(distinct >> 32, minlength=x.shape[1])
    return np.flatnonzero(n_values < min(_MOST_VALUES, max(x.shape[0] // 4, 3)))


@storable("colour_counts")
@dataclass(frozen=True)
class Counts:
    """Each graph's count of each colour of one round, as the rows of a sparse matrix."""

    names: np.ndarray
    indptr: np.ndarray
    indices: np.ndarray
    counts: np.ndarray

    @staticmethod
    def of(matrix: sp.csr_array, names: np.ndarray) -> Counts:
        used, column = np.unique(matrix.indices, return_inverse=True)
        return Counts(names[used], matrix.indptr, column.astype(np.int32), matrix.data)

    @property
    def matrix(self) -> sp.csr_array:
        matrix = sp.csr_array((self.counts, self.indices, self.indptr), (len(self.indptr) - 1, len(self.names)))
        matrix.check_format(full_check=True)  # it may come from a file
        return matrix

    def __getitem__(self, rows: np.ndarray) -> Counts:
        return Counts.of(self.matrix[rows], self.names)

    def unary(self) -> Counts:
        """With the first, second... node of a colour as a colour of its own: a dot product then sums the minima."""
        counts = self.counts.astype(np.int64)
        names = mixed(np.repeat(self.names[self.indices], counts) + ranges(0 * counts, counts).astype(np.uint64))
        names, column = np.unique(names, return_inverse=True)
        indptr = np.append(0, counts.cumsum())[self.indptr]
        return Counts(names, indptr, column.astype(np.int32), np.ones(len(column), np.float32))

    def squares(self) -> Tensor:
        return torch.from_numpy(self.matrix.power(2).sum(axis=1)).float()

    def products(self, other: Counts) -> Tensor:
        _, here, there = np.intersect1d(self.names, other.names, assume_unique=True, return_indices=True)
        left, right = self.matrix.tocsc()[:, here], other.matrix.tocsc()[:, there]
        work = np.diff(left.indptr) / left.shape[0] * np.diff(right.indptr) / right.shape[0]
        is_common = work > max(_COMMON**2, np.sort(work)[-_MOST_COMMON] if len(work) > _MOST_COMMON else 0)
        rare = torch.from_numpy((left[:, ~is_common].tocsr() @ right[:, ~is_common].T).toarray())
        return rare.addmm_(
            *(torch.from_numpy(each) for each in (left[:, is_common].toarray(), right[:, is_common].toarray().T))
        )


@storable("graph_profiles")
@dataclass(frozen=True)
class Profiles:
    """What the kernels know of some graphs."""

    rounds: list[Counts]
    vectors: np.ndarray  # (graphs, overall features)

    @staticmethod
    def of(graphs: Packed, node_labels: np.ndarray, edge_labels: np.ndarray, *, unary: bool) -> Profiles:
        """Colours start from the given columns of the features, or without any from the degrees."""
        x, batch = graphs.x, graphs.graph
        matrix = as_matrix(x)
        labels = row_names(matrix[:, node_labels]) if len(node_labels) else None
        along = row_names(graphs.edges.numpy()[:, edge_labels]) if graphs.edges is not None else None
        rounds = [Counts.of(*count_colours(batch, each[None])) for each in wl_colours(batch, ROUNDS, labels, along)]
        means = gathering(batch).matrix.divided_by_row_length().to_scipy() @ matrix
        means = means if isinstance(means, np.ndarray) else means.toarray()
        vectors = np.column_stack([np.log1p(batch.sizes), means, graphs.context.numpy()]).astype(np.float32)
        return Profiles([each.unary() for each in rounds] if unary else rounds, vectors)

    def __getitem__(self, rows: np.ndarray) -> Profiles:
        return Profiles([each[rows] for each in self.rounds], self.vectors[rows])

    def __len__(self) -> int:
        return len(self.vectors)

    def overlap(self, other: Profiles, depth: int, normalised: bool) -> Tensor:
        """The cosine of the counts of all colours up to a round; or their dot product, in units of a typical one.

        The latter is 1 more, as a small graph's prediction could otherwise be only the mean.
        """
        mine, theirs = self.rounds[: depth + 1], other.rounds[: depth + 1]
        total = mine[0].products(theirs[0])
        for left, right in zip(mine[1:], theirs[1:], strict=True):
            total += left.products(right)
        own, others = (torch.stack([r.squares() for r in each]).sum(0).clamp(min=1).rsqrt() for each in (mine, theirs))
        return total.mul_(own[:, None]).mul_(others) if normalised else total.mul_(others.median() ** 2).add_(1)

    def closeness(self, other: Profiles) -> Tensor:
        """A Matérn kernel on the overall features, in units of their spread among the ``other`` graphs."""
        theirs = torch.from_numpy(other.vectors)
        centre, spread = theirs.mean(0), theirs.std(0, correction=0).clamp(min=0.05) * theirs.shape[1] ** 0.5
        distance = torch.cdist((torch.from_numpy(self.vectors) - centre) / spread, (theirs - centre) / spread).mul_(0.7)
        return distance.neg().exp_().mul_(distance.add_(1))
