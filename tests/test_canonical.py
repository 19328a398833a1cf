"""Colours, canonical forms and PATCHY-SAN's fields."""

import networkx as nx
import numpy as np
import pytest
import torch
from examples import close, graphs, random_graph, star
from hypothesis import given, settings
from hypothesis import strategies as st

from vicinal import Graph, GraphBatch, InputError, canonical_form, is_isomorphic, nn, receptive_fields, wl_features
from vicinal.graph.colouring import wl_ranks
from vicinal.graph.labelings import LABELINGS


def from_networkx(graph):
    return Graph.from_scipy(nx.to_scipy_sparse_array(graph, weight=None))


def to_networkx(graph):
    return nx.from_scipy_sparse_array(graph.to_scipy(), create_using=nx.DiGraph)


HEXAGON, TRIANGLES = from_networkx(nx.cycle_graph(6)), GraphBatch.of([from_networkx(nx.cycle_graph(3))] * 2)
symmetrical = st.one_of(
    st.integers(1, 14).map(star),
    st.integers(3, 14).map(nx.cycle_graph).map(from_networkx),
    st.builds(nx.random_regular_graph, st.integers(3, 5), st.sampled_from([8, 12, 16]), st.integers(0, 99)).map(
        from_networkx
    ),
    st.integers(0, 9).map(lambda seed: from_networkx(nx.barabasi_albert_graph(110, 1, seed))),
    st.just(from_networkx(nx.petersen_graph())),
)


def relabelled(graph, x, edges, seed):
    order = np.random.default_rng(seed).permutation(graph.n_nodes)
    other = graph.permute(order)
    return other, x[order], edges[graph.edge_ids(*(order[end.numpy()] for end in other.edges()))]


@pytest.mark.parametrize("labeling", LABELINGS)
@given(graph=symmetrical | graphs, kinds=st.integers(1, 3), size=st.integers(1, 7), stride=st.integers(1, 2))
def test_relabelling_leaves_the_channels_identical(labeling, graph, kinds, size, stride):
    x, edges = torch.randint(kinds, (graph.n_nodes, 1)) + 1.0, torch.randint(min(kinds, 2), (graph.n_edges, 1)) + 1.0

    def channels(graph, x, edges):
        fields = receptive_fields(graph, x, edges, width=6, size=size, stride=stride, labeling=labeling)
        return fields.node_channels(x, graph), fields.edge_channels(edges, graph)

    expected = channels(graph, x, edges)
    for seed in range(3):
        assert all(map(torch.equal, channels(*relabelled(graph, x, edges, seed)), expected))
    neighbour = star(4)
    joined = torch.cat([torch.rand(5, 1) + 1, x]), torch.cat([torch.rand(8, 1) + 1, edges])
    beside = channels(GraphBatch.of([neighbour, graph]), *joined)
    assert all(torch.equal(both[1:], alone) for both, alone in zip(beside, expected, strict=True))


@settings(max_examples=15)
@given(graph=symmetrical | graphs, size=st.integers(1, 8))
def test_a_field_holds_the_nearest_nodes_by_degree(graph, size):
    fields = receptive_fields(graph, width=graph.n_nodes + 1, size=size, labeling="degree")
    reference, degree = to_networkx(graph).reverse(), graph.degree(weighted=False).tolist()
    assert [degree[root] for root in fields.nodes[0, :-1, 0]] == sorted(degree, reverse=True)
    assert (fields.nodes[0, -1] == -1).all()
    for field, links in zip(fields.nodes[0, :-1], fields.edges[0], strict=False):
        distance, members = nx.single_source_shortest_path_length(reference, field[0]), field[field >= 0]
        assert len(set(members)) == len(members)
        best = sorted((far, -degree[node]) for node, far in distance.items())[:size]
        assert [(distance[node], -degree[node]) for node in members] == best
        targets, sources = np.meshgrid(members, members, indexing="ij")
        assert (
            links[: len(members), : len(members)].ravel().tolist()
            == graph.edge_ids(sources.ravel(), targets.ravel()).tolist()
        )


def test_alike_fields_of_different_graphs_come_out_alike():
    """A hub's tied neighbours, two pairs of which are linked, stand in one order whatever lies beyond them."""
    channels = []
    for tails in range(1, 6):
        graph = nx.star_graph(6)
        graph.add_edges_from([(1, 2), (3, 4), (5, 7), (6, 8)])
        nx.add_path(graph, [7, *range(9, 9 + tails)])
        graph = from_networkx(graph)
        fields = receptive_fields(graph, torch.ones(graph.n_nodes, 1), width=1, size=7, labeling="degree")
        channels.append(fields.edges >= 0)
    assert all(np.array_equal(channels[0], each) for each in channels)


def test_a_hub_costs_no_more_than_its_edges():
    assert (receptive_fields(star(50_000), width=50_000, labeling="wl").nodes >= 0).all()
    with pytest.raises(InputError, match="at most"):
        receptive_fields(star(3), width=10**8)


def test_the_field_convolution_is_the_papers_two():
    graph, layer = random_graph(), nn.FieldConv(3, 4, 5, edge_features=2)
    x, edges = torch.randn(12, 3), torch.randn(graph.n_edges, 2)
    fields = receptive_fields(graph, x, edges, width=14, size=5)
    expected = sum(
        torch.conv1d(channels.flatten(1, -2).mT, weight.view(step, -1, 4).permute(2, 1, 0), stride=step).mT
        for channels, weight, step in (
            (fields.node_channels(x, graph), layer.weight, 5),
            (fields.edge_channels(edges, graph), layer.edge_weight, 25),
        )
    )
    close(layer(x, graph, fields, edges), expected)


@pytest.mark.parametrize(
    ("labeling", "reference"), [("pagerank", nx.pagerank), ("betweenness", nx.betweenness_centrality)]
)
@given(graph=symmetrical | graphs)
def test_labelings_rank_as_networkx_does(labeling, reference, graph):
    keywords = {"tol": 1e-13, "max_iter": 1000} if labeling == "pagerank" else {}
    scores = np.array(list(reference(to_networkx(graph), weight=None, **keywords).values()))
    ranks, gaps = LABELINGS[labeling](GraphBatch.of([graph]), None), scores[:, None] - scores
    assert np.array_equal(np.sign(ranks[:, None] - ranks), np.sign(gaps) * (abs(gaps) > 1e-10))


def refined(graph, colours):
    heard = [[] for _ in colours]
    for source, target in zip(*graph.edges(), strict=True):
        heard[target].append(colours[source])
    signatures = [(own, len(others), *sorted(others, reverse=True)) for own, others in zip(colours, heard, strict=True)]
    return [sorted(set(signatures)).index(each) for each in signatures]


@given(graph=symmetrical | graphs, kinds=st.integers(1, 3))
def test_wl_ranks_follow_the_sorted_signatures(graph, kinds):
    colours = labels = torch.randint(kinds, (graph.n_nodes,)).tolist()
    for _ in range(min(graph.n_nodes, 20)):
        colours = refined(graph, colours)
    assert (wl_ranks(GraphBatch.of([graph]), np.array(labels)) - 1).tolist() == colours


def test_the_subtree_kernel_agrees_with_grakel():
    grakel = pytest.importorskip("grakel")
    parts = [nx.connected_watts_strogatz_graph(n, 4, 0.3, seed=n) for n in range(6, 14)]
    labels = [np.random.default_rng(len(part)).integers(3, size=len(part)) for part in parts]
    counts, _ = wl_features(GraphBatch.of(map(from_networkx, parts)), 3, np.concatenate(labels))
    theirs = [
        [nx.to_dict_of_lists(part), dict(enumerate(own.tolist()))] for part, own in zip(parts, labels, strict=True)
    ]
    close((counts @ counts.T).toarray(), grakel.WeisfeilerLehman(n_iter=3).fit_transform(theirs))


def test_wl_cannot_tell_a_hexagon_from_two_triangles_but_bliss_can():
    counts, _ = wl_features(GraphBatch.of([HEXAGON, TRIANGLES]), 4)
    assert (counts[[0]] != counts[[1]]).nnz == 0
    assert not is_isomorphic(HEXAGON, TRIANGLES)


@given(graph=symmetrical | graphs, seed=st.integers(0, 99))
def test_canonical_forms(graph, seed):
    labels, edge_labels = torch.randint(2, (graph.n_nodes,)), torch.randint(2, (graph.n_edges,))
    other, other_labels, other_edge_labels = relabelled(graph, labels, edge_labels, seed)
    first, second = canonical_form(graph, labels, edge_labels), canonical_form(other, other_labels, other_edge_labels)
    assert torch.equal(first.graph.to_dense(), second.graph.to_dense())
    assert torch.equal(labels[first.order], other_labels[second.order])
    assert is_isomorphic(graph, other, (labels, other_labels), (edge_labels, other_edge_labels))
    assert not is_isomorphic(graph, other, (labels, other_labels + 1))
    assert is_isomorphic(graph, other.with_weights(2 * other.matrix.dense_values())) == (graph.n_edges == 0)


@given(first=st.integers(0, 30), second=st.integers(0, 30))
def test_isomorphism_agrees_with_networkx(first, second):
    pair = [nx.random_regular_graph(3, 8, seed) for seed in (first, second)]
    assert is_isomorphic(*map(from_networkx, pair)) == nx.is_isomorphic(*pair)
