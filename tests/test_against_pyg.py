"""The same weights give the same output as in PyTorch Geometric."""

from functools import partial

import pytest
import torch
from examples import close, random_graph

from vicinal import Graph, nn

pyg = pytest.importorskip("torch_geometric.nn")


@pytest.fixture
def graph():
    """Without self-loops, which PyG would not add the identity to."""
    return Graph.from_dense(random_graph(15).to_dense().fill_diagonal_(0))


def loaded(module, **weights):
    module.load_state_dict({name.replace("__", "."): value for name, value in weights.items()})
    return module


def test_gcn(graph):
    ours, x = nn.GCNConv(6, 4), torch.randn(15, 6)
    theirs = loaded(pyg.GCNConv(6, 4), lin__weight=ours.weight.T, bias=ours.bias)
    close(ours(x, graph), theirs(x, torch.stack(graph.edges()), graph.weight))


def test_sage_on_a_two_sided_graph():
    graph = random_graph(9, n_targets=14, weighted=False)
    ours, x = nn.SAGEConv(6, 4, normalize=True), (torch.randn(9, 6), torch.randn(14, 6))
    weights = {"lin_l__weight": ours.weight.T, "lin_l__bias": ours.bias, "lin_r__weight": ours.self_weight.T}
    close(ours(x, graph), loaded(pyg.SAGEConv(6, 4, normalize=True), **weights)(x, torch.stack(graph.edges())))


def linear(name, ours):
    return {f"{name}__weight": ours.weight.T, f"{name}__bias": ours.bias}


def sequential(mlp):
    layers = torch.nn.Linear(6, 4), torch.nn.ReLU(), torch.nn.Linear(4, 4)
    return torch.nn.Sequential(*layers), {
        **linear("nn__0", mlp.first),
        **linear("nn__2", mlp.second),
        "eps": torch.tensor([0.3]),
    }


def cheb(laplacian, normalization):
    ours = nn.ChebConv(6, 4, 4, laplacian=laplacian)
    weights = {f"lins__{k}__weight": weight.T for k, weight in enumerate(ours.weight)}
    return ours, loaded(pyg.ChebConv(6, 4, 4, normalization), bias=ours.bias, **weights)


def gat():
    ours = nn.GATConv(6, 4, heads=3)
    vectors = {"att_src": ours.source_vector[None], "att_dst": ours.target_vector[None]}
    return ours, loaded(pyg.GATConv(6, 4, 3), lin__weight=ours.weight.T, bias=ours.bias, **vectors)


def gatv2():
    ours = nn.GATv2Conv(6, 4, heads=3, concat=False, bias=False)
    weights = {"lin_l__weight": ours.weight.T, "lin_r__weight": ours.target_weight.T, "att": ours.vector[None]}
    return ours, loaded(pyg.GATv2Conv(6, 4, 3, concat=False, bias=False), **weights)


def gin():
    ours = nn.GINConv(6, 4, eps=0.3)
    network, weights = sequential(ours.mlp)
    return ours, loaded(pyg.GINConv(network), **weights)


def graph_conv(aggregate, aggr):
    ours = nn.GraphConv(6, 4, aggregate)
    return ours, loaded(pyg.GraphConv(6, 4, aggr), **linear("lin_rel", ours), lin_root__weight=ours.self_weight.T)


def sgc():
    ours = nn.SGConv(6, 4, 3)
    return ours, loaded(pyg.SGConv(6, 4, 3), **linear("lin", ours))


def appnp():
    ours = nn.APPNPConv(6, 4)
    return ours, lambda x, *graph: pyg.APPNP(10, 0.1)(ours.linear(x), *graph)


def gcnii():
    ours, initial = nn.GCNIIConv(6, depth=3), torch.randn(15, 6)
    theirs = loaded(pyg.GCN2Conv(6, 0.1, 0.5, 3), weight1=ours.weight)
    ours.forward = partial(ours.forward, initial=initial)
    return ours, lambda x, *graph: theirs(x, initial, *graph)


def fingerprint():
    ours = nn.FingerprintConv(6, 4, max_degree=3, bias=False)
    weights = {f"lins_l__{d}__weight": weight.T for d, weight in enumerate(ours.weight)}
    weights |= {f"lins_r__{d}__weight": ours.self_weight.T for d in range(4)}
    return ours, loaded(pyg.MFConv(6, 4, 3, bias=False), **weights)


def sage_pool():
    ours = nn.SAGEConv(6, 4, "pool")
    weights = {**linear("lin", ours.pool), **linear("lin_l", ours), "lin_r__weight": ours.self_weight.T}
    return ours, loaded(pyg.SAGEConv(6, 4, "max", project=True), **weights)


@pytest.mark.parametrize(
    "pair",
    [gat, gatv2, gin, sgc, appnp, gcnii, fingerprint, sage_pool]
    + [partial(graph_conv, *names) for names in (("weighted_sum", "add"), ("max", "max"), ("product", "mul"))],
)
def test_the_same_weights_give_the_same_output(graph, pair):
    (ours, theirs), x = pair(), torch.randn(15, 6)
    graph = graph if ours.uses_weights and pair is not gin else graph.with_weights(None)
    close(ours(x, graph), theirs(x, torch.stack(graph.edges()), *[graph.weight] * graph.weighted))


@pytest.mark.parametrize("kinds", [("symmetric", "sym"), ("combinatorial", None)])
def test_cheb_on_a_connected_undirected_graph(graph, kinds):
    (ours, theirs), x, graph = cheb(*kinds), torch.randn(14, 6), graph.symmetrized().subgraph(range(14))
    close(ours(x, graph), theirs(x, torch.stack(graph.edges()), graph.weight, lambda_max=2 if kinds[1] else None))


def test_gine(graph):
    ours, x, edges = nn.GINEConv(6, 4, edge_features=3, eps=0.3), torch.randn(15, 6), torch.randn(graph.n_edges, 3)
    network, weights = sequential(ours.mlp)
    theirs = loaded(
        pyg.GINEConv(network, edge_dim=3), lin__weight=ours.edge_weight.T, lin__bias=ours.edge_bias, **weights
    )
    close(ours(x, graph.with_weights(None), edges), theirs(x, torch.stack(graph.edges()), edges))


def test_monet(graph):
    ours, x, u = nn.MoNetConv(6, 4, coordinates="given"), torch.randn(15, 6), torch.randn(graph.n_edges, 2)
    weights = {
        "g": ours.weight.transpose(0, 1).flatten(1),
        "mu": ours.kernel.mean,
        "sigma": ours.kernel.log_spread.exp(),
    }
    theirs = loaded(pyg.GMMConv(6, 4, 2, 3, aggr="add"), root__weight=torch.zeros(4, 6), bias=ours.bias, **weights)
    close(ours(x, graph.with_weights(None), u), theirs(x, torch.stack(graph.edges()), u))
