"""Where a sparse matrix has entries."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph.memo import Immutable, memoised

MAX_SIZE = 2**31 - 1  # rows, columns and entries are numbered in int32


@dataclass(frozen=True, eq=False)
class Pattern(Immutable):
    """Compressed sparse rows: row ``i`` has entries in columns ``indices[indptr[i]:indptr[i + 1]]``.

    Internal. The kernels trust these arrays, so they are built from checked input and never handed to users.
    A row names no column twice; its columns need not be sorted.
    """

    indptr: Tensor  # int64
    indices: Tensor  # int32
    n_columns: int

    @staticmethod
    def of(indptr: np.ndarray, indices: np.ndarray, n_columns: int) -> Pattern:
        """Take ownership of two valid arrays."""
        check_size(len(indptr) - 1, n_columns, len(indices))
        return Pattern(
            torch.from_numpy(indptr.astype(np.int64, copy=False)),
            torch.from_numpy(indices.astype(np.int32, copy=False)),
            int(n_columns),
        )

    @staticmethod
    def from_sorted(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Pattern:
        """From distinct entries in order of row."""
        return Pattern.of(offsets(np.bincount(rows, minlength=shape[0])), columns, shape[1])

    @property
    def n_rows(self) -> int:
        return self.indptr.shape[0] - 1

    @property
    def n_entries(self) -> int:
        return self.indices.shape[0]

    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.indptr.diff(), output_size=self.n_entries)

    def spread(self, by_row: Tensor) -> Tensor:
        """Its row's value for each entry."""
        if by_row.is_cpu and not by_row.requires_grad and by_row.dtype != torch.bfloat16:
            return torch.from_numpy(np.repeat(by_row.numpy(), np.diff(self.indptr.numpy())))
        return by_row[self.rows()]

    @memoised
    def numbers(self) -> Tensor:
        """0, 1, 2... for the entries."""
        return torch.arange(self.n_entries, dtype=torch.int32)

    @memoised
    def by_entry(self) -> Pattern:
        """The same rows, with a column for each entry."""
        return Pattern(self.indptr, self.numbers(), self.n_entries)

    def to(self, device: torch.device) -> Pattern:
        return self if device == self.indptr.device else self._copy_on(device)

    @memoised
    def _copy_on(self, device: torch.device) -> Pattern:
        return Pattern(self.indptr.to(device), self.indices.to(device), self.n_columns)

    @memoised
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The transpose, and for each of its entries the number of the same entry here."""
        from vicinal.graph.transposing import transpose  # loads Numba

        starts, (rows, origins) = np.zeros(self.n_columns + 2, np.int64), np.empty((2, self.n_entries), np.int32)
        transpose(self.indptr.numpy(), self.indices.numpy(), starts, rows, origins)
        return Pattern.of(starts[:-1], rows, self.n_rows), torch.from_numpy(origins)

    @memoised
    def transposed_on(self, device: torch.device) -> tuple[Pattern, Tensor]:
        transposed, origins = self.transposed()
        return transposed.to(device), origins.to(device)

    @memoised
    def head(self, n_rows: int) -> Pattern:
        indptr = self.indptr[: n_rows + 1]
        return Pattern(indptr, self.indices[: int(indptr[-1])], self.n_columns)

    def select(self, rows: np.ndarray, columns: np.ndarray | None = None) -> tuple[Pattern, Tensor]:
        """Some rows, and some columns in the order given; with the number that each kept entry had."""
        first = self.indptr.numpy().take(rows)
        lengths = self.indptr.numpy()[1:].take(rows) - first
        entries = ranges(first, lengths)
        part = Pattern.of(offsets(lengths), self.indices.numpy().take(entries), self.n_columns)
        if columns is None:
            return part, torch.from_numpy(entries.astype(np.int32))
        numbered = part.to_scipy(entries.astype(np.int32))[:, columns]
        numbered.sort_indices()
        return Pattern.of(numbered.indptr, numbered.indices, len(columns)), torch.from_numpy(numbered.data)

    @memoised
    def with_diagonal(self) -> tuple[Pattern, Tensor, Tensor]:
        """The pattern with every (i, i); where the old entries went, and where the diagonal is."""
        rows, columns = self.rows().numpy(), self.indices.numpy()
        diagonal = np.arange(self.n_rows)
        absent = np.ones(self.n_rows, bool)
        absent[rows[rows == columns]] = False
        # Each diagonal entry follows the row's smaller columns, which keeps sorted rows sorted.
        indptr = offsets(self.indptr.diff().numpy() + absent)
        diagonal_at = indptr[:-1] + np.bincount(rows[columns < rows], minlength=self.n_rows)
        is_old = np.ones(indptr[-1], bool)
        is_old[diagonal_at[absent]] = False
        old_at = np.flatnonzero(is_old)
        diagonal_at[~absent] = old_at[rows == columns]
        indices = np.empty(indptr[-1], np.int32)
        indices[old_at], indices[diagonal_at] = columns, diagonal
        pattern = Pattern.of(indptr, indices, self.n_columns)
        return pattern, torch.from_numpy(old_at.astype(np.int32)), torch.from_numpy(diagonal_at)

    def to_scipy(self, values: np.ndarray) -> sp.csr_array:
        """A SciPy matrix that shares this pattern's memory."""
        indptr = self.indptr.numpy().astype(np.int32)
        return sp.csr_array((values, self.indices.numpy(), indptr), shape=(self.n_rows, self.n_columns))


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each run of ``counts`` items starts, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """``arange(start, start + length)`` for each, joined."""
    places = offsets(lengths)
    return np.arange(places[-1]) + np.repeat(starts - places[:-1], lengths)


def check_size(*sizes: int) -> None:
    if max(sizes) > MAX_SIZE:
        raise InputError(f"a graph holds at most {MAX_SIZE:,} nodes and as many edges, not {max(sizes):,}")
