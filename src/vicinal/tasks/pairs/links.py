"""Predict links that the graph does not have yet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import polars as pl
import torch
import torch.nn.functional as F
from scipy.special import expit

from vicinal.data import GraphData
from vicinal.data.features import FeatureEncoder
from vicinal.data.link_splits import TEST, TRAIN, VAL, LinkSplit, pair_numbers
from vicinal.data.pair_features import ADAMIC_ADAR, COMMON, THREE_STEPS, shared
from vicinal.data.rules import remembered
from vicinal.data.structure import simple_matrix
from vicinal.errors import InputError, check_choice
from vicinal.models import LINK_MODELS, PairNetwork, Recipe
from vicinal.models.portfolios import LINK_PORTFOLIO
from vicinal.sampling import NegativeSampler
from vicinal.storage import PathLike
from vicinal.tasks.estimator import embedding_columns
from vicinal.tasks.explaining.nodes import explain_link
from vicinal.tasks.findings import Findings, scatter_of, some_of
from vicinal.tasks.one_graph import OneGraphEstimator, check_graph_data
from vicinal.tasks.pairs.link_model import LinkModel, Scene
from vicinal.tasks.pairs.link_scores import HeldOut, Scorer, metric_names
from vicinal.tasks.pairs.training import Lesson, PairProblem, Pairs, node_vectors
from vicinal.training.loop import Run, weights_of
from vicinal.training.plan import Trained
from vicinal.training.search import Race

_FOLDS, _EDGES_IN_ALL_FOLDS = 8, 4_000_000  # a large graph gives examples enough from its first few folds
_DEFAULT_TOP = 10


@dataclass(kw_only=True, eq=False, repr=False)
class LinkPredictor(OneGraphEstimator):
    """Scores pairs of nodes, and recommends new links. Adds these keywords to :class:`OneGraphEstimator`.

    Args:
        decoder: "dot", "mlp", or "neighbours": an MLP that also sees the paths between the two nodes.
        dimensions: The length of a node's vector.
        negatives: Unlinked pairs to train on for each link.
        val_share, test_share: The shares of the linked pairs to hold out.
        recall_at: The K of recall@K.
    """

    decoder: str | None = None
    dimensions: int | None = None
    negatives: int | None = None
    val_share: float = 0.05
    test_share: float = 0.1
    recall_at: int = 10

    def fit(self, data: GraphData, *, split: str | None = None, time: str | None = None) -> Self:
        """Train, and score on held-out links: the latest by the column ``time``, those that ``split`` marks, or any."""
        check_graph_data(data)
        recipe, device, summary = self._recipe(LINK_MODELS), self._device(), self._say(data.summary())
        parts, metric = LinkSplit.of(data, split, time, self._shares(), self.seed), self.metric or "auc"
        check_choice("--metric", metric, metric_names(self.recall_at))
        seen, held_out = data.with_rows(np.flatnonzero(parts.parts == TRAIN)), self._held_out(data, parts)
        if not (n_train := _links(seen).shape[1]):
            raise InputError("no link is left to train on")
        encoder, edge_encoder, notes = self._encoders(
            seen, parts.reserved, recipe, otherwise="structure" if recipe.decoder == "neighbours" else "communities"
        )
        counts = "".join(f", {each.links.shape[1]:,} {name}" for name, each in held_out.items())
        summary += self._say([*notes, f"links split {parts.how}: {n_train:,} train{counts}"])

        scene_of = partial(Scene.of, encoder=encoder, edges=edge_encoder, recipe=recipe)
        problem = PairProblem(self.seed, device, self._budget(data, device), self._stated())
        rules = remembered(data.rules)

        def scorer(network: PairNetwork) -> Scorer:
            return partial(scene.logits, network, node_vectors(network, recipe, scene.view, problem.budget))

        def attempt(recipe: Recipe, name: str) -> tuple[Trained, Run]:
            validate = (lambda each: held_out["val"].validation(metric, scorer(each))) if "val" in held_out else None
            build, announce = partial(scene.network, recipe, rules), id if race.trials else self._announce
            trained = problem.train(recipe, build, lessons, validate, self._label(name), announce)
            return trained, trained.run

        def refit() -> tuple[Trained, FeatureEncoder]:
            own = encoder.with_communities(data, self.seed) if encoder.communities else encoder
            again = replace(trained.recipe, epochs=trained.run.kept_epoch, patience=None)
            lessons = self._lessons(data, scene_of(data, encoder=own), partial(scene_of, encoder=own), recipe)
            build = partial(scene.network, again, rules)
            return problem.exactly().train(again, build, lessons, None, self._label("refit")), own

        with self._session(data, parts.parts), data.naming_edges():
            scene, race = scene_of(seen), Race(attempt)
            lessons = self._lessons(seen, scene, scene_of, recipe)
            trained = race.among(self._candidates(recipe, LINK_PORTFOLIO)).result
            unused = [name for name in data.edge_columns if name not in parts.reserved]
            remarks = self._say(
                self._remarks(data, encoder, trained.network.encoder, recipe, trained.run, unused) + race.remarks()
            )
            best = scorer(trained.network)
            scores = {"model": self.model.lower(), **{name: each.scores(best) for name, each in held_out.items()}}
            scores |= race.listed()
            if self.baselines and held_out:
                scores["baselines"] = {
                    name: list(held_out.values())[-1].scores(own) for name, own in _heuristics(seen).items()
                }
            final, encoder = self._refitted((trained, encoder), refit)
            self.history_ = trained.run.history
            self.fitted_ = LinkModel(
                recipe=trained.recipe,
                weights=weights_of(final.network),
                rules=rules,
                encoder=encoder,
                n_features=scene.view.x.shape[1],
                edge_encoder=edge_encoder,
                n_edge_features=scene.view.edge_width,
                weighted=data.has_weights,
                summary=[*summary, trained.plan.describe(), *remarks],
                scores=scores,
            )
            self._findings = Findings(metric)
            if self.report is not None:
                vectors = node_vectors(trained.network, recipe, scene.view, problem.budget)
                drawn = [each.drawn(name, best) for name, each in held_out.items()]
                self._findings = Findings(metric, 1, drawn[-1:], scatter_of("nodes", vectors[some_of(len(vectors))]))
        return self

    def predict(self, data: GraphData, pairs: Any = None, *, top: int | None = None, ids: Any = None) -> pl.DataFrame:
        """Score ``pairs``, a table of sources and targets; or give each node's ``top`` new links, by default 10.

        ``ids`` limits the latter to some sources. Every link in ``data`` counts as known.
        """
        return pl.concat(self.predict_pieces(data, pairs, top=top, ids=ids))

    def predict_pieces(
        self, data: GraphData, pairs: Any = None, *, top: int | None = None, ids: Any = None
    ) -> Iterator[pl.DataFrame]:
        """The same rows, some at a time, for results too large to hold."""
        data, device = self._as_in_training(data), self._device()
        if pairs is not None and (top is not None or ids is not None):
            raise InputError("give --pairs, or else --top and --ids")
        if top is not None and (not isinstance(top, Integral) or top < 1):
            raise InputError(f"--top must be a whole number of 1 or more, not {top!r}")
        ends = None if pairs is None else data.find_pairs(pairs)
        sources = data.sides[0] if ids is None else np.array(list(dict.fromkeys(data.find(ids)[0].tolist())))
        scene, z = self.fitted_.look(data, device, self._budget(data, device))

        def frame(ends: np.ndarray, logits: np.ndarray) -> pl.DataFrame:
            return pl.DataFrame([*data.end_ids(ends), pl.Series("score", expit(logits.astype(float)))])

        def ranked(ends: np.ndarray, logits: np.ndarray) -> pl.DataFrame:
            return frame(ends, logits).with_columns(rank=1 + pl.int_range(pl.len()).over("source"))

        if ends is not None:
            return iter([frame(ends, scene.logits(self.fitted_.network, z, ends))])
        return (ranked(*each) for each in self.fitted_.best(data, scene, z, sources, top or _DEFAULT_TOP))

    def explain(
        self, data: GraphData, source: Any, target: Any, *, top: int = 10, plot: PathLike | None = None
    ) -> pl.DataFrame:
        """The ``top`` columns and neighbours that drove one pair's score: ``kind``, ``name`` and ``effect``."""
        data = self._as_in_training(data)
        with data.naming_edges():
            return explain_link(
                self.fitted_, data, source, target, self._budget(data, self._device()), self._say, top=top, plot=plot
            )

    def embed(self, data: GraphData) -> pl.DataFrame:
        """Each node's vector."""
        data, device = self._as_in_training(data), self._device()
        return pl.DataFrame(
            [*data.id_columns(), *embedding_columns(self.fitted_.look(data, device, self._budget(data, device))[1])]
        )

    def _shares(self) -> tuple[float, float]:
        shares = self.val_share, self.test_share
        if not all(isinstance(share, Real) and share >= 0 for share in shares) or sum(shares) >= 1:
            raise InputError(f"--val-share and --test-share must be 0 or more, and less than 1 together, not {shares}")
        if not isinstance(self.recall_at, Integral) or self.recall_at < 1:
            raise InputError(f"--recall-at must be a whole number of 1 or more, not {self.recall_at!r}")
        return shares

    def _held_out(self, data: GraphData, split: LinkSplit) -> dict[str, HeldOut]:
        """The pairs that stand against the links are drawn at once, so that the two parts share none."""
        links = {name: _links(data, split.parts == part) for name, part in (("val", VAL), ("test", TEST))}
        sampler, sizes = NegativeSampler(data.graph, targets=data.sides[1]), [each.shape[1] for each in links.values()]
        others = np.split(
            sampler.pairs(sum(sizes), self.seed, data.sides[0] if data.rules.bipartite else None), sizes[:1], 1
        )
        random = np.random.default_rng(self.seed)
        for own in () if data.is_ordered else links.values():  # either end may be the one that is ranked for
            own[:] = np.where(random.random(own.shape[1]) < 0.5, own, own[::-1])
        parts = zip(links.items(), others, strict=True)
        return {name: HeldOut(own, rest, sampler, self.recall_at, self.seed) for (name, own), rest in parts if own.size}

    def _lessons(self, seen: GraphData, scene: Scene, scene_of: Any, recipe: Recipe) -> list[Lesson]:
        """An MLP would learn to spot a link that is in the graph. So each fold's links are learned from the others."""
        sampler, rows = NegativeSampler(seen.graph, targets=seen.sides[1]), seen.row_ends
        pair = pair_numbers(rows)
        if recipe.decoder == "dot":
            return [_lesson(seen, _links(seen), scene, sampler, recipe)]
        fold = (np.random.default_rng(self.seed).permutation(pair.max() + 1) % _FOLDS)[pair]
        folds = [(at, links) for at in range(_FOLDS) if (links := _links(seen, fold == at)).size]
        return [
            _lesson(seen, links, scene_of(seen.with_rows(np.flatnonzero(fold != at))), sampler, recipe)
            for at, links in folds[: max(_EDGES_IN_ALL_FOLDS // len(pair), 2)]
        ]


def _links(data: GraphData, chosen: np.ndarray | None = None) -> np.ndarray:
    """(2, links): the distinct ones among some edge rows, without self-loops."""
    ends = data.row_ends
    ends = ends[:, (ends[0] != ends[1]) & (data.row_edges >= 0) & (True if chosen is None else chosen)]
    ends = ends if data.is_ordered else np.sort(ends, 0)
    return np.array(np.divmod(np.unique(ends[0] << 32 | ends[1]), 1 << 32))


def _lesson(data: GraphData, links: np.ndarray, scene: Scene, sampler: NegativeSampler, recipe: Recipe) -> Lesson:
    """Links stand against pairs that training has no link for: from any source, or half the time from their own."""
    sources, by_source = data.sides[0], recipe.decoder != "dot" or data.is_target is not None
    selves = sources[: len(sources) * (recipe.self_links and data.is_target is None)]

    def pairs(examples: np.ndarray, key: int) -> Pairs:
        own, random, n_drawn = links.take(examples, 1), np.random.default_rng(key), recipe.negatives * len(examples)
        start = sources[random.integers(len(sources), size=n_drawn)]
        if by_source:
            ends = own[random.integers(1 if data.is_ordered else 2, size=n_drawn), np.arange(n_drawn) % len(examples)]
            start = np.where(random.random(n_drawn) < 0.5, start, ends)
        # A link is two entries of the adjacency matrix, and a self-link one.
        loops = selves[random.random(len(selves)) < len(examples) / links.shape[1] / 2]
        other, n_links = sampler.sample(start, key + 1).numpy(), len(examples) + len(loops)
        source = np.concatenate([own[0], loops, start[other >= 0]])
        target = np.concatenate([own[1], loops, other[other >= 0]])

        def loss(logits: torch.Tensor) -> torch.Tensor:
            linked, unlinked = logits.float().split([n_links, len(logits) - n_links])
            return (F.softplus(-linked).mean() + F.softplus(unlinked).sum() / n_drawn) / 2

        return Pairs(source, target, scene.of_pairs(source, target), loss)

    return Lesson(scene.view, links.shape[1], pairs)


def _heuristics(seen: GraphData) -> dict[str, Scorer]:
    """Across the two sides of a bipartite graph no neighbour is common, so paths of three steps stand in."""
    matrix = simple_matrix(seen.graph)
    outgoing, incoming = (seen.graph.degree(way, weighted=False).numpy() for way in ("out", "in"))
    by_paths = (
        {"three_steps": THREE_STEPS}
        if seen.rules.bipartite
        else {"common_neighbours": COMMON, "adamic_adar": ADAMIC_ADAR}
    )

    def paths(column: int, pairs: np.ndarray) -> np.ndarray:
        return shared(matrix, *pairs, three_steps=column == THREE_STEPS)[:, column].round(9)

    return {
        "trivial": lambda pairs: np.zeros(pairs.shape[1]),
        "popularity": lambda pairs: (1.0 + outgoing[pairs[0]]) * (1 + incoming[pairs[1]]),
        **{name: partial(paths, column) for name, column in by_paths.items()},
    }
