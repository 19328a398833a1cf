"""Encode a matrix of numbers: a sparse block stays as it is, and the other columns are standardised."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from vicinal.storage import storable

Matrix: TypeAlias = np.ndarray | sp.csr_array

MIN_BLOCK = 32  # fewer mostly-zero columns are separate measurements, which row normalisation would mix up
LARGEST = np.float32(1e38)  # beyond it a number stands for "none", as 3.4e38 often does
_SKEWED = 1.5
_SAMPLE_ROWS = 10_000
_CHUNK = 1 << 21  # cells in float64 at once
_CLIP = 20  # standard deviations


@storable("numbers")
@dataclass(frozen=True)
class NumberEncoder:
    """Columns are given by position. A skewed dense one first goes through ``asinh((x - origin) / unit)``."""

    block: np.ndarray
    dense: np.ndarray
    origin: np.ndarray
    unit: np.ndarray  # 0 where the column is not skewed
    mean: np.ndarray
    scale: np.ndarray
    flagged: np.ndarray  # the dense columns with gaps, each of which gets a column that marks them

    @staticmethod
    def fit(matrix: Matrix) -> NumberEncoder:
        low, high, n_nonzero, n_gaps = _profile(matrix)
        varies = (low < high) | ((n_gaps > 0) & (n_gaps < matrix.shape[0]))
        in_block = _block_members(varies & (low >= 0), high, n_nonzero / max(matrix.shape[0], 1), n_gaps)
        if sp.issparse(matrix) and (varies & ~in_block).sum() >= MIN_BLOCK:  # too many to make dense
            in_block = varies
        dense = np.flatnonzero(varies & ~in_block)
        origin, unit, mean, scale = np.zeros((4, len(dense)))
        step = max(_CHUNK // max(matrix.shape[0], 1), 16)
        for part in (slice(start, start + step) for start in range(0, len(dense), step)):
            values = _dense(matrix[:, dense[part]])
            origin[part], unit[part] = np.transpose([_skew_remedy(column) for column in values.T])
            values = _unskewed(values, origin[part], unit[part])
            gaps = n_gaps[dense[part]].any()
            mean[part] = (np.nanmean if gaps else np.mean)(values, 0)
            scale[part] = (np.nanstd if gaps else np.std)(values, 0)
        scale[~(scale > 0)] = 1
        return NumberEncoder(np.flatnonzero(in_block), dense, origin, unit, mean, scale, np.flatnonzero(n_gaps[dense]))

    @property
    def used(self) -> np.ndarray:
        return np.union1d(self.block, self.dense)

    def narrowed(self) -> NumberEncoder:
        """The same encoder for a matrix of only the ``used`` columns."""
        block, dense = np.searchsorted(self.used, self.block), np.searchsorted(self.used, self.dense)
        return NumberEncoder(block, dense, self.origin, self.unit, self.mean, self.scale, self.flagged)

    def sources(self, names: Sequence[str]) -> list[str]:
        """For each feature, the name of its column."""
        return [names[at] for at in (*self.dense, *self.dense[self.flagged], *self.block)]

    def encode(self, matrix: Matrix, row_norm: str) -> list[Matrix]:
        dense = np.empty((matrix.shape[0], len(self.dense) + len(self.flagged)), np.float32)
        block = [sp.csr_array((0, len(self.block)), dtype=np.float32)]
        step = max(matrix.shape[0] if sp.issparse(matrix) else _CHUNK // max(matrix.shape[1], 1), 1)
        for rows in (slice(start, start + step) for start in range(0, matrix.shape[0], step)):
            values = _dense(matrix[rows][:, self.dense])
            dense[rows, len(self.dense) :] = np.isnan(values[:, self.flagged])
            scaled = (_unskewed(values, self.origin, self.unit) - self.mean) / self.scale
            dense[rows, : len(self.dense)] = np.nan_to_num(scaled.clip(-_CLIP, _CLIP), copy=False)
            block.append(sp.csr_array(matrix[rows][:, self.block], dtype=np.float32))
        return [dense, normalised_rows(sp.vstack(block, format="csr"), row_norm)]


def normalised_rows(block: sp.csr_array, row_norm: str) -> sp.csr_array:
    """Scale each row to a ``"sum"`` or a ``"length"`` of 1, or leave it if ``"none"``, in place. A gap counts as 0."""
    block.data[~np.isfinite(block.data)] = 0
    block.eliminate_zeros()
    if row_norm == "none":
        return block
    size = abs(block).sum(axis=1) if row_norm == "sum" else np.sqrt(block.astype(float).power(2).sum(axis=1))
    block.data /= np.repeat(size, np.diff(block.indptr))
    return block


def _dense(matrix: Matrix) -> np.ndarray:
    """A copy in float64, with infinities and their stand-ins as gaps."""
    values = (matrix.toarray() if isinstance(matrix, sp.sparray) else matrix).astype(np.float64)
    values[np.abs(values) > LARGEST] = np.nan
    return values


def _profile(matrix: Matrix) -> tuple[np.ndarray, ...]:
    """Each column's least and greatest value, and its numbers of non-zero values and of gaps."""
    if isinstance(matrix, np.ndarray):
        finite = np.abs(matrix) <= LARGEST
        values = matrix if finite.all() else np.where(finite, matrix, np.nan)
        low, high = (
            (np.fmin.reduce(values, 0), np.fmax.reduce(values, 0)) if len(values) else np.zeros((2, values.shape[1]))
        )
        return low, high, np.count_nonzero(finite & (matrix != 0), 0), len(matrix) - finite.sum(0)
    finite, known = np.isfinite(matrix.data), matrix.astype(np.float64)
    known.data[~finite] = 0
    counts = (np.bincount(matrix.indices[kind], minlength=matrix.shape[1]) for kind in (finite, ~finite))
    return known.min(axis=0).toarray(), known.max(axis=0).toarray(), *counts


def _block_members(eligible: np.ndarray, high: np.ndarray, density: np.ndarray, n_gaps: np.ndarray) -> np.ndarray:
    """The mostly-zero columns of like size, as a bag of words has, and with them its commonest words."""
    mostly_zero = eligible & (density < 0.5)
    if mostly_zero.sum() < MIN_BLOCK:
        return np.zeros_like(eligible)
    usual = np.percentile(high[mostly_zero].astype(float), 99, method="lower")
    is_common_word = eligible & (density < 0.99) & (high <= usual) & (n_gaps == 0)
    members = (mostly_zero & (high <= 20 * usual)) | is_common_word
    return members if density[members].mean() < 0.5 else np.zeros_like(eligible)


def _unskewed(values: np.ndarray, origin: np.ndarray, unit: np.ndarray) -> np.ndarray:
    skewed = unit > 0
    values[:, skewed] = np.arcsinh((values[:, skewed] - origin[skewed]) / unit[skewed])
    return values


def _skew_remedy(column: np.ndarray) -> tuple[float, float]:
    """The origin and unit of a transform that is logarithmic in a long tail, or zeros if none would help."""
    sample = column[:: 1 + len(column) // _SAMPLE_ROWS]
    sample = sample[~np.isnan(sample)]
    if len(sample) < 20 or (skew := _skew(sample)) < _SKEWED:
        return 0, 0
    origin = 0 if sample.min() >= 0 and np.median(sample) > 2 * sample.min() else np.median(sample)
    distance = np.abs(sample - origin)
    unit = np.percentile(distance[distance > 0], 25)
    return (origin, unit) if _skew(np.arcsinh((sample - origin) / unit)) < 0.9 * skew else (0, 0)


def _skew(sample: np.ndarray) -> float:
    """The third absolute moment of the standardised values, less a normal distribution's: either tail raises it."""
    distance = np.abs(sample - sample.mean())
    if not distance.any():
        return 0
    distance /= distance.max()
    return float((distance**2 * distance).mean() / (distance**2).mean() ** 1.5 - 1.6)
