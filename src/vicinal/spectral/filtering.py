"""Apply filters, in the spectrum or in the neighbourhood."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal import ops
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.graph.builders import within_hops
from vicinal.spectral.fourier import fourier_basis
from vicinal.spectral.laplacians import laplacian, rescaled, spectrum_bound
from vicinal.spectral.responses import Response
from vicinal.spectral.signals import by_node, on_signals

MAX_TERMS = 4096
_TOLERANCE = 1e-7  # of the series, relative to the greatest gain


@on_signals
def apply_filter(
    graph: Graph,
    x: Tensor,
    response: Response | Sequence[Response],
    kind: str = "symmetric",
    *,
    exact: bool = False,
    terms: int | None = None,
) -> Tensor:
    """g(L) x, for any function g of a NumPy array of eigenvalues. A list of them gives a stack of results.

    By default a Chebyshev series does it, in time linear in the edges, with as many ``terms`` as make it accurate
    to about 1e-7. ``exact`` goes through the whole eigenbasis instead.
    """
    responses = [response] if callable(response) else list(response)
    if exact:
        basis = fourier_basis(graph, kind)
        spectrum, gains = basis.transform(x), _gains(responses, basis.values.numpy())
        results = [basis.inverse(spectrum * by_node(torch.tensor(gain), x)) for gain in gains]
    else:
        series = chebyshev_coefficients(responses, spectrum_bound(graph, kind), terms)
        results = [torch.zeros_like(x) for _ in responses]
        for (sign, term), row in zip(ops.chebyshev_terms(rescaled(graph, kind), x, len(series)), series, strict=True):
            for result, coefficient in zip(results, row.tolist(), strict=True):
                result.add_(term, alpha=sign * coefficient)
    return results[0] if callable(response) else torch.stack(results)


def _gains(responses: list[Response], values: np.ndarray) -> np.ndarray:
    gains = np.array([np.broadcast_to(response(values), values.shape) for response in responses], dtype=float)
    if not np.isfinite(gains).all():
        raise InputError(f"the filter is not finite at the eigenvalue {values[~np.isfinite(gains).all(0)][0]:g}")
    return gains


def chebyshev_coefficients(responses: list[Response], bound: float, terms: int | None) -> np.ndarray:
    """(terms, responses) on [0, bound], with the first row already halved."""
    from scipy.fft import dct  # slow to import

    if terms is not None and not 1 <= terms <= MAX_TERMS:
        raise InputError(f"terms must be from 1 to {MAX_TERMS:,}, not {terms}")
    n_points = 4 * MAX_TERMS
    gains = _gains(responses, bound / 2 * (np.cos(np.pi * (np.arange(n_points) + 0.5) / n_points) + 1))
    series = dct(gains).T / n_points
    series[0] /= 2
    if terms is None:
        tail = np.abs(series[::-1]).cumsum(0).max(1)
        terms = max(int((tail > _TOLERANCE * np.abs(gains).max()).sum()), 1)
    if terms > MAX_TERMS:
        raise InputError(
            f"this filter is too sharp for {MAX_TERMS:,} Chebyshev terms. Soften it, use the exact method, "
            "or name a number of terms and accept some ringing"
        )
    return series[:terms]


@on_signals
def polynomial_filter(graph: Graph, x: Tensor, coefficients: Any, kind: str = "symmetric") -> Tensor:
    """The sum of ``coefficients[k] * L^k x``, which reaches exactly ``len(coefficients) - 1`` hops."""
    operator, result = laplacian(graph, kind), coefficients[-1] * x
    for k in reversed(range(len(coefficients) - 1)):
        result = ops.spmm(operator, result, add=coefficients[k] * x)
    return result


@on_signals
def hop_filter(graph: Graph, x: Tensor, weights: Any) -> Tensor:
    """``y[i]`` is the sum of ``weights[d] * x[j]`` over the nodes j at each distance d from i, itself included."""
    near, distance = within_hops(graph, len(weights) - 1)
    return ops.spmm(near, x, weight=torch.as_tensor(weights, dtype=x.dtype)[distance])


def energy_spectrum(
    graph: Graph, x: Any, kind: str = "symmetric", *, terms: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies, and how densely the energy of each column of ``x`` lies at each; the density integrates to |x|^2.

    It is a Chebyshev series with Jackson's damping, so it needs no eigenvectors; more terms blur less.
    """
    signal = torch.as_tensor(x).detach().double().reshape(graph.n_nodes, -1)
    if kind == "random_walk":  # which has the symmetric Laplacian's spectrum, for a rescaled signal
        signal, kind = signal * graph.matrix.row_sums().sqrt()[:, None], "symmetric"
    series = ops.chebyshev_terms(rescaled(graph, kind), signal, terms)
    moments = torch.stack([sign * (signal * term).sum(0) for sign, term in series]).numpy()
    k, step, bound = np.arange(terms), np.pi / (terms + 1), spectrum_bound(graph, kind)
    damping = ((terms - k + 1) * np.cos(k * step) + np.sin(k * step) / np.tan(step)) / (terms + 1) * np.where(k, 2, 1)
    angles = np.pi * (np.arange(4 * terms)[::-1] + 0.5) / (4 * terms)
    density = np.cos(np.outer(angles, k)) @ (damping[:, None] * moments) / (np.pi * bound / 2 * np.sin(angles))[:, None]
    return bound / 2 * (np.cos(angles) + 1), density.clip(0)
