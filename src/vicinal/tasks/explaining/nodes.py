"""Explain a node's prediction, or a link's score."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import torch
from scipy.special import expit

from vicinal import ops
from vicinal.data import GraphData
from vicinal.tasks.explaining.effects import (
    Question,
    column_effects,
    explained,
    sensitivities,
    suspects,
    without_columns,
)
from vicinal.tasks.nodes.model import NodeModel
from vicinal.tasks.pairs.link_model import LinkModel, Scene
from vicinal.tasks.pairs.training import node_vectors
from vicinal.training.objectives import objective_for
from vicinal.training.view import View

_CPU = torch.device("cpu")
Say = Callable[[list[str]], object]


def _cut_off(data: GraphData, node: int) -> GraphData:
    return data.with_rows(np.flatnonzero((data.row_ends != node).all(0)))


def explain_node(
    model: NodeModel, data: GraphData, id: Any, target: str | None, budget: int, say: Say, **shown: Any
) -> pl.DataFrame:
    node, objective, places = data.find([id])[0], objective_for(model.targets), model.places(data)
    if (near := model.neighbourhood(data, node, more=1)) is not None:
        data, node = data.subset(near), np.searchsorted(near, node)
    view = model.view(data)

    def predicted(view: View) -> list[np.ndarray]:
        return objective.predictions(model.outputs(view, node, _CPU, budget, places))

    def without(other: int) -> View:
        rest = _cut_off(data, other)
        if model.fingerprint:  # its graph must stay, so the node is blanked instead
            return replace(view, x=ops.dense(view.x, torch.empty(0)).index_fill(0, torch.tensor(other), 0))
        return View(rest.graph, view.x, None if model.edge_encoder is None else model.edge_encoder.encode(rest))

    question = Question.of(model.targets, target, before := predicted(view), f"node {id}")
    own, base = view.for_recipe(model.recipe).seen_by(model.network), question.value(before)
    by_column, by_row = sensitivities(
        lambda x: question.of_outputs(objective, model.network.to(_CPU)(x, own.graph, own.edges)[node]), view.x
    )
    columns = column_effects(
        model.encoder.sources(view.x.shape[1]),
        by_column,
        lambda mask: base - question.value(predicted(replace(view, x=without_columns(view.x, mask)))),
    )
    others = {
        other: base - question.value(predicted(without(other))) for other in suspects(view.graph, node, by_row).tolist()
    }
    say([question.headline, f"an effect is what {question.unit} would lose without that column or neighbour"])
    return explained(
        question.headline,
        question.unit,
        columns,
        others,
        graph=data.graph,
        names=data.ids,
        centres=node.tolist(),
        **shown,
    )


def explain_link(
    model: LinkModel, data: GraphData, source: Any, target: Any, budget: int, say: Say, **shown: Any
) -> pl.DataFrame:
    pair, network = data.find_pairs({"source": [source], "target": [target]}), model.network.to(_CPU)
    scene, centres = Scene.of(data, model.encoder, model.edge_encoder, model.recipe), np.unique(pair)

    def logit(scene: Scene) -> float:
        return float(scene.logits(network, node_vectors(network, model.recipe, scene.view, budget), pair)[0])

    def without(other: int) -> Scene:
        rest = _cut_off(data, other)
        view = View(rest.graph, scene.view.x, None if model.edge_encoder is None else model.edge_encoder.encode(rest))
        return Scene(view, scene.features and scene.features.on(rest.graph))

    base, own, features = logit(scene), scene.view.seen_by(network.encoder), scene.of_pairs(*pair)
    by_column, by_row = sensitivities(
        lambda x: network(network.encoder(x, own.graph, own.edges), pair[0], pair[1], features).sum(), own.x
    )
    columns = column_effects(
        model.encoder.sources(own.x.shape[1]),
        by_column,
        lambda mask: base - logit(replace(scene, view=replace(scene.view, x=without_columns(own.x, mask)))),
    )
    both = data.graph.with_weights(None).symmetrized().to_scipy()
    by_row[np.intersect1d(*(both[[end]].indices for end in pair[:, 0]))] += by_row.max() + 1  # common neighbours first
    others = {other: base - logit(without(other)) for other in suspects(data.graph, centres, by_row).tolist()}
    headline, unit = f"link {source} to {target}: score {expit(base):.3f}", "the log-odds of the link"
    say([headline, f"an effect is what {unit} would lose without that column or neighbour"])
    names = data.ids if data.is_target is None else data.keys
    return explained(headline, unit, columns, others, graph=data.graph, names=names, centres=centres.tolist(), **shown)
