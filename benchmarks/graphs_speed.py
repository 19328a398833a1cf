"""Whole graphs, side by side on NCI1: python benchmarks/graphs_speed.py [--device cuda]"""

import argparse
import time
import warnings
from functools import partial

import datasets
import numpy as np
import torch
from torch_geometric import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

import vicinal

EPOCHS = 5


def median_seconds(function, repeats=3):
    times = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return float(np.median(times[1:]))


class GIN(torch.nn.Module):
    """vicinal's "gin" recipe from PyG's layers."""

    def __init__(self, n_in, width=64):
        super().__init__()
        self.embed, self.head = torch.nn.Linear(n_in, width), nn.MLP([4 * width, 128, 2], norm=None, dropout=0.2)
        self.layers = torch.nn.ModuleList(nn.GINConv(nn.MLP([width] * 3, act=torch.nn.ReLU(True))) for _ in range(3))
        self.norms = torch.nn.ModuleList(torch.nn.BatchNorm1d(width) for _ in range(3))

    def forward(self, x, edges, membership, n_graphs):
        states = [self.embed(x).relu_()]
        for layer, norm in zip(self.layers, self.norms, strict=True):
            states.append(norm(layer(states[-1], edges)).relu_())
        return self.head(torch.cat([nn.global_add_pool(state, membership, n_graphs) for state in states], 1) / 30)


def pyg_epoch(items, device, compiled):
    model = GIN(items[0].x.shape[1]).to(device)
    optimiser, loader = torch.optim.Adam(model.parameters(), fused=True), DataLoader(items, 128, shuffle=True)
    forward = torch.compile(model, dynamic=True) if compiled else model

    def epoch():
        for batch in loader:
            batch = batch.to(device)
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(
                forward(batch.x, batch.edge_index, batch.batch, len(batch)), batch.y
            )
            loss.backward()
            optimiser.step()
        return loss.item()

    return median_seconds(epoch, EPOCHS)


def our_epoch(graphs, device):
    model = vicinal.GraphClassifier(
        model="gin", batch_size=128, epochs=1 + EPOCHS, patience=None, device=device, verbose=False
    )
    return np.median([epoch.seconds for epoch in model.fit(graphs, split=["train"] * len(graphs)).history_[1:]])


def grakel_features(parts, labels):
    from grakel import Graph, VertexHistogram, WeisfeilerLehman

    def described(part, own):
        edges = {node: [] for node in range(part.n_nodes)}
        for source, target in zip(*(end.tolist() for end in part.edges()), strict=True):
            edges[source].append(target)
        return Graph(edges, dict(enumerate(own.tolist())), graph_format="dictionary")

    inputs = [described(*pair) for pair in zip(parts, labels, strict=True)]
    return median_seconds(lambda: WeisfeilerLehman(n_iter=5, base_graph_kernel=VertexHistogram).fit(inputs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    warnings.simplefilter("ignore")
    graphs, _ = datasets.collection("NCI1")
    batch, parts = graphs.graph, graphs.graph.unbatch()
    labels = graphs.contents.nodes.nodes["node_label"].cast(str).cast(int).to_numpy()
    x, classes = torch.eye(labels.max() + 1)[labels], graphs.columns["label"].cast(str).cast(int)
    items = [
        Data(own, torch.stack(part.edges()), y=torch.tensor([y]))
        for part, own, y in zip(parts, x.split(batch.sizes.tolist()), classes, strict=True)
    ]
    ours, eager, compiled = our_epoch(graphs, device), pyg_epoch(items, device, False), pyg_epoch(items, device, True)
    rows = [("GIN epoch", ours, eager, "PyG"), ("GIN epoch", ours, compiled, "PyG, compiled")]
    if device == "cpu":
        fields = median_seconds(partial(vicinal.receptive_fields, batch, x, width=30))
        rows.append(("PATCHY-SAN's fields", fields, 10 * min(eager, compiled), "ten of PyG's GIN epochs"))
        theirs = grakel_features(parts, np.split(labels, batch.starts[1:-1]))
        rows.append(
            ("WL features, 5 rounds", median_seconds(partial(vicinal.wl_features, batch, 5, labels)), theirs, "GraKeL")
        )
    print("| On NCI1 | vicinal | Peer |\n|---|---|---|")
    for name, own, other, peer in rows:
        print(f"| {name} | {1000 * own:,.0f} ms | {1000 * other:,.0f} ms (**{other / own:.1f}x**): {peer} |")


if __name__ == "__main__":
    main()
