"""Checks on the arrays that users hand in. Past this point indices are trusted."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph.pattern import MAX_SIZE, check_size


def as_array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)


def as_numbers(values: Any, limit: int | None, name: str) -> np.ndarray:
    """A list of whole numbers from 0 up to ``limit``, as int64."""
    array = as_array(values)
    if array.ndim != 1:
        raise InputError(f"{name} must be one-dimensional, not of shape {array.shape}")
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"{name} must hold whole numbers, not {array.dtype}; read_graph takes ids of any kind")
    limit = MAX_SIZE if limit is None else limit
    if array.size and (array.min() < 0 or array.max() >= limit):
        at = int(np.argmax((array < 0) | (array >= limit)))
        raise InputError(f"{name}[{at}] is {array[at]}, outside the range 0 to {limit - 1}")
    return array.astype(np.int64, copy=False)


def as_indices(values: Any, limit: int, name: str) -> np.ndarray:
    """Like :func:`as_numbers`, but a boolean mask will do too."""
    array = as_array(values)
    if array.dtype != bool:
        return as_numbers(array, limit, name)
    if array.shape != (limit,):
        raise InputError(f"a mask of {name} must have shape ({limit},), not {array.shape}")
    return np.flatnonzero(array)


def as_distinct(values: Any, limit: int, name: str) -> np.ndarray:
    indices = as_indices(values, limit, name)
    counts = np.bincount(indices)
    if counts.size and counts.max() > 1:
        raise InputError(f"{name} holds {counts.argmax()} more than once")
    return indices


def as_weights(values: Any, n_edges: int) -> Tensor:
    """One weight for each edge, as a tensor that may share the caller's memory."""
    weight = values if isinstance(values, Tensor) else torch.tensor(np.ascontiguousarray(values, dtype=np.float64))
    if weight.shape != (n_edges,):
        raise InputError(f"weight must have shape ({n_edges},), one value for each edge, not {tuple(weight.shape)}")
    return weight if weight.is_floating_point() else weight.double()


def checked_csr(matrix: Any) -> sp.csr_array:
    """A private copy of a dense or sparse matrix, with sorted rows and neither repeats nor stored zeros."""
    if isinstance(matrix, Tensor) and matrix.layout != torch.strided:
        coo = matrix.detach().cpu().to_sparse_coo().coalesce()
        matrix = sp.coo_array((coo.values().numpy(), tuple(coo.indices().numpy())), shape=tuple(coo.shape))
    elif not sp.issparse(matrix):
        matrix = as_array(matrix)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"expected a matrix of real numbers, not {matrix.dtype} of shape {matrix.shape}")
    check_size(*matrix.shape)
    try:
        if sp.issparse(matrix):
            matrix = matrix.copy()
            if hasattr(matrix, "check_format"):  # SciPy leaves the indices of compressed formats unchecked
                matrix.check_format(full_check=True)
        csr = sp.csr_array(matrix)
    except ValueError as error:
        raise InputError(f"the sparse matrix is malformed: {error}") from error
    csr.sum_duplicates()
    csr.eliminate_zeros()
    return csr
