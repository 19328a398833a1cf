"""Vectors for nodes, learned without labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import torch.nn.functional as F
from torch import Tensor

from vicinal.data import GraphData
from vicinal.data.rules import Rules, remembered
from vicinal.errors import InputError
from vicinal.models import EMBEDDING_MODELS
from vicinal.sampling import WalkSampler
from vicinal.tasks.estimator import embedding_columns
from vicinal.tasks.findings import Findings, scatter_of, some_of
from vicinal.tasks.one_graph import OneGraphEstimator, check_graph_data
from vicinal.tasks.pairs.training import Lesson, PairProblem, Pairs, node_vectors
from vicinal.tasks.pairs.vectors import VectorModel, vector_network
from vicinal.training.loop import weights_of
from vicinal.training.view import View

_WALK_LENGTH, _NEGATIVE_WEIGHT = 5, 20  # as in the paper
_NEGATIVES_DRAWN = 5  # for each walk


@dataclass(kw_only=True, eq=False, repr=False)
class NodeEmbedder(OneGraphEstimator):
    """GraphSAGE's unsupervised loss (Hamilton, Ying & Leskovec, NeurIPS 2017, arXiv:1706.02216).

    A node's vector is drawn to those of the nodes on a random walk from it, and pushed from those of nodes drawn by
    their degree to the power 0.75. The model embeds new nodes too. It adds one keyword to :class:`OneGraphEstimator`.

    Args:
        dimensions: The length of a node's vector.
    """

    dimensions: int | None = None

    def fit(self, data: GraphData, target: None = None) -> Self:
        """Every node column is a feature, so ``ignore`` any label that the vectors will be judged on."""
        check_graph_data(data)
        recipe, device, summary = self._recipe(EMBEDDING_MODELS), self._device(), self._say(data.summary())
        if not data.graph.n_edges:
            raise InputError("the graph has no edges to walk along")
        encoder, edge_encoder, notes = self._encoders(data, ["split"], recipe, otherwise="communities")
        summary += self._say(notes)
        problem = PairProblem(self.seed, device, self._budget(data, device), self._stated())
        with self._session(data), data.naming_edges():
            view = View.of(data, encoder, edge_encoder, recipe.row_norm)
            widths = view.x.shape[1], view.edge_width
            trained = problem.train(
                recipe,
                lambda: vector_network(recipe, Rules(), *widths),
                [_walks(view)],
                None,
                self._label(self.model),
                self._announce,
            )
            remarks = self._say(
                self._remarks(data, encoder, trained.network.encoder, recipe, trained.run, data.edge_columns)
            )
            self.history_ = trained.run.history
            self.fitted_ = VectorModel(
                recipe=trained.recipe,
                weights=weights_of(trained.network),
                rules=remembered(data.rules),
                encoder=encoder,
                n_features=widths[0],
                edge_encoder=edge_encoder,
                n_edge_features=widths[1],
                weighted=data.has_weights,
                summary=[*summary, trained.plan.describe(), *remarks],
                scores={"model": self.model.lower()},
            )
            if self.report is not None:
                vectors = node_vectors(trained.network, recipe, view, problem.budget)
                self._findings = Findings(scatter=scatter_of("nodes", vectors[some_of(len(vectors))]))
        return self

    def predict(self, data: GraphData) -> pl.DataFrame:
        """A row for every node: its id and its vector, of length 1."""
        data, device, model = self._as_in_training(data), self._device(), self.fitted_
        with data.naming_edges():
            view = View.of(data, model.encoder, model.edge_encoder, model.recipe.row_norm)
            vectors = node_vectors(model.network.to(device), model.recipe, view, self._budget(data, device))
        return pl.DataFrame([*data.id_columns(), *embedding_columns(F.normalize(vectors, dim=1))])

    embed = transform = predict


def _walks(view: View) -> Lesson:
    """Walks go both ways along a directed edge."""
    graph = view.graph.symmetrized()
    walker, degree = WalkSampler(graph, _WALK_LENGTH), graph.degree(weighted=False).numpy()
    starts, chances = np.flatnonzero(degree), np.cumsum(degree**0.75)

    def pairs(examples: np.ndarray, key: int) -> Pairs:
        walks, n_near = walker.sample(starts[examples], key).numpy(), _WALK_LENGTH * len(examples)
        drawn = np.sort(np.random.default_rng(key).random(_NEGATIVES_DRAWN * len(examples)))
        far = np.random.default_rng(key + 1).permutation(np.searchsorted(chances, drawn * chances[-1], "right"))
        source = np.tile(walks[:, 0], _WALK_LENGTH + _NEGATIVES_DRAWN)

        def loss(logits: Tensor) -> Tensor:
            return F.softplus(-logits[:n_near]).mean() + _NEGATIVE_WEIGHT * F.softplus(logits[n_near:]).mean()

        return Pairs(source, np.concatenate([walks[:, 1:].T.ravel(), far]), None, loss)

    return Lesson(view, len(starts), pairs)
