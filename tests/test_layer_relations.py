"""Layers that reproduce one another, and those with inputs or outputs beyond the shared suite's."""

import formulas
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from examples import close, graphs, looped, random_graph, receiving, star, symmetric, walk
from hypothesis import given

from vicinal import Graph, GraphBatch, InputError, nn, ops
from vicinal.graph.builders import grid, within_hops
from vicinal.graph.coarsening import coarsen


def assign(parameter, value):
    parameter.data.copy_(value)


def test_monet_reproduces_gcn():
    graph, x, gcn = random_graph(), torch.randn(12, 5), nn.GCNConv(5, 4)
    loops = graph.with_self_loops()
    monet = nn.MoNetConv(5, 4, 1, coordinates="given", kernel=lambda u: u.prod(1, keepdim=True).rsqrt())
    assign(monet.weight, gcn.weight)
    close(monet(x, loops, loops.degree()[torch.stack(loops.edges(), 1)]), gcn(x, graph))


def test_monet_reproduces_dcnn():
    graph, x, dcnn = random_graph(), torch.randn(12, 5), nn.DCNNConv(5, 4, hops=2)
    assign(dcnn.gain, torch.randn(3, 5))
    near, _ = within_hops(graph, 2)
    u = torch.stack([walk(receiving(graph)).matrix_power(hop).T[near.edges()] for hop in range(3)], 1)
    monet = nn.MoNetConv(5, 15, 3, dimensions=3, coordinates="given", kernel=lambda u: u)
    assign(monet.weight, dcnn.gain.flatten().diag().view(3, 5, 15))
    close(monet(x, near, u).tanh(), torch.cat(list(dcnn.activations(x, graph)), 1))


def test_first_order_chebnet_with_tied_weights_has_gcns_form():
    graph, x, weight, cheb = random_graph(directed=False), torch.randn(12, 5), torch.randn(5, 4), nn.ChebConv(5, 4, 2)
    assign(cheb.weight, torch.stack([weight, -weight]))
    close(cheb(x, graph), looped(symmetric(receiving(graph))).float() @ x @ weight)


def test_rank_ordered_weights_and_monet_on_a_grid_equal_conv2d():
    (graph, positions), image, kernel = grid(5, 7, diagonal=True), torch.randn(2, 3, 5, 7), torch.randn(4, 3, 3, 3)
    x, expected = image.flatten(2).mT, F.conv2d(image, kernel, padding=1).flatten(2).mT
    taps, (source, target) = kernel.flatten(2).permute(2, 1, 0), graph.edges()

    def tap_of(offset):
        return ((offset + 1) @ torch.tensor([3.0, 1])).long()

    rank, tap = nn.RankConv(3, 4, k=8), tap_of(positions[source] - positions[target])
    assign(rank.weight, taps[[4, 0, 1, 2, 3, 5, 6, 7, 8]])
    close(rank(x, graph, slots=tap - (tap > 4).long()), expected)
    monet = nn.MoNetConv(3, 4, 9, coordinates="cartesian", kernel=lambda u: F.one_hot(tap_of(u), 9).float())
    assign(monet.weight, taps)
    close(monet(x, graph, positions), expected)


def test_polar_coordinates():
    seen = []
    layer = nn.MoNetConv(1, 1, 2, coordinates="polar", kernel=lambda u: seen.append(u) or u)
    layer(torch.ones(2, 1), Graph.from_edges([1], [0], directed=True), torch.tensor([[1.0, 1], [1, 3]]))
    close(seen[0], [[0, 0], [2, torch.pi / 2], [0, 0]])


def test_selecting_the_neighbour_of_largest_value_is_the_maximum():
    graph, x = random_graph(weighted=False), torch.randn(12, 1)
    selecting, maximum = nn.GraphConv(1, 3, "sum", select=1), nn.GraphConv(1, 3, "max")
    maximum.load_state_dict(selecting.state_dict())
    close(selecting(x, graph, ops.gather(graph, x[:, 0])), maximum(x, graph))


def test_spectral_multipliers_equal_to_the_eigenvalues_give_the_laplacian():
    graph, x, layer = random_graph(directed=False), torch.randn(12, 1), nn.SpectralConv(1, 1, 12)
    a = receiving(graph)
    laplacian = (a.sum(1) > 0).double().diag() - symmetric(a)
    assign(layer.weight, torch.linalg.eigvalsh(laplacian)[:, None, None])
    close(layer(x, graph), laplacian.float() @ x)


def test_a_cut_through_a_repeated_eigenvalue_leaves_the_layer_equivariant():
    graph, x, order, layer = grid(4, 4)[0], torch.randn(16, 2), torch.randperm(16), nn.SpectralConv(2, 2, 2)
    close(layer(x[order], graph.permute(order)), layer(x, graph)[order])


def spread(graph, edges):
    """Edge features as (targets, sources, features)."""
    return edges.new_zeros(graph.n_nodes, graph.n_nodes, edges.shape[1]).index_put(graph.edges()[::-1], edges)


@pytest.mark.parametrize(
    ("kind", "formula"), [(nn.GINEConv, formulas.gine), (nn.FingerprintConv, formulas.fingerprint)]
)
def test_layers_with_edge_features(backend, kind, formula):
    graph, layer = random_graph(weighted=False), kind(5, 4, edge_features=3)
    x, edges = torch.randn(12, 5), torch.randn(graph.n_edges, 3)
    close(layer(x, graph, edges), formula(layer, x, receiving(graph).float(), spread(graph, edges)))
    inputs = x.double().requires_grad_(), edges.double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x, edges: layer.double()(x, graph, edges), inputs)
    big = star(100_000)
    assert layer.float()(torch.ones(100_001, 5), big, torch.ones(big.n_edges, 3)).isfinite().all()


@given(graph=graphs)
def test_the_users_own_functions(backend, graph):
    x, a, linear = torch.randn(graph.n_nodes, 3), receiving(graph).float(), torch.nn.Linear(3, 3)

    def message(source, target, weight):
        return weight[:, None] * (source - target)

    for aggregate in ("sum", lambda messages, graph: ops.segment_reduce(messages, graph)):
        layer = nn.MessagePassing(message, aggregate, lambda own, gathered: own + linear(gathered))
        close(layer(x, graph, graph.weight), x + linear(a @ x - a.sum(1, keepdim=True) * x))


def graph_network(layer, x, graph, edges, state):
    source, target = graph.edges()
    joined = torch.cat([edges, x[target], x[source]], 1)
    edges = layer.edge.output((joined @ layer.edge.weight + state @ layer.edge_from_graph + layer.edge.bias).relu())
    nodes = formulas.mlp(layer.node, torch.cat([x, spread(graph, edges).sum(1), state.expand(len(x), -1)], 1))
    return nodes, edges, formulas.mlp(layer.graph, torch.cat([state, nodes.sum(0)[None], edges.sum(0)[None]], 1))


def test_the_graph_network_updates_each_graph_of_a_batch_apart(backend):
    parts = [random_graph(8), Graph.from_edges([], [], 2), random_graph(5, seed=1)]
    xs, edges = [torch.randn(part.n_nodes, 5) for part in parts], [torch.randn(part.n_edges, 3) for part in parts]
    states, layer = torch.randn(3, 1, 2), nn.GraphNetwork(5, 4, edge_features=3, graph_features=2)
    batch, inputs = GraphBatch.of(parts), (torch.cat(xs), torch.cat(edges), states[:, 0])
    expected = [graph_network(layer, *each) for each in zip(xs, parts, edges, states, strict=True)]
    for ours, theirs in zip(layer(inputs[0], batch, *inputs[1:]), zip(*expected, strict=True), strict=True):
        close(ours, torch.cat(theirs))
    layer, inputs = layer.double(), [each.double().requires_grad_() for each in inputs]
    assert torch.autograd.gradcheck(lambda x, *rest: tuple(layer(x, batch, *rest)), inputs)


@given(graph=graphs)
def test_the_graph_network_is_equivariant(graph):
    layer, x, order = (
        nn.GraphNetwork(3, 4, edge_features=1),
        torch.randn(graph.n_nodes, 3),
        torch.randperm(graph.n_nodes),
    )
    moved = graph.permute(order)
    before, after = layer(x, graph, graph.weight[:, None]), layer(x[order], moved, moved.weight[:, None])
    close(after.nodes, before.nodes[order], 1e-3)
    close(after.edges, before.edges[graph.edge_ids(*(order[end] for end in moved.edges()))])
    close(after.graphs, before.graphs, 1e-3)


def test_a_star_goes_through_the_layers_with_edge_states():
    graph, x = star(100_000), torch.ones(100_001, 2)
    assert nn.GraphNetwork(2, 2)(x, graph).nodes.isfinite().all()
    assert nn.MessagePassing(lambda source, target: source)(x, graph)[0].tolist() == [100_000] * 2


@given(graph=graphs)
def test_graclus_makes_a_maximal_matching(graph):
    a, coarsening = receiving(graph.symmetrized()), coarsen(graph)
    members = F.one_hot(coarsening.clusters).double()
    merged, sizes = members.T @ a @ members, members.sum(0)
    close(receiving(coarsening.graph), merged - merged.diag().diag())
    inside = (members.T @ a.clone().fill_diagonal_(0) @ members).diag()
    assert ((sizes == 1) | ((sizes == 2) & (inside > 0))).all()
    assert not receiving(coarsening.graph)[sizes == 1][:, sizes == 1].any()


def test_graclus_prefers_heavy_edges_and_pools_real_members():
    graph = Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 0], 5, weight=[9, 1, 9, 1])
    x = -torch.arange(10.0).view(2, 5, 1)
    pooled, coarse = nn.GraclusPool()(x, graph)
    assert sorted(pooled[0].flatten().tolist()) == [-4, -2, 0]
    assert (pooled.shape, coarse.weight.tolist()) == ((2, 3, 1), [2, 2])
    assert np.bincount(coarsen(grid(8, 8)[0], 2).clusters).max() == 4


class Message(torch.nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.linear, self.dropout = nn.Linear(3, 2), dropout

    def forward(self, source, target, weight, kind):
        return ops.dropout(self.linear(source * target).tanh(), self.dropout) * (weight + kind)[:, None]


def test_edgewise_messages_give_the_same_sums_and_gradients(monkeypatch):
    monkeypatch.setattr("vicinal.ops.edges._CHUNK", 30)
    graph, message = random_graph(), Message(0.0).double()
    x, weight = (torch.randn(*shape, dtype=torch.float64, requires_grad=True) for shape in ((12, 3), (graph.n_edges,)))
    kind, results = torch.arange(graph.n_edges) % 2, []
    for edgewise in (False, True):
        y = nn.MessagePassing(message, edgewise=edgewise)(x, graph, weight, kind)
        results.append([y, *torch.autograd.grad(y.square().sum(), [x, weight, *message.parameters()])])
    for actual, expected in zip(*results, strict=True):
        close(actual, expected, 1e-10)

    def with_dropout(x):
        with ops.seeded(0):
            return nn.MessagePassing(Message(0.5).double(), edgewise=True)(x, graph, weight, kind)

    assert torch.autograd.gradcheck(with_dropout, x)
    with pytest.raises(InputError, match="holds every tensor"):
        nn.MessagePassing(lambda source, target: source * weight[0], edgewise=True)(x, graph)
