"""DGL, which runs in an environment of its own."""

from itertools import pairwise

import dgl
import torch
from dgl import nn


def layers(name, widths, adjacency, variant, **keywords):
    graph = dgl.from_scipy(adjacency, idtype=torch.int32)
    graph = graph.add_self_loop() if name == "gcn" else graph
    graph.create_formats_()
    make = {"gcn": nn.GraphConv, "sage": lambda *pair: nn.SAGEConv(*pair, "mean")}[name]
    made = [make(*pair, **keywords) for pair in pairwise(widths)]
    calls = [lambda x, layer=layer: layer(graph, x) for layer in made]
    if "sparse features" in variant:  # GraphConv scales its input, which a sparse tensor refuses
        aggregate = nn.GraphConv(widths[1], widths[1], weight=False, **keywords)
        calls[0] = lambda x: aggregate(graph, x @ made[0].weight)
    return list(zip(made, calls, strict=True))
