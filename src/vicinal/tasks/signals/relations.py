"""Normal operation as linear filters on the sensor graph, with a weight for every edge and lag."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from vicinal.graph import Graph
from vicinal.storage import storable

_MOST_NEIGHBOURS, _MOST_ROWS = 24, 20_000
_FOLDS = 5
_DOUBT = 5  # a missing input's error lasts, where others average out
_PENALTIES = np.geomspace(1e-6, 10, 8)


@storable("relations")
@dataclass(frozen=True)
class Relations:
    """Each sensor's reading less what its neighbours' readings, and ``lags`` earlier steps of both, make of it."""

    indptr: np.ndarray
    indices: np.ndarray  # lag * sensors + sensor
    weights: np.ndarray  # in units of the residual's spread, with the sensor's own among them
    lags: int

    @staticmethod
    def fit(lagged: np.ndarray, graph: Graph) -> Relations:
        """From (times, lags + 1, sensors), standardised, by ridge regression.

        Each sensor's penalty and spread come from stretches that were left out in turn, so they are not flattering.
        """
        lagged, n = lagged[-_MOST_ROWS:], graph.n_nodes
        columns, matrix = np.ascontiguousarray(lagged.reshape(len(lagged), -1).T), graph.symmetrized().to_scipy()
        members, weights = [], []
        for sensor in range(n):
            edges = slice(*matrix.indptr[sensor : sensor + 2])
            near = np.append(
                sensor, matrix.indices[edges][np.argsort(-matrix.data[edges], kind="stable")[:_MOST_NEIGHBOURS]]
            )
            members.append((np.arange(lagged.shape[1])[:, None] * n + near).ravel())
            weights.append(_residual_weights(columns[members[-1]].T))
        indptr = np.cumsum([0, *map(len, members)])
        return Relations(indptr, np.concatenate(members), np.concatenate(weights), lagged.shape[1] - 1)

    @cached_property
    def matrix(self) -> sp.csr_array:
        n = len(self.indptr) - 1
        matrix = sp.csr_array((self.weights, self.indices, self.indptr), shape=(n, n * (self.lags + 1)))
        matrix.check_format()
        return matrix

    def residuals(self, lagged: np.ndarray) -> np.ndarray:
        """(times, sensors), about standard normal. A missing input counts as its mean, and widens the spread."""
        inputs = lagged[:, : self.lags + 1].reshape(len(lagged), -1)
        missing = np.isnan(inputs)
        residuals = (self.matrix @ np.where(missing, 0, inputs).T).T
        if missing.any():
            residuals /= np.hypot(1, _DOUBT * (abs(self.matrix) @ missing.T.astype(float)).T)
        return np.where(np.isnan(lagged[:, 0]), 0, residuals)

    def blame(self, residuals: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """How much of the squared residuals an offset in each sensor alone would explain, whether new or lasting."""
        n, scale = residuals.shape[1], sp.diags_array(1 / spreads)
        parts = [scale @ self.matrix[:, lag * n : (lag + 1) * n] for lag in range(self.lags + 1)]
        effects, residuals = [parts[0], sum(parts[1:], parts[0])][: len(parts)], residuals / spreads
        explained = np.max(
            [(each.T @ residuals.T).T ** 2 / each.power(2).sum(axis=0).clip(1e-12) for each in effects], 0
        )
        total = (residuals**2).sum(1, keepdims=True) + n
        return -2 * n * np.log1p(-explained / total)  # a likelihood ratio, for noise of unknown size


def _residual_weights(table: np.ndarray) -> np.ndarray:
    """For the first column less its ridge regression on the others."""
    table = table[np.isfinite(table[:, 0])]
    is_whole = np.isfinite(table).all(1)
    table = table[is_whole] if is_whole.sum() >= max(len(table) / 4, 4 * table.shape[1]) else np.nan_to_num(table)
    own = np.eye(table.shape[1])[0]
    if len(table) < _FOLDS or not table[:, 0].any():
        return own
    parts = np.array([part.T @ part for part in np.array_split(table, _FOLDS)])
    grams = np.concatenate([parts.sum(0) - parts, parts.sum(0)[None]])
    values, vectors = np.linalg.eigh(grams[:, 1:, 1:])
    shrunk = np.einsum("fij,fi->fj", vectors, grams[:, 1:, 0]) / (values + _PENALTIES[:, None, None] * len(table))
    weights = own - np.pad(np.einsum("fij,pfj->pfi", vectors, shrunk), ((0, 0), (0, 0), (1, 0)))
    errors = np.einsum("pfi,fij,pfj->p", weights[:, :-1], parts, weights[:, :-1], optimize=True) / len(table)
    return weights[errors.argmin(), -1] / max(errors.min(), 1e-8) ** 0.5
