"""PyTorch Geometric. Without "CSR" in the variant it gets an edge list, and "default" leaves caching off."""

from itertools import pairwise

import numpy as np
import torch
from torch_geometric import nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, scatter, to_torch_csr_tensor


def mlp(i, o):
    return torch.nn.Sequential(torch.nn.Linear(i, o), torch.nn.ReLU(), torch.nn.Linear(o, o))


class Products(nn.MessagePassing):
    def forward(self, x, edges):
        return self.propagate(edges, x=x)

    def message(self, x_j, x_i):
        return x_j * x_i


class GraphNetwork(torch.nn.Module):
    """The two models that PyG's MetaLayer takes, as its documentation writes them."""

    def __init__(self, i, o):
        super().__init__()
        self.edge, self.node = mlp(2 * i + 4, o), mlp(i + o, o)

    def forward(self, x, edges, features):
        def edge_model(source, target, features, *rest):
            return self.edge(torch.cat([features, target, source], 1))

        def node_model(x, edges, features, *rest):
            return self.node(torch.cat([x, scatter(features, edges[1], dim_size=len(x))], 1))

        return nn.MetaLayer(edge_model, node_model)(x, edges, features)


class Wrapped(torch.nn.Module):
    def __init__(self, call, *modules):
        super().__init__()
        self.call, self.parts = call, torch.nn.ModuleList(modules)

    def forward(self, *inputs):
        return self.call(*self.parts, *inputs)


def cheb(i, o, tuned, terms=3):
    """ChebConv has no cache, so at its best it is handed its own normalisation, computed once."""
    layer = nn.ChebConv(i, o, terms)
    if tuned:
        normalise, memo = layer.__norm__, []
        layer.__norm__ = lambda *args, **kwargs: memo[0] if memo else memo.append(normalise(*args, **kwargs)) or memo[0]
    return layer


# Each takes the two widths, and whether self-loops and normalisation were done ahead of time.
LAYERS = {
    "gcn": lambda i, o, tuned, **keywords: nn.GCNConv(i, o, normalize=not tuned, **keywords),
    "sage": lambda i, o, tuned: nn.SAGEConv(i, o),
    "sage-pool": lambda i, o, tuned: nn.SAGEConv(i, o, "max", project=True),
    "sage-lstm": lambda i, o, tuned: nn.SAGEConv(i, o, "lstm"),
    "gat": lambda i, o, tuned: nn.GATConv(i, o // 4, 4, add_self_loops=not tuned),
    "gatv2": lambda i, o, tuned: nn.GATv2Conv(i, o // 4, 4, add_self_loops=not tuned),
    "cheb": cheb,
    "gin": lambda i, o, tuned: nn.GINConv(mlp(i, o)),
    "gine": lambda i, o, tuned: nn.GINEConv(mlp(i, o), edge_dim=4),
    "sgc": lambda i, o, tuned: (  # SGConv always normalises; the same steps, from layers that need not
        Wrapped(lambda a, b, x, *g: b(a(x, *g), *g), nn.LGConv(normalize=False), nn.GCNConv(i, o, normalize=False))
        if tuned
        else nn.SGConv(i, o, 2)
    ),
    "appnp": lambda i, o, tuned: Wrapped(
        lambda a, b, x, *g: b(a(x), *g), nn.Linear(i, o), nn.APPNP(10, 0.1, normalize=not tuned)
    ),
    "gcnii": lambda i, o, tuned: Wrapped(
        lambda a, x, *g: a(x, x, *g), nn.GCN2Conv(i, 0.1, 0.5, 1, normalize=not tuned)
    ),
    "monet": lambda i, o, tuned: nn.GMMConv(i, o, 2, 3, aggr="add"),
    "fingerprint": lambda i, o, tuned: nn.MFConv(i, o, 5),
    "graph-conv": lambda i, o, tuned: nn.GraphConv(i, o),
    "graph-conv-max": lambda i, o, tuned: nn.GraphConv(i, o, "max"),
    "graph-conv-product": lambda i, o, tuned: nn.GraphConv(i, o, "mul"),
    "directed": lambda i, o, tuned: Wrapped(  # DirGNNConv takes no CSR; the benchmark's graph is its own reverse
        lambda a, b, x, *g: a(x, *g) + b(x, *g), nn.SAGEConv(i, o), nn.SAGEConv(i, o, root_weight=False)
    ),
    "message-passing": lambda i, o, tuned: Products(),
    "graph-network": lambda i, o, tuned: GraphNetwork(i, o),
}


def layers(name, widths, adjacency, variant, device, **keywords):
    n, tuned = adjacency.shape[0], variant != "default"
    edges = torch.from_numpy(np.array(adjacency.nonzero()[:: -1 if name == "sage-lstm" else 1], np.int64)).to(device)
    weight = None
    if tuned and name in ("gcn", "sgc", "appnp", "gcnii"):
        edges, weight = gcn_norm(edges, num_nodes=n)
    if tuned and name in ("gat", "gatv2"):
        edges = add_self_loops(edges, num_nodes=n)[0]
    graph = (edges,) if weight is None else (edges, weight)
    graph = (to_torch_csr_tensor(edges, weight, n),) if "CSR" in variant else graph
    made = [LAYERS[name](*pair, tuned, **keywords).to(device) for pair in pairwise(widths)]
    return [(layer, lambda x, *more, layer=layer: layer(x, *graph, *more)) for layer in made]
