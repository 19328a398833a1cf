"""Whole graphs, side by side on NCI1: python benchmarks/graphs_speed.py [WORD...]"""

import zipfile
from functools import partial

import datasets
import numpy as np
import torch
from side_by_side import QUIET, main, median_seconds, our_epoch

import vicinal

EPOCHS = 5


def tables():
    """The edges, each node's graph, each node's label and each graph's class, counted from 0."""
    with zipfile.ZipFile(datasets.DATA / "tu/NCI1.zip") as folder:
        files = {name.rsplit("NCI1_")[-1]: folder.open(name) for name in folder.namelist()}
        names = "A", "graph_indicator", "node_labels", "graph_labels"
        return [(each := np.loadtxt(files[f"{name}.txt"], int, delimiter=",")) - each.min() for name in names]


def graphs():
    """Each one's edges, node labels and class."""
    edges, owners, labels, classes = tables()
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    own = np.split(edges - starts[owners[edges]], np.flatnonzero(np.diff(owners[edges[:, 0]])) + 1)
    return zip(own, np.split(labels, starts[1:]), classes, strict=True)


class GIN(torch.nn.Module):
    """vicinal's "gin" recipe from PyG's layers."""

    def __init__(self, n_in, width=64):
        from torch_geometric import nn

        super().__init__()
        self.pool = nn.global_add_pool
        self.embed, self.head = torch.nn.Linear(n_in, width), nn.MLP([4 * width, 128, 2], norm=None, dropout=0.2)
        self.layers = torch.nn.ModuleList(nn.GINConv(nn.MLP([width] * 3, act=torch.nn.ReLU(True))) for _ in range(3))
        self.norms = torch.nn.ModuleList(torch.nn.BatchNorm1d(width) for _ in range(3))

    def forward(self, x, edges, membership, n_graphs):
        states = [self.embed(x).relu_()]
        for layer, norm in zip(self.layers, self.norms, strict=True):
            states.append(norm(layer(states[-1], edges)).relu_())
        return self.head(torch.cat([self.pool(state, membership, n_graphs) for state in states], 1) / 30)


def pyg_gin(variant):
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader

    one_hot = torch.eye(37)
    items = [Data(one_hot[labels], torch.tensor(edges.T), y=torch.tensor([y])) for edges, labels, y in graphs()]
    model = GIN(len(one_hot))
    optimiser, loader = torch.optim.Adam(model.parameters(), fused=True), DataLoader(items, 128, shuffle=True)
    forward = torch.compile(model, dynamic=True) if variant == "compiled" else model

    def epoch():
        for batch in loader:
            optimiser.zero_grad()
            outputs = forward(batch.x, batch.edge_index, batch.batch, len(batch))
            torch.nn.functional.cross_entropy(outputs, batch.y).backward()
            optimiser.step()

    return median_seconds(epoch, EPOCHS)


def our_gin():
    data = datasets.collection("NCI1")[0]
    model = vicinal.GraphClassifier(model="gin", batch_size=128, epochs=1 + EPOCHS, **QUIET)
    return our_epoch(model.fit(data, split=["train"] * len(data)))


def our_fields():
    batch, x = datasets.collection("NCI1")[0].graph, torch.eye(37)[tables()[2]]
    return median_seconds(partial(vicinal.receptive_fields, batch, x, width=30))


def our_subtrees():
    return median_seconds(partial(vicinal.wl_features, datasets.collection("NCI1")[0].graph, 5, tables()[2]))


def grakel_subtrees(_):
    from grakel import Graph, VertexHistogram, WeisfeilerLehman

    def described(edges, labels, _):
        neighbours = {node: [] for node in range(len(labels))}
        for source, target in edges.tolist():
            neighbours[source].append(target)
        return Graph(neighbours, dict(enumerate(labels.tolist())), graph_format="dictionary")

    inputs = [described(*each) for each in graphs()]
    return median_seconds(lambda: WeisfeilerLehman(n_iter=5, base_graph_kernel=VertexHistogram).fit(inputs))


if __name__ == "__main__":
    main(
        {
            "GIN epoch, NCI1": (our_gin, pyg_gin, ["default", "compiled"]),
            "PATCHY-SAN's fields, NCI1": (our_fields, None, []),
            "WL features, 5 rounds, NCI1": (our_subtrees, grakel_subtrees, ["GraKeL"]),
        }
    )
