"""Check the ids, columns and features that are given as arrays."""

from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch

from vicinal.data.sources import to_frame, to_series
from vicinal.data.table import Table
from vicinal.errors import InputError
from vicinal.graph.arrays import as_array, checked_csr


def ids_and_columns(ids: Any, columns: Any, count: int, role: str) -> tuple[pl.Series, Table]:
    """The ids are by default the ``id`` column, or else 0, 1, 2..."""
    table = Table(f"the {role} table", pl.DataFrame() if columns is None else to_frame(columns))
    if ids is None and (name := table.find("id")):
        ids, table = table.column(name), table.without(name)
    ids = to_series("id", np.arange(count) if ids is None else ids)
    for name, n_rows in ((table.name, table.frame.height if table.columns else count), ("ids", len(ids))):
        if n_rows != count:
            raise InputError(f"{name} has {n_rows:,} rows, but there are {count:,} {role}s")
    if ids.has_nulls() or ids.is_duplicated().any():
        raise InputError(f"id {ids.filter(ids.is_null() | ids.is_duplicated())[0]!r} is missing or repeated")
    return ids, table


def id_list(ids: Any) -> pl.Series:
    ids = to_series("id", [ids] if np.isscalar(ids) else ids)
    if not len(ids):
        raise InputError("no ids were given to predict for")
    return ids


def feature_matrix(features: Any) -> np.ndarray | sp.csr_array:
    if sp.issparse(features) or getattr(features, "layout", torch.strided) != torch.strided:
        return checked_csr(features)
    matrix = as_array(features)
    if matrix.ndim not in (1, 2) or matrix.dtype.kind not in "biuf":
        raise InputError(f"features must be a matrix of numbers, not {matrix.dtype} of shape {matrix.shape}")
    return matrix[:, None] if matrix.ndim == 1 else matrix
