"""What all estimators share: their keywords, scikit-learn's protocol, and saving."""

from __future__ import annotations

import hashlib
import math
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast

import numpy as np
import polars as pl
import torch

from vicinal import ops, storage
from vicinal.data import GraphData, GraphSet, Store
from vicinal.data.supervision import Supervision
from vicinal.errors import InputError, ModelFileError, NotFittedError, check_choice, check_range
from vicinal.models import Recipe
from vicinal.models.portfolios import EFFORTS, Portfolio
from vicinal.nn import Linear
from vicinal.report.page import Page
from vicinal.tasks.findings import Findings
from vicinal.training.loop import load_weights
from vicinal.training.objectives import Objective, objective_for
from vicinal.training.plan import Plan
from vicinal.training.search import sharpen, sharpness
from vicinal.training.session import Session
from vicinal.training.team import Team

Data = TypeVar("Data", bound=GraphData | GraphSet | Store)
Built = TypeVar("Built", bound=torch.nn.Module)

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
_PRECISIONS = {"float32": None, "bfloat16": torch.bfloat16}
_ESTIMATORS: dict[str, type[Estimator]] = {}


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator:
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

    if TYPE_CHECKING:
        fitted_: Any = field(init=False)  # set by fit: a storable record of all that was learned

    _kind: ClassVar[str | None] = None  # "classifier" or "regressor", as scikit-learn has it
    _works_in_teams: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        _ESTIMATORS.setdefault(cls.__name__, cls)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            check_choice("a keyword", name, self.get_params())
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        """Inheriting these from scikit-learn would add a second to every start."""
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=self._kind, target_tags=TargetTags(required=self._kind is not None))

    def __repr__(self) -> str:
        return self._described(self.get_params())

    def _described(self, params: dict[str, Any]) -> str:
        changed = (each.name for each in fields(self) if params.get(each.name, each.default) != each.default)
        return f"{type(self).__name__}({', '.join(f'{name}={params[name]!r}' for name in changed)})"

    def save(self, path: storage.PathLike) -> None:
        """Write one file, wholly or not at all, that :func:`load` opens."""
        self._check_fitted()
        name = next(cls.__name__ for cls in type(self).__mro__ if cls.__module__.startswith("vicinal."))
        storage.save(path, {"estimator": name, "params": self._model_params(), "state": self.fitted_})

    def write_report(self, path: storage.PathLike) -> None:
        """One self-contained HTML page: what was read, the scores, the candidates, and plots of the fit.

        A loaded model has no plots. The picture of the embeddings needs ``report`` to have been given before ``fit``.
        """
        _check_page(path)
        text = replace(self._page(), figures=self._figures()).html()
        with storage.atomic_write(path) as file:
            file.write(text.encode(errors="replace"))

    def _page(self) -> Page:
        return Page(type(self).__name__, self._described(self._model_params()), self.summary_, self.scores_)

    def _figures(self) -> dict[str, Any]:
        return getattr(self, "_findings", Findings()).figures(getattr(self, "history_", []))

    def _repr_html_(self) -> str | None:
        return self._page().html(whole=False) if hasattr(self, "fitted_") else None

    @property
    def scores_(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        self._check_fitted()
        return self.fitted_.scores

    @property
    def summary_(self) -> list[str]:
        """What was read and inferred in training."""
        self._check_fitted()
        return self.fitted_.summary

    @property
    def network_(self) -> torch.nn.Module:
        self._check_fitted()
        return self.fitted_.network

    def _model_params(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params().items() if name not in _OF_THE_RUN}

    @contextmanager
    def _session(self, data: Any, *arrays: np.ndarray) -> Iterator[Session]:
        """After Ctrl-C the block should keep what it has; the interruption is raised when it ends."""
        check_choice("--precision", self.precision, _PRECISIONS)
        if not isinstance(self.checkpoint_every, Real) or not self.checkpoint_every >= 0:
            raise InputError(f"--checkpoint-every must be 0 or more seconds, not {self.checkpoint_every!r}")
        path, team, identity = (
            None if self.checkpoint is None else Path(self.checkpoint),
            Team(self._works_in_teams),
            "",
        )
        if path is not None:
            storage.check_writable(path)
        if path is not None or team.is_joined:
            sums = (zlib.crc32(each.tobytes()) for each in arrays)
            identity = hashlib.sha256(str([self._model_params(), data.digest(), *sums]).encode()).hexdigest()
            team.check_agrees(identity, self._device())
        session = Session(team, path, identity, self.checkpoint_every, _PRECISIONS[self.precision])
        if self.resume:
            self._say(
                [
                    f"going on from {path}"
                    if session.resume(self._device())
                    else f"there is no {path}, so starting afresh"
                ]
            )
        elif path is not None and path.exists():
            self._say([f"starting afresh; --resume would go on from {path}"])
        if self.report is not None:
            _check_page(self.report)
        self._findings: Findings = Findings()
        with session.active():
            yield session
        if self.report is not None and not team.rank:
            self.write_report(self.report)
            self._say([f"wrote {self.report}"])

    def _check_fitted(self) -> None:
        if not hasattr(self, "fitted_"):
            raise NotFittedError(f"this {type(self).__name__} has not been fitted; call fit first")

    def _recipe(self, models: dict[str, Recipe]) -> Recipe:
        """The named recipe, with the keywords that were given."""
        check_choice("--model", str(self.model).lower(), models)
        recipe = models[self.model.lower()]
        given = {name: getattr(self, name) for name in (*_RANGES, *_NAMED) if getattr(self, name, None) is not None}
        if self.patience == "auto":
            del given["patience"]
        else:
            recipe = replace(recipe, patience=None, stop_on_trend=False)
        for name in given.keys() & _RANGES.keys():
            check_range(name, given[name], *_RANGES[name])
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

    def _calibrate(
        self, head: Linear, objective: Objective, labels: np.ndarray, outputs: Callable[[], torch.Tensor]
    ) -> float:
        """For ``auto``, scale the output layer to suit the validation rows. Returns the factor."""
        factor = sharpness(objective, labels, outputs()) if self._searches() and len(labels) else 1.0
        sharpen(head, factor)
        return factor

    def _objective(self, supervision: Supervision) -> tuple[Objective, str]:
        """And the metric that early stopping watches."""
        class_weight = getattr(self, "class_weight", None)
        check_choice("--class-weight", class_weight, (None, "balanced"))
        objective = objective_for(supervision.targets, balanced=class_weight == "balanced")
        metric = self.metric or objective.default_metric(supervision.labels[supervision.split.train])
        check_choice("--metric", metric, objective.metrics)
        return objective, metric

    def _weighted_as_in_training(self, data: Data) -> Data:
        if data.graph.weighted and not self.fitted_.weighted:
            self._say(["the model was trained without edge weights, so it ignores these"])
            return cast(Data, data.without_weights())
        return data

    def _device(self) -> torch.device:
        if self.device == "auto":
            return (
                torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")
            )
        try:
            return torch.empty(0, device=self.device).device
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            raise InputError(f"--device {self.device!r} cannot be used: {str(error).splitlines()[0]}") from error

    def _say(self, lines: list[str]) -> list[str]:
        if self.verbose:
            print(*lines, sep="\n", end="\n" if lines else "", file=sys.stderr)
        return lines

    def _announce(self, plan: Plan) -> None:
        self._say([plan.describe()])

    def _label(self, text: str) -> str | None:
        """For a progress bar."""
        return text if self.verbose else None


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(Estimator):
    """Adds one keyword to :class:`Estimator`.

    Args:
        class_weight: "balanced" makes every class count equally in the loss. Rare classes are then predicted more
            often, and the probabilities no longer match the classes' true shares.
    """

    class_weight: str | None = None
    _kind = "classifier"

    @property
    def classes_(self) -> list[Any]:
        """The classes; with several targets, a list for each."""
        classes = [target.classes for target in self.fitted_.targets]
        return classes[0] if len(classes) == 1 else classes


def _check_page(path: storage.PathLike) -> None:
    storage.check_writable(path)
    check_choice(f"the ending of {path}", Path(path).suffix.lower(), (".html", ".htm"))


def restored(build: Callable[[], Built], weights: dict[str, np.ndarray]) -> Built:
    with ops.seeded(0):  # the first weights are replaced, and must not draw on the global generator
        network = build()
    load_weights(network, weights)
    return network.eval()


def embedding_columns(vectors: torch.Tensor) -> list[pl.Series]:
    return [pl.Series(f"embedding_{at}", column) for at, column in enumerate(vectors.cpu().numpy().T)]


def load(path: storage.PathLike, *, device: str = "auto") -> Any:
    """Open a model file as the fitted estimator that saved it, on any device. No code in the file is run."""
    content = storage.load(path)
    try:
        estimator = _ESTIMATORS[content["estimator"]](**content["params"], device=device)
        estimator.fitted_ = content["state"]
        estimator.network_.eval()  # building it checks the weights against the recipe
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise ModelFileError(f"{path} does not hold a model that this release of vicinal knows: {error}") from error
    return estimator
