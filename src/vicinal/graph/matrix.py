"""A sparse matrix: a graph's adjacency, or node features that are mostly zero."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph.arrays import as_indices, checked_csr
from vicinal.graph.memo import Immutable, memoised, memoised_or_traced, untraced
from vicinal.graph.pattern import Pattern


@dataclass(frozen=True, eq=False, repr=False)
class SparseMatrix(Immutable):
    """An immutable sparse matrix that remembers its transpose.

    Give one to a layer in place of a dense feature tensor, and the zeros cost nothing, in dropout too.
    Build it with :meth:`of`.
    """

    pattern: Pattern
    values: Tensor | None = None  # None stands for all ones
    symmetric: bool = False

    @staticmethod
    @untraced
    def of(matrix: Any) -> SparseMatrix:
        """Copy a SciPy matrix, a NumPy array or a tensor, dense or sparse."""
        if isinstance(matrix, Tensor) and matrix.requires_grad:
            raise InputError("sparse features cannot take gradients; pass them as a dense tensor")
        csr = checked_csr(matrix)
        values = torch.from_numpy(csr.data.astype(np.float64 if csr.dtype == np.float64 else np.float32, copy=False))
        return SparseMatrix(Pattern.of(csr.indptr, csr.indices, csr.shape[1]), values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.n_rows, self.pattern.n_columns

    @property
    def requires_grad(self) -> bool:
        return self.values is not None and self.values.requires_grad

    @property
    def T(self) -> SparseMatrix:
        return self if self.symmetric else self._transposed()

    @memoised_or_traced
    def _transposed(self) -> SparseMatrix:
        transposed, origins = self.pattern.transposed()
        if self.values is not None and not self.values.is_cpu:
            origins = self.pattern.transposed_on(self.values.device)[1]
        return self._rearranged(transposed, origins)

    def to(self, device: torch.device | str) -> SparseMatrix:
        """With its values on a device, so that dropout runs there too."""
        if self.values is None or self.values.device == torch.device(device):
            return self
        return SparseMatrix(self.pattern, self.values.to(device), self.symmetric)

    def select(self, rows: np.ndarray, columns: np.ndarray | None = None) -> SparseMatrix:
        return self._rearranged(*self.pattern.select(rows, columns))

    def __getitem__(self, rows: Any) -> SparseMatrix:
        """Some rows, by a slice, their numbers or a mask."""
        n_rows = self.shape[0]
        return self.select(np.arange(n_rows)[rows] if isinstance(rows, slice) else as_indices(rows, n_rows, "row"))

    @memoised
    def head(self, n_rows: int) -> SparseMatrix:
        """The first rows."""
        pattern = self.pattern.head(n_rows)
        return SparseMatrix(pattern, None if self.values is None else self.values[: pattern.n_entries])

    def _rearranged(self, pattern: Pattern, origins: Tensor) -> SparseMatrix:
        if self.values is None:
            return SparseMatrix(pattern)
        return SparseMatrix(pattern, self.values.index_select(0, origins.to(self.values.device)))

    def dense_values(self) -> Tensor:
        """The entries, with implicit ones written out."""
        return torch.ones(self.pattern.n_entries, dtype=torch.float64) if self.values is None else self.values

    def row_sums(self) -> Tensor:
        if self.values is None:
            return self.pattern.indptr.diff().double()
        pattern = self.pattern.to(self.values.device)
        if self.requires_grad or not pattern.n_entries:
            return self.values.new_zeros(self.shape[0]).index_add(0, pattern.rows(), self.values)
        return torch.segment_reduce(self.values, "sum", offsets=pattern.indptr, unsafe=True)

    def plus_diagonal(self, diagonal: Tensor, scale: Tensor | float = 1.0) -> SparseMatrix:
        """``scale * self + diag(diagonal)``. A scale for each entry must keep a symmetric matrix so."""
        old = scale * self.dense_values()
        if not diagonal.any() and not diagonal.requires_grad:
            return SparseMatrix(self.pattern, old, self.symmetric)
        pattern, old_at, diagonal_at = self.pattern.with_diagonal()
        values = old.new_zeros(pattern.n_entries).index_add(0, old_at.to(old.device), old)
        return SparseMatrix(pattern, values.index_add(0, diagonal_at.to(old.device), diagonal.to(old)), self.symmetric)

    def values_like(self, x: Tensor) -> Tensor | None:
        """The entries on the device and in the type of ``x``."""
        if self.values is None or (self.values.dtype == x.dtype and self.values.device == x.device):
            return self.values
        return self._converted(x.device, x.dtype)

    @memoised_or_traced
    def _converted(self, device: torch.device, dtype: torch.dtype) -> Tensor:
        return self.dense_values().to(dtype).to(device)

    @memoised_or_traced
    def divided_by_row_length(self) -> SparseMatrix:
        """The matrix whose product takes a mean over each row's entries."""
        values = self.dense_values()
        pattern = self.pattern.to(values.device)
        return SparseMatrix(self.pattern, values / pattern.indptr.diff()[pattern.rows()])

    @memoised
    def to_dense(self) -> Tensor:
        values, n_entries = self.dense_values(), int(self.pattern.indptr[-1])  # reading a value also ends a recording
        pattern = self.pattern.to(values.device)
        where = torch.repeat_interleave(pattern.indptr.diff()), pattern.indices[:n_entries]
        return values.new_zeros(self.shape).index_put(where, values[:n_entries])

    def to_scipy(self) -> sp.csr_array:
        return self.pattern.to_scipy(self.dense_values().detach().cpu().numpy()).copy()

    def __repr__(self) -> str:
        return f"SparseMatrix(shape={self.shape}, n_entries={self.pattern.n_entries})"
