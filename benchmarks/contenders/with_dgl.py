"""DGL, which runs in an environment of its own."""

from itertools import pairwise

import dgl
import torch
from contenders.loops import sage_epoch
from dgl import nn

LAYERS = {
    "gcn": nn.GraphConv,
    "sage": lambda i, o: nn.SAGEConv(i, o, "mean"),
    "gat": lambda i, o: nn.GATConv(i, o // 4, 4),
    "cheb": lambda i, o: nn.ChebConv(i, o, 3, activation=None),
}


def layers(name, widths, adjacency, variant, device, **keywords):
    graph = dgl.from_scipy(adjacency, idtype=torch.int32)
    graph = graph.add_self_loop() if name in ("gcn", "gat") else graph
    graph.create_formats_()
    made, more = [LAYERS[name](*pair, **keywords) for pair in pairwise(widths)], [[2]] * (name == "cheb")  # lambda_max
    calls = [lambda x, layer=layer: layer(graph, x, *more).flatten(1) for layer in made]
    if "sparse features" in variant:  # GraphConv scales its input, which a sparse tensor refuses
        aggregate = nn.GraphConv(widths[1], widths[1], weight=False, **keywords)
        calls[0] = lambda x: aggregate(graph, x @ made[0].weight)
    return list(zip(made, calls, strict=True))


def _graph(adjacency):
    graph = dgl.from_scipy(adjacency).formats("csc")
    graph.create_formats_()
    return graph


def sampler(adjacency, fanouts):
    graph, own = _graph(adjacency), dgl.dataloading.NeighborSampler(fanouts[::-1])
    return lambda nodes: sum(block.num_edges() for block in own.sample(graph, nodes)[2])


def sampled_epoch(case, data, nodes, batch_size, variant):
    own, x = dgl.dataloading.NeighborSampler(case["fanouts"][::-1]), torch.from_numpy(data.features)
    loader = dgl.dataloading.DataLoader(
        _graph(data.adjacency), torch.from_numpy(nodes), own, batch_size=batch_size, shuffle=True
    )
    batches = ((x.index_select(0, inputs), blocks, targets) for inputs, targets, blocks in loader)
    return sage_epoch(LAYERS["sage"], lambda layer, h, blocks, depth: layer(blocks[depth], h), batches, case, data)
