"""Common filters. Each gives a function from an array of eigenvalues to the gain at each."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from vicinal.errors import InputError

Response: TypeAlias = Callable[[np.ndarray], np.ndarray]


def heat(time: float = 1.0) -> Response:
    """exp(-time * λ): diffusion for some time."""
    _check_not_negative("time", time)
    return lambda values: np.exp(-time * values)


def tikhonov(strength: float = 1.0) -> Response:
    """1 / (1 + strength * λ): the y that minimises |y - x|^2 + strength * y^T L y."""
    _check_not_negative("strength", strength)
    return lambda values: 1 / (1 + strength * values)


def wavelet(scale: float = 1.0) -> Response:
    """The Mexican hat, sλ exp(-sλ), which peaks at λ = 1 / scale."""
    _check_not_negative("scale", scale)
    return lambda values: scale * values * np.exp(-scale * values)


def low_pass(cutoff: float, width: float | None = None) -> Response:
    """1 below the cutoff and 0 above, with a logistic step about ``width`` wide: by default, a fifth of the cutoff.

    A width of 0 gives the ideal filter, which only the exact method applies without ringing.
    """
    step = cutoff / 5 if width is None else width
    _check_not_negative("cutoff", cutoff)
    _check_not_negative("width", step)
    return lambda values: (
        (1 + np.tanh(2 * (cutoff - values) / step)) / 2 if step else (values <= cutoff + 1e-10).astype(float)
    )


def high_pass(cutoff: float, width: float | None = None) -> Response:
    """What :func:`low_pass` removes."""
    low = low_pass(cutoff, width)
    return lambda values: 1 - low(values)


def band_pass(low: float, high: float, width: float | None = None) -> Response:
    """What lies between two cutoffs."""
    if not low < high:
        raise InputError(f"a band runs from a lower cutoff to a higher one, not from {low} to {high}")
    above, below = high_pass(low, width), low_pass(high, width)
    return lambda values: above(values) * below(values)


def _check_not_negative(name: str, value: float) -> None:
    if not 0 <= value < np.inf:
        raise InputError(f"a filter's {name} must be 0 or more, not {value}")
