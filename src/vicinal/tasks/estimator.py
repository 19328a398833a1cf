"""What all estimators share: the session that a fit runs in, reporting, and saving."""

from __future__ import annotations

import hashlib
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

import numpy as np
import polars as pl
import torch

from vicinal import ops, storage
from vicinal.data import GraphData, GraphSet, Store
from vicinal.data.supervision import Supervision
from vicinal.errors import InputError, ModelFileError, NotFittedError, check_choice
from vicinal.nn import Linear
from vicinal.report.diagnostics import Scatter
from vicinal.report.page import Page
from vicinal.tasks.findings import Findings, Guesses, Predicted, held_out_rows
from vicinal.tasks.keywords import Keywords, check_ranges
from vicinal.training.loop import load_weights
from vicinal.training.objectives import Objective, objective_for
from vicinal.training.plan import Plan
from vicinal.training.search import sharpen, sharpness
from vicinal.training.session import Session, current_session
from vicinal.training.team import Team
from vicinal.training.verdict import verdict

Data = TypeVar("Data", bound=GraphData | GraphSet | Store)
Kept = TypeVar("Kept")
Built = TypeVar("Built", bound=torch.nn.Module)

_PRECISIONS = {"float32": None, "bfloat16": torch.bfloat16}
_ESTIMATORS: dict[str, type[Estimator]] = {}


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Keywords):
    """What every estimator can do. See :class:`Keywords` for what it takes."""

    if TYPE_CHECKING:
        fitted_: Any = field(init=False)  # set by fit: a storable record of all that was learned

    _kind: ClassVar[str | None] = None  # "classifier" or "regressor", as scikit-learn has it
    _works_in_teams: ClassVar[bool] = False
    input_flag: ClassVar[str | None] = None  # that names its data, if those are not one graph's tables

    def __init_subclass__(cls) -> None:
        _ESTIMATORS.setdefault(cls.__name__, cls)

    def __sklearn_tags__(self) -> Any:
        """Inheriting these from scikit-learn would add a second to every start."""
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=self._kind, target_tags=TargetTags(required=self._kind is not None))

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

    @contextmanager
    def _session(self, data: Any, *arrays: np.ndarray) -> Iterator[Session]:
        """After Ctrl-C the block should keep what it has; the interruption is raised when it ends."""
        check_choice("--precision", self.precision, _PRECISIONS)
        if not isinstance(self.checkpoint_every, Real) or not self.checkpoint_every >= 0:
            raise InputError(f"--checkpoint-every must be 0 or more seconds, not {self.checkpoint_every!r}")
        path = None if self.checkpoint is None else Path(self.checkpoint)
        team = Team(self._works_in_teams)
        identity = ""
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

    def _calibrate(
        self, head: Linear, objective: Objective, labels: np.ndarray, outputs: Callable[[], torch.Tensor]
    ) -> float:
        """For ``auto``, scale the output layer to suit the validation rows. Returns the factor."""
        factor = sharpness(objective, labels, outputs()) if self._searches() and len(labels) else 1.0
        sharpen(head, factor)
        return factor

    def _scored(
        self,
        objective: Objective,
        labels: np.ndarray,
        held_out: Predicted,
        rivals: Callable[[np.ndarray], Guesses],
        verdict_by: str | None = None,
    ) -> dict[str, Any]:
        """Of each held-out part, and of the ``rivals`` on the last. Rivals that Ctrl-C cut short are left out."""
        session = current_session()
        scores: dict[str, Any] = {"model": self.model.lower()}
        scores |= {name: objective.score(labels[rows], own) for name, (rows, own) in held_out.items()}
        if self.baselines and held_out and not session.has_stopped:
            rows, own = [*held_out.values()][-1]
            guesses = rivals(rows)
            if not session.has_stopped:
                scores["baselines"] = {name: objective.score(labels[rows], each) for name, each in guesses.items()}
                scores |= {"verdict": verdict(objective, verdict_by, labels[rows], own, guesses)} if verdict_by else {}
        return scores

    def _refitted(self, scored: Kept, refit: Callable[[], Kept]) -> Kept:
        """What was scored stays, unless ``refit`` is set and runs to its end."""
        if not self.refit or current_session().has_stopped:
            return scored
        refitted = refit()
        return scored if current_session().has_stopped else refitted

    def _note(
        self,
        objective: Objective,
        metric: str,
        supervision: Supervision,
        held_out: Predicted,
        scatter: Scatter | None = None,
    ) -> None:
        rows = held_out_rows(supervision.targets, supervision.labels, held_out)
        self._findings = Findings(metric, objective.sign(metric), rows, scatter)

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
        check_ranges({name: getattr(estimator.fitted_.recipe, name) for name in ("hidden", "layers", "dimensions")})
        estimator.network_.eval()  # building it checks the weights against the recipe
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise ModelFileError(f"{path} does not hold a model that this release of vicinal knows: {error}") from error
    return estimator
