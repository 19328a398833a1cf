"""Kernel ridge regression on graphs: the Weisfeiler-Lehman baseline, and the partner of ``auto``'s network."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vicinal.storage import storable
from vicinal.training.objectives import Objective
from vicinal.training.similarity import Profiles

MOST_GRAPHS = 6000  # the time is cubic, so a larger training set is sampled
_MOST_FOR_CHOOSING = 1200
_MOST_PATTERNS = 3  # of gaps in the targets, for choosing
_AT_ONCE = 1024


class Setting(NamedTuple):
    depth: int
    overall: float  # the share of the kernel on overall features
    penalty: float
    normalised: bool = True


SUBTREE = [Setting(*each) for each in product((1, 3, 5), (0.0,), (0.005, 0.05, 0.5, 5.0), (True, False))]
BLENDED = [Setting(*each) for each in product((2, 5), (0.2, 0.7, 0.97), (0.005, 0.03, 0.2, 1.0))]


@storable("kernel_ridge")
@dataclass(frozen=True)
class KernelRidge:
    """Its outputs mean what a network's do under the same objective."""

    known: Profiles
    depth: int
    overall: float
    normalised: bool
    coefficients: np.ndarray  # (known graphs, outputs)
    intercept: np.ndarray

    @staticmethod
    def fit(
        graphs: Profiles, labels: np.ndarray, rows: np.ndarray, objective: Objective, settings: list[Setting], seed: int
    ) -> KernelRidge:
        """Choose a setting, and the scale of any logits, by the leave-one-out error on a sample of the ``rows``."""
        rows = np.random.default_rng(seed).permutation(rows)[:MOST_GRAPHS]
        wanted = torch.from_numpy(objective.as_numbers(labels[rows])).float()
        centred = wanted - wanted.nanmean(0).nan_to_num()
        sample, aims = graphs[rows[:_MOST_FOR_CHOOSING]], centred[:_MOST_FOR_CHOOSING]
        overlap, closeness = cache(partial(sample.overlap, sample)), cache(lambda: sample.closeness(sample))

        def left_out(setting: Setting) -> Tensor:
            gram = overlap(setting.depth, setting.normalised)
            gram = gram.lerp(closeness(), setting.overall) if setting.overall else gram
            return _solve(gram, aims, setting.penalty, leave_one_out=True)

        guesses = {setting: left_out(setting) for setting in settings}
        best = min(settings, key=lambda setting: (guesses[setting] - aims).square().nansum().item())
        scale, intercept = objective.calibrate(guesses[best], labels[rows])
        known = graphs[rows]
        known = Profiles(known.rounds[: best.depth + 1], known.vectors)
        gram = torch.empty(len(rows), len(rows))
        for part, block in zip(_pieces(known, np.arange(len(rows))), gram.split(_AT_ONCE), strict=True):
            block.copy_(_kernel(part, known, best.depth, best.overall, best.normalised))
        coefficients = _solve(gram, centred, best.penalty)
        return KernelRidge(known, best.depth, best.overall, best.normalised, scale * coefficients.numpy(), intercept)

    def outputs(self, graphs: Profiles, rows: np.ndarray) -> Tensor:
        coefficients = torch.from_numpy(self.coefficients).double()
        sums = [
            _kernel(part, self.known, self.depth, self.overall, self.normalised).double() @ coefficients
            for part in _pieces(graphs, rows)
        ]
        return (torch.cat(sums) + torch.from_numpy(self.intercept)).float()


def _pieces(graphs: Profiles, rows: np.ndarray) -> Iterator[Profiles]:
    return (graphs[rows[start : start + _AT_ONCE]] for start in range(0, len(rows), _AT_ONCE))


def _kernel(left: Profiles, right: Profiles, depth: int, overall: float, normalised: bool) -> Tensor:
    overlap = left.overlap(right, depth, normalised)
    return overlap.lerp_(left.closeness(right), overall) if overall else overlap


def _solve(gram: Tensor, aims: Tensor, penalty: float, *, leave_one_out: bool = False) -> Tensor:
    """The coefficients, or each row's prediction from the others. Outputs with the same gaps are solved together."""
    patterns, pattern_of = np.unique(~aims.isnan().numpy(), axis=1, return_inverse=True)
    result = torch.full_like(aims, torch.nan if leave_one_out else 0)
    for at, is_known in enumerate(patterns.T[: _MOST_PATTERNS if leave_one_out else None]):
        rows, columns = torch.from_numpy(np.flatnonzero(is_known)), torch.from_numpy(np.flatnonzero(pattern_of == at))
        system = gram if is_known.all() else gram[rows[:, None], rows]
        diagonal = system.diagonal().clone()
        system.diagonal().add_(penalty)
        factor, failed = torch.linalg.cholesky_ex(system)
        while failed:  # rounding, among many equal graphs
            system.diagonal().mul_(1.01)
            factor, failed = torch.linalg.cholesky_ex(system)
        system.diagonal().copy_(diagonal)
        own = aims[rows][:, columns]
        halfway = torch.linalg.solve_triangular(factor, own, upper=False)  # cholesky_solve would copy the factor
        solved = torch.linalg.solve_triangular(factor.T, halfway, upper=True)
        result[rows[:, None], columns] = (
            own - solved / torch.cholesky_inverse(factor).diag()[:, None] if leave_one_out else solved
        )
    return result
