"""The keywords that all estimators take, and the recipes that they stand for."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Self

import torch

from vicinal import storage
from vicinal.errors import InputError, check_choice, check_range
from vicinal.models import Recipe
from vicinal.models.portfolios import EFFORTS, Portfolio

# Each numeric keyword's type and its least and greatest value.
_RANGES: dict[str, tuple[type, float, float]] = {
    "hidden": (Integral, 1, 16_384),
    "dimensions": (Integral, 1, 16_384),
    "negatives": (Integral, 1, 100),
    "layers": (Integral, 1, 256),
    "epochs": (Integral, 1, math.inf),
    "patience": (Integral, 1, math.inf),
    "dropout": (Real, 0, 0.99),
    "learning_rate": (Real, 1e-12, 100),
    "weight_decay": (Real, 0, 100),
    "batch_size": (Integral, 1, math.inf),
    "seed": (Integral, 0, 2**63 - 1),
}
_NAMED = ("skip", "norm", "readout", "sampler", "fanouts", "decoder")
_OF_THE_RUN = ("device", "verbose", "memory", "checkpoint", "checkpoint_every", "resume", "report")
_OF_THE_NETWORK = (
    "hidden",
    "layers",
    "dropout",
    "skip",
    "norm",
    "options",
    "learning_rate",
    "weight_decay",
    "readout",
    "decoder",
    "dimensions",
    "negatives",
)


@dataclass(kw_only=True, eq=False, repr=False)
class Keywords:
    """The keywords that every estimator takes. ``None`` leaves one at the model's own value.

    Args:
        model: The recipe's name. "auto" tries several, unless a keyword below says what the network is to be.
        effort: How much "auto" tries: "low", "normal" or "high". It counts work, not time, so a seed still repeats.
        hidden, layers, dropout: The network's width, depth and dropout rate.
        skip, norm: Whether layers have a skip connection; their normalisation: "layer", "batch" or "none".
        options: The convolution's own keywords, such as ``{"normalize": True}``.
        learning_rate, weight_decay, epochs: For Adam.
        patience: Epochs without improvement before training stops. ``None`` runs exactly ``epochs`` epochs.
        metric: What early stopping watches; by default one that suits the target.
        refit: Once scored, train again on every label.
        baselines: Whether to score the trivial guess and a model without the graph too.
        seed: Fixes the split, the first weights and the dropout. No global generator is touched.
        device: "auto" takes CUDA where there is one.
        precision: "bfloat16" trains with dense products in that type. Predictions are always in float32.
        checkpoint, checkpoint_every: A file that training is saved to as it goes, and the least seconds between saves.
        resume: Go on from the checkpoint, if there is one.
        report: An HTML file to write when the fit is done; see :meth:`write_report`.
        verbose: Whether to print what was inferred, and a progress bar, to standard error.
    """

    model: str = "auto"
    effort: str = "normal"
    hidden: int | None = None
    layers: int | None = None
    dropout: float | None = None
    skip: bool | None = None
    norm: str | None = None
    options: dict[str, Any] | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    epochs: int | None = None
    patience: int | str | None = "auto"
    metric: str | None = None
    refit: bool = False
    baselines: bool = True
    seed: int = 0
    device: str = "auto"
    precision: str = "float32"
    checkpoint: storage.PathLike | None = None
    checkpoint_every: float = 10.0
    resume: bool = False
    report: storage.PathLike | None = None
    verbose: bool = True

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            check_choice("a keyword", name, self.get_params())
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        return self._described(self.get_params())

    def _described(self, params: dict[str, Any]) -> str:
        changed = (each.name for each in fields(self) if params.get(each.name, each.default) != each.default)
        return f"{type(self).__name__}({', '.join(f'{name}={params[name]!r}' for name in changed)})"

    def _model_params(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params().items() if name not in _OF_THE_RUN}

    def _recipe(self, models: dict[str, Recipe]) -> Recipe:
        """The named recipe, with the keywords that were given."""
        check_choice("--model", str(self.model).lower(), models)
        recipe = models[self.model.lower()]
        given = {name: getattr(self, name) for name in (*_RANGES, *_NAMED) if getattr(self, name, None) is not None}
        if self.patience == "auto":
            del given["patience"]
        else:
            recipe = replace(recipe, patience=None, stop_on_trend=False)
        check_ranges(given)
        if given.pop("seed", None) is None:
            raise InputError("--seed must be a whole number, not None")
        if self.norm == "none":
            given["norm"] = None
        recipe = replace(recipe, options={**recipe.options, **(self.options or {})}, **given)
        recipe.check()
        return recipe

    def _searches(self) -> bool:
        check_choice("--effort", self.effort, EFFORTS)
        is_open = all(getattr(self, name, None) is None for name in _OF_THE_NETWORK)
        return self.model.lower() == "auto" and is_open and self.patience is not None

    def _candidates(self, recipe: Recipe, portfolio: Portfolio) -> dict[str, Recipe]:
        """What to try: of the portfolio the first and those that the effort allows; or else the one ``recipe``."""
        if not self._searches():
            return {self.model.lower(): recipe}
        allowed = EFFORTS[: EFFORTS.index(self.effort) + 1]
        kept = [
            (name, each) for at, (name, (effort, each)) in enumerate(portfolio.items()) if effort in allowed or not at
        ]
        return {name: self._recipe({"auto": each}) for name, each in kept}

    def _device(self) -> torch.device:
        if self.device == "auto":
            return (
                torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")
            )
        try:
            return torch.empty(0, device=self.device).device
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            raise InputError(f"--device {self.device!r} cannot be used: {str(error).splitlines()[0]}") from error


def check_ranges(settings: dict[str, Any]) -> None:
    for name, limits in _RANGES.items():
        if settings.get(name) is not None:
            check_range(name, settings[name], *limits)
