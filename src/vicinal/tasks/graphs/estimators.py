"""The estimators for whole graphs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl

from vicinal.data.folds import folds
from vicinal.data.graphs import GraphSet
from vicinal.data.graphs.encoding import SetEncoder
from vicinal.data.rules import remembered
from vicinal.data.supervision import Request, Supervision
from vicinal.errors import InputError, check_choice
from vicinal.models import GRAPH_MODELS, Recipe
from vicinal.models.portfolios import GRAPH_PORTFOLIO
from vicinal.storage import PathLike
from vicinal.tasks.estimator import Classifier, Estimator
from vicinal.tasks.explaining.graphs import explain_graph
from vicinal.tasks.findings import Predicted, predicted, scatter_of, some_of
from vicinal.tasks.graphs.fitting import Fitter, Trained
from vicinal.tasks.graphs.model import GraphModel
from vicinal.tasks.graphs.training import GraphProblem, Shape, over_batches
from vicinal.training.loop import weights_of
from vicinal.training.session import current_session


@dataclass(kw_only=True, eq=False, repr=False)
class GraphEstimator(Estimator):
    """Adds three keywords to :class:`Estimator`.

    Args:
        cv: Score by this many folds of cross-validation, and then train on every label.
        readout: "sum", "mean", "max" or "attention"; or "sum+mean", "sum+max" or "sum+mean+max".
        batch_size: Graphs in a training step; by default from 16 to 128, as the collection grows.
    """

    cv: int | None = None
    readout: str | None = None
    batch_size: int | None = None

    input_flag = "graphs"

    def fit(self, data: GraphSet, target: Any = None, split: Any = None) -> Self:
        """Train, and score on the held-out graphs.

        ``target`` and ``split`` are as for nodes. A TU collection's target is by default its label. For molecules,
        ``split="scaffold"`` holds out whole scaffolds; in any random split, equal molecules stay together.
        """
        _check_data(data)
        recipe, device, summary = self._recipe(GRAPH_MODELS), self._device(), self._say(data.summary())
        request, by_scaffold = request_for(data, target, split)
        groups = data.identities(scaffold=by_scaffold)
        if self.cv is not None:
            request = self._without_a_split(request)
        supervision = request.supervise(
            classification=self._kind == "classifier",
            seed=self.seed,
            needs_validation=recipe.patience is not None and self.cv is None,
            groups=groups,
            grouped_by="scaffold" if by_scaffold else None,
        )
        objective, metric = self._objective(supervision)
        encoder, notes = SetEncoder.fit(data, request.reserved, recipe)
        summary += self._say([*notes, *supervision.notes[: None if self.cv is None else 1]])

        fitter = Fitter(data, encoder, self._candidates(recipe, GRAPH_PORTFOLIO), device, self._searches())
        problem = GraphProblem(supervision.labels, objective, metric, self.seed)
        with self._session(data, *supervision.arrays) as session, data.contents.nodes.naming_edges():
            if self.cv is None:
                trained = [fitter.fit(problem, supervision.split, self._label(self.model))]
                held_out = predicted(supervision.split, partial(fitter.predict, trained[0], problem))
                rivals = partial(fitter.baselines, problem, supervision.split)
                scores = self._scored(objective, problem.labels, held_out, rivals) | trained[0].listed
            else:
                trained, scores, held_out = self._cross_validated(fitter, problem, supervision, groups, by_scaffold)
            final = trained[0]
            if (self.refit or self.cv is not None) and not session.has_stopped:
                labels, rows = supervision.every_label()
                refitted = fitter.refit(replace(problem, labels=labels), rows, trained, self._label("on every label"))
                final = final if session.has_stopped else refitted
            summary += self._say(self._remarks(fitter, recipe, final))
            self.history_ = trained[0].run.history
            self.fitted_ = GraphModel(
                recipe=final.recipe,
                shape=Shape.of(fitter.prepared(final.recipe)),
                weights=weights_of(final.network),
                ridge=final.ridge,
                kernel_share=final.kernel_share,
                label_columns=fitter.label_columns if final.ridge else [],
                targets=supervision.targets,
                rules=remembered(data.contents.rules),
                encoder=encoder if recipe.uses_edge_features or final.ridge else replace(encoder, edges=None),
                weighted=data.graph.weighted or bool(data.contents.rules.weight),
                metric=metric,
                summary=summary,
                scores={"model": self.model.lower(), **scores},
            )
            rows, scatter = some_of(len(data)), None
            if self.report is not None:
                vectors = over_batches(final.network.embed, fitter.prepared(final.recipe), rows)
                scatter = scatter_of("graphs", vectors, supervision.targets[0], supervision.labels[rows])
            self._note(objective, metric, supervision, held_out, scatter)
        return self

    def predict(self, data: GraphSet) -> pl.DataFrame:
        """A row for every graph, in the input's order: its id, the prediction and each class's probability."""
        data = self._as_in_training(data)
        with data.contents.nodes.naming_edges():
            return self.fitted_.predict(data, self._device())

    def embed(self, data: GraphSet, level: str = "graphs") -> pl.DataFrame:
        """What the network's output layer sees of each graph; or with ``level="nodes"``, each node's last state."""
        check_choice("--level", level, ("graphs", "nodes"))
        data = self._as_in_training(data)
        with data.contents.nodes.naming_edges():
            return (self.fitted_.embed_graphs if level == "graphs" else self.fitted_.embed_nodes)(data, self._device())

    def explain(
        self, data: GraphSet, id: Any, *, target: str | None = None, top: int = 10, plot: PathLike | None = None
    ) -> pl.DataFrame:
        """The ``top`` columns and nodes that drove one graph's prediction: ``kind``, ``name`` and ``effect``."""
        data = self._as_in_training(data)
        with data.contents.nodes.naming_edges():
            return explain_graph(self.fitted_, data, id, target, self._say, top=top, plot=plot)

    def _as_in_training(self, data: GraphSet) -> GraphSet:
        self._check_fitted()
        _check_data(data)
        return self._weighted_as_in_training(data.read_as(self.fitted_.rules))

    def _without_a_split(self, request: Request) -> Request:
        if not isinstance(self.cv, Integral) or self.cv < 2:
            raise InputError(f"--cv must be a whole number of 2 or more, not {self.cv!r}")
        if request.split is not None:
            raise InputError(f"--cv makes its own folds. To use it, leave out the split: --ignore {request.split.name}")
        return replace(request, split=pl.repeat("train", len(request.columns[0]), eager=True).alias("split"))

    def _cross_validated(
        self,
        fitter: Fitter,
        problem: GraphProblem,
        supervision: Supervision,
        groups: np.ndarray | None,
        by_scaffold: bool,
    ) -> tuple[list[Trained], dict[str, Any], Predicted]:
        """Each graph is scored by the fold that held it out, which chose its epoch on other graphs."""
        assert self.cv is not None
        rows, labels, objective = supervision.split.train, problem.labels, problem.objective
        strata = np.zeros(len(rows)) if by_scaffold else supervision.strata
        splits = list(folds(rows, strata, rows if groups is None else groups[rows], self.cv, self.seed))
        trained, guesses, values, validated = [], [], [], []
        for number, split in enumerate(splits, 1):
            own = replace(problem, objective=objective.scaled_to(labels[split.train]), seed=self.seed + number)
            trained.append(fitter.fit(own, split, self._label(f"fold {number} of {self.cv}")))
            if current_session().has_stopped:
                return trained, {}, {}
            guess = fitter.predict(trained[-1], own, split.test)
            guesses.append({"test": guess, **(fitter.baselines(own, split, split.test) if self.baselines else {})})
            if current_session().has_stopped:
                return trained, {}, {}
            validated += [fitter.predict(trained[-1], own, split.val)] if len(split.val) else []
            values.append(objective.value(problem.metric, labels[split.test], guess))
            self._say([f"fold {number} of {self.cv}: {problem.metric} {values[-1]:#.4g}"])

        tested = np.concatenate([split.test for split in splits])
        pooled = {name: _pooled([each[name] for each in guesses]) for name in guesses[0]}
        scores = {name: objective.score(labels[tested], each) for name, each in pooled.items()}
        result = {"test": scores.pop("test"), "folds": {problem.metric: [None if np.isnan(v) else v for v in values]}}
        if len(validated) == len(splits):  # rows recur here, so the intervals are somewhat narrow
            rows = np.concatenate([split.val for split in splits])
            result = {"val": objective.score(labels[rows], _pooled(validated)), **result}
        return trained, result | ({"baselines": scores} if scores else {}), {"test": (tested, pooled["test"])}

    def _remarks(self, fitter: Fitter, recipe: Recipe, final: Trained) -> list[str]:
        remarks = []
        if fitter.encoded.edges is not None and not recipe.uses_edge_features:
            uses_weights = final.network.encoder.uses_weights
            if fitter.graphs.graph.weighted and not uses_weights:
                remarks.append(f"{self.model} cannot use the edge weights")
            if fitter.encoder.edges is not None and fitter.encoder.edges.columns is not None:
                remarks.append(f"{self.model} cannot use the edge columns")
        kernel = f", averaged with a kernel that has a share of {final.kernel_share:g}" if final.ridge else ""
        remarks += ["stopped early, at the user's request"] * current_session().has_stopped
        chosen = [
            name for name, each in fitter.candidates.items() if each == final.recipe and len(fitter.candidates) > 1
        ]
        remarks += [f"auto chose {name} of {len(fitter.candidates)} candidates" for name in chosen]
        return [*remarks, f"{self.model}: kept epoch {final.run.kept_epoch} of {len(final.run.history)}{kernel}"]


@dataclass(kw_only=True, eq=False, repr=False)
class GraphClassifier(GraphEstimator, Classifier):
    """Predicts each graph's class, for one target or several. See :class:`GraphEstimator` for the keywords."""


@dataclass(kw_only=True, eq=False, repr=False)
class GraphRegressor(GraphEstimator):
    """Predicts a number for each graph, or several. See :class:`GraphEstimator` for the keywords."""

    _kind = "regressor"


def request_for(graphs: GraphSet, target: Any, split: Any) -> tuple[Request, bool]:
    """The targets and the split column, and whether to split by scaffold instead."""
    contents, table = graphs.contents, graphs.contents.table
    by_scaffold = isinstance(split, str) and split.lower() == "scaffold"
    if by_scaffold and contents.molecules is None:
        raise InputError("--split scaffold needs molecules, read from SMILES")
    if not graphs.readable.any():
        raise InputError(f"{contents.notes[-1]}; no row has a molecule to train on. See --smiles")
    if target is None:
        is_tu = not contents.offers_columns and contents.molecules is None
        target = table.find("label") or (list(table.columns) if is_tu else None)
        if not target:
            raise InputError(f"{table.name}: name the column to predict with --target")
    request = Request.of(table, len(graphs), target, None if by_scaffold else split)
    if by_scaffold or (split is None and "split" in map(str.lower, contents.rules.ignore or [])):
        request = replace(request, split=None)
    return request.only(graphs.readable), by_scaffold


def _pooled(by_fold: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(of_target) for of_target in zip(*by_fold, strict=True)]


def _check_data(data: GraphSet) -> None:
    if not isinstance(data, GraphSet):
        raise InputError(f"expected what read_graphs or GraphSet(graphs, features) returns, not {type(data).__name__}")
