from functools import partial
from itertools import pairwise

import numpy as np

import vicinal
from vicinal import nn

LAYERS = {"gcn": nn.GCNConv, "sage": nn.SAGEConv}


def layers(name, widths, adjacency, variant):
    graph = vicinal.Graph.from_scipy(adjacency)
    made = [LAYERS[name](*pair) for pair in pairwise(widths)]
    return [(layer, partial(layer, graph=graph)) for layer in made]


def epochs(case, data, n_steps):
    """Through the estimator, as a user trains."""
    split = np.full(len(data.labels), "", "U5")
    split[data.train] = "train"
    model = vicinal.NodeClassifier(
        model="gcn", hidden=case["hidden"], layers=case["layers"], epochs=n_steps, patience=None, device="cpu"
    )
    model.fit(vicinal.GraphData(vicinal.Graph.from_scipy(data.adjacency), data.features), data.labels, split)
    return [epoch.seconds for epoch in model.history_]
