from functools import partial
from itertools import pairwise

import numpy as np

import vicinal
from vicinal import nn

LAYERS = {
    "gcn": nn.GCNConv,
    "sage": nn.SAGEConv,
    "sage-pool": partial(nn.SAGEConv, aggregate="pool"),
    "sage-lstm": partial(nn.SAGEConv, aggregate="lstm"),
    "gat": lambda i, o: nn.GATConv(i, o // 4, heads=4),
    "gatv2": lambda i, o: nn.GATv2Conv(i, o // 4, heads=4),
    "cheb": nn.ChebConv,
    "gin": nn.GINConv,
    "gine": partial(nn.GINEConv, edge_features=4),
    "sgc": nn.SGConv,
    "appnp": nn.APPNPConv,
    "gcnii": nn.GCNIIConv,
    "monet": partial(nn.MoNetConv, coordinates="given"),
    "fingerprint": nn.FingerprintConv,
    "graph-conv": nn.GraphConv,
    "graph-conv-max": partial(nn.GraphConv, aggregate="max"),
    "graph-conv-product": partial(nn.GraphConv, aggregate="product"),
    "directed": nn.DirectedConv,
    "message-passing": lambda i, o: nn.MessagePassing(lambda source, target: source * target, edgewise=True),
    "graph-network": partial(nn.GraphNetwork, edge_features=4, graph_features=None),
    "deep-sets": partial(nn.GraphConv, aggregate="deep_sets"),
    "lgcl": nn.LGCLConv,
    "structure-aware": nn.StructureAwareConv,
    "dcnn": nn.DCNNConv,
    "rank": nn.RankConv,
    "spectral": partial(nn.SpectralConv, frequencies=512, splines=8),
}


def layers(name, widths, adjacency, variant, device):
    graph = vicinal.Graph.from_scipy(adjacency)
    made = [LAYERS[name](*pair).to(device) for pair in pairwise(widths)]
    return [(layer, lambda x, *edges, layer=layer: layer(x, graph, *edges)) for layer in made]


def heat_filter(adjacency, signals, n_terms):
    graph = vicinal.Graph.from_scipy(adjacency)
    return lambda: vicinal.spectral.apply_filter(graph, signals, vicinal.spectral.heat(5), terms=n_terms)


def epochs(case, data, n_steps):
    """Through the estimator, as a user trains."""
    split = np.full(len(data.labels), "", "U5")
    split[data.train] = "train"
    model = vicinal.NodeClassifier(
        model="gcn", hidden=case["hidden"], layers=case["layers"], epochs=n_steps, patience=None, device=case["device"]
    )
    model.fit(vicinal.GraphData(vicinal.Graph.from_scipy(data.adjacency), data.features), data.labels, split)
    return [epoch.seconds for epoch in model.history_]


def sampler(adjacency, fanouts):
    own = vicinal.sampling.NeighborSampler(vicinal.Graph.from_scipy(adjacency), fanouts)
    return lambda nodes: own.sample(nodes).n_edges


def sampled_epoch(case, data, nodes, batch_size, variant):
    split = np.full(len(data.labels), "", "U5")
    split[nodes] = "train"
    keywords = {
        "hidden": case["hidden"],
        "fanouts": case["fanouts"],
        "batch_size": batch_size,
        "device": case["device"],
    }
    model = vicinal.NodeClassifier(model="sage", layers=3, epochs=1, patience=None, verbose=False, **keywords)
    model.fit(vicinal.GraphData(vicinal.Graph.from_scipy(data.adjacency), data.features), data.labels, split)
    return model.history_[0].seconds
