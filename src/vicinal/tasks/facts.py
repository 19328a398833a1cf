"""What ``vicinal inspect`` tells of a graph or a model."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from vicinal.data import GraphData, GraphSet, Store
from vicinal.data.features import FeatureEncoder
from vicinal.data.supervision import Request
from vicinal.data.targets import class_keys
from vicinal.data.wording import count_edges
from vicinal.tasks.estimator import Estimator
from vicinal.tasks.signals.base import SignalEstimator


def graph_facts(data: GraphData, target: str | None = None) -> dict[str, Any]:
    """Sizes, degrees, components and column types; with a target, its labels and how often neighbours share one."""
    graph, table = data.graph, data.node_table
    source, end = (ends.numpy() for ends in graph.edges())
    degree = graph.degree(weighted=False).numpy()
    n_components, component = connected_components(graph.with_weights(None).to_scipy(), directed=False)
    sizes = np.bincount(component)
    facts = {
        "nodes": graph.n_nodes,
        "edges": count_edges(graph),
        "directed": graph.directed,
        "weighted": graph.weighted,
        "self_loops": int((source == end).sum()),
        "isolated_nodes": int((sizes == 1).sum()),
        "components": n_components,
        "largest_component": int(sizes.max()),
        "degree": _spread(degree),
        "edge_columns": data.edge_columns,
        "node_columns": FeatureEncoder.fit(data, [target or "", "split"])[1],
        "read": data.summary(),
    }
    if target is not None:
        request = Request.of(table, graph.n_nodes, target, None)
        codes = class_keys(table, request.columns[0]).rank("dense").fill_null(0).to_numpy()
        facts["labelled"] = int((codes > 0).sum())
        between_labelled = (codes[source] > 0) & (codes[end] > 0) & (source != end)
        if request.suggests_classes() and between_labelled.any():
            facts["classes"] = int(codes.max())
            facts["homophily"] = round(float((codes[source] == codes[end])[between_labelled].mean()), 4)
    return facts


def collection_facts(graphs: GraphSet) -> dict[str, Any]:
    sizes, nodes = graphs.graph.sizes, graphs.contents.nodes
    return {
        "graphs": len(graphs),
        "nodes": graphs.graph.n_nodes,
        "edges": count_edges(graphs.graph),
        "directed": graphs.graph.directed,
        "size": _spread(sizes),
        "graph_columns": list(graphs.contents.table.columns),
        "node_columns": FeatureEncoder.fit(nodes, [])[1],
        "edge_columns": nodes.edge_columns,
        "read": graphs.summary(),
    }


def store_facts(store: Store) -> dict[str, Any]:
    return {
        "nodes": store.graph.n_nodes,
        "directed": store.graph.directed,
        "weighted": store.graph.weighted,
        "degree": _spread(store.graph.degree(weighted=False).numpy()),
        "node_columns": FeatureEncoder.fit(store.sample(), ["split"])[1],
        "read": store.summary(),
    }


def _spread(counts: np.ndarray) -> dict[str, float]:
    mean = round(float(counts.mean()), 2)
    return {"min": int(counts.min()), "median": float(np.median(counts)), "mean": mean, "max": int(counts.max())}


def model_facts(estimator: Estimator) -> dict[str, Any]:
    model = estimator.fitted_
    return {
        "estimator": type(estimator).__name__,
        "targets": [target.describe() for target in getattr(model, "targets", [])],
        "recipe": {name: value for name, value in vars(model.recipe).items() if value},
        "features": len(model.graph.sensors) if isinstance(estimator, SignalEstimator) else model.n_features,
        "parameters": sum(parameter.numel() for parameter in model.network.parameters()),
        "tied_to_its_graph": isinstance(estimator, SignalEstimator) or model.is_tied,
        "reading": {name: value for name, value in vars(model.rules).items() if value is not None},
        "training": model.summary,
        "scores": model.scores,
    }
