"""Explain the prediction for a whole graph."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import torch

from vicinal.data import GraphSet
from vicinal.data.linking import rows_of_ids
from vicinal.data.sources import to_series
from vicinal.errors import InputError
from vicinal.graph import Graph, GraphBatch
from vicinal.models import Packed
from vicinal.tasks.explaining.effects import Question, column_effects, explained, without_columns
from vicinal.tasks.explaining.nodes import Say
from vicinal.tasks.graphs.model import GraphModel
from vicinal.training.view import as_matrix

_MOST_NODES = 300  # of a larger graph, those with the most edges are tried


def _without(graph: Packed, node: int) -> Packed:
    kept, (source, target) = np.delete(np.arange(graph.graph.n_nodes), node), graph.graph.edges()
    rest = GraphBatch.of([Graph(graph.graph.matrix).subgraph(kept)])
    edges = None if graph.edges is None else graph.edges[(source != node) & (target != node)]
    return Packed(rest, graph.x[kept], edges, graph.context)


def explain_graph(
    model: GraphModel, graphs: GraphSet, id: Any, target: str | None, say: Say, **shown: Any
) -> pl.DataFrame:
    row = rows_of_ids(to_series("id", [id]), graphs.ids, "the collection", "graph")
    if not graphs.readable[row[0]]:
        raise InputError(f"the molecule {id!r} did not parse, so it has no prediction")
    graph, encoder, device = model.encoder.encode(graphs).take(row), model.encoder, torch.device("cpu")
    question = Question.of(model.targets, target, before := model.predictions(graph, device), f"graph {id}")

    def effect(changed: Packed) -> float:
        return question.value(before) - question.value(model.predictions(changed, device))

    def without_some(part: str, mask: np.ndarray) -> float:
        changed: Any = {part: without_columns(getattr(graph, part), mask)}
        return effect(replace(graph, **changed))

    columns: dict[str, float] = {}
    for part, sources in encoder.sources(graph).items():
        x = getattr(graph, part)
        present = abs(as_matrix(x)).sum(axis=0)
        columns |= column_effects(sources, present, partial(without_some, part))
    tried = np.argsort(-graph.graph.degree(weighted=False).numpy(), kind="stable")[:_MOST_NODES]
    nodes = {node: effect(_without(graph, node)) for node in tried.tolist()}
    names = graphs.contents.node_ids[slice(*graphs.graph.starts[row[0] : row[0] + 2])]
    if (molecules := graphs.contents.molecules) is not None:
        names = pl.Series(
            [f"{atom.GetSymbol()}{atom.GetIdx()}" for atom in molecules[row[0]].GetAtoms()], dtype=pl.String
        )
    say([question.headline, f"an effect is what {question.unit} would lose without that column or node"])
    return explained(
        question.headline, question.unit, columns, nodes, graph=graph.graph, names=names, centres=[], **shown
    )
