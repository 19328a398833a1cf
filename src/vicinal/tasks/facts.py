"""What ``vicinal inspect`` tells of a graph or a model."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from vicinal.data import GraphData
from vicinal.data.features import FeatureEncoder
from vicinal.data.graph_data import count_edges
from vicinal.data.supervision import Request
from vicinal.data.targets import class_keys
from vicinal.tasks.nodes import NodeEstimator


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
        "degree": {
            "min": int(degree.min()),
            "median": float(np.median(degree)),
            "mean": round(float(degree.mean()), 2),
            "max": int(degree.max()),
        },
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


def model_facts(model: NodeEstimator) -> dict[str, Any]:
    return {
        "estimator": type(model).__name__,
        "targets": [target.describe() for target in model.targets_],
        "recipe": vars(model.recipe_),
        "features": model.n_features_,
        "parameters": sum(parameter.numel() for parameter in model.network_.parameters()),
        "tied_to_its_graph": model.encoder_.communities is not None or model.fingerprint_ is not None,
        "reading": {name: value for name, value in vars(model.rules_).items() if value is not None},
        "training": model.summary_,
        "scores": model.scores_,
    }
