import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from examples import close, graphs, looped, path, random_graph, receiving, star, symmetric, walk
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch.utils.data import DataLoader

from vicinal import Graph, InputError, nn, ops
from vicinal.graph.memo import habits
from vicinal.sampling import LayerSampler, NeighborSampler, SubgraphSampler, WalkSampler

WEIGHTS = np.array([1.0, 2, 3, 4, 10])
COPIES = 4000


def fans(weights=None, n=5):
    """Many targets that all hear the same few sources, so that one sample makes many independent draws."""
    source, target = np.tile(np.arange(n), COPIES), np.repeat(n + np.arange(COPIES), n)
    weight = None if weights is None else np.tile(weights, COPIES)
    return Graph.from_edges(source, target, weight=weight, directed=True), n + np.arange(COPIES)


def drawn(batch, n=5):
    """Each target's weight on each of the sources."""
    block = batch.blocks[-1]
    return np.asarray(torch.zeros(len(batch.nodes) + n, COPIES).index_add(0, batch.nodes, block.to_dense())[:n].T)


@pytest.mark.parametrize("make", [nn.GCNConv, nn.SAGEConv, nn.GATConv, nn.GINConv])
@given(graph=graphs, fanout=st.sampled_from([-1, None, 50]), by_weight=st.booleans())
def test_taking_every_neighbour_gives_the_whole_graphs_output(make, graph, fanout, by_weight):
    layers, x = [make(4, 4).eval() for _ in range(2)], torch.randn(graph.n_nodes, 4) / 10
    graph, nodes = graph if layers[0].uses_weights else graph.with_weights(None), torch.randperm(graph.n_nodes)[:3]
    batch = NeighborSampler(graph, [fanout] * 2, by_weight=by_weight).sample(nodes)
    h = x[batch.nodes]
    for layer, block in zip(layers, batch.blocks, strict=True):
        h, x = layer(h, block), layer(x, graph)
    close(h, x[nodes], 1e-5)


def test_degrees_are_not_counted_inside_the_sample():
    layer, batch = nn.GCNConv(1, 1, bias=False), NeighborSampler(path(), [-1]).sample([0])
    layer.weight.data.fill_(1)
    close(layer(torch.tensor([[1.0], [2], [4]])[batch.nodes], batch.blocks[0]), [[1.3165]])


@given(graph=graphs, fanouts=st.lists(st.integers(1, 4), max_size=3), replace=st.booleans(), by_weight=st.booleans())
def test_blocks_hold_real_edges_and_chain(graph, fanouts, replace, by_weight):
    batch = NeighborSampler(graph, fanouts, replace=replace, by_weight=by_weight).sample([0])
    assert len(set(batch.nodes.tolist())) == len(batch.nodes)
    n_targets = 1
    for block, fanout in zip(batch.blocks[::-1], fanouts, strict=True):
        source, target = (batch.nodes[end] for end in block.edges())
        assert block.edge_numbers.tolist() == graph.edge_ids(source, target).tolist()
        assert block.edge_ids(*block.edges()).tolist() == list(range(block.n_edges))
        most = graph.degree(weighted=False)[batch.nodes[:n_targets]].clamp(max=fanout)
        assert (
            (block.degree(weighted=False) <= most).all() if replace else torch.equal(block.degree(weighted=False), most)
        )
        n_targets = block.n_nodes
    assert n_targets == len(batch.nodes)


def test_uniform_subsets_are_equally_likely():
    graph, targets = fans()
    subsets = Counter(map(bytes, drawn(NeighborSampler(graph, [2]).sample(targets)) > 0))
    assert len(subsets) == 10
    assert chisquare(list(subsets.values())).pvalue > 0.01
    graph, targets = fans(n=70)  # a high degree, and a large fanout, are drawn in other ways
    assert chisquare((drawn(NeighborSampler(graph, [50]).sample(targets), 70) == 0).sum(0)).pvalue > 0.01
    kept = drawn(NeighborSampler(graph, [9]).sample(targets), 70) > 0
    assert (kept.sum(1) == 9).all()
    assert chisquare(kept.sum(0)).pvalue > 0.01


@pytest.mark.parametrize("by_weight", [False, True])
def test_draws_with_replacement_follow_their_chances(by_weight):
    graph, targets = fans(WEIGHTS)
    chances = WEIGHTS / 20 if by_weight else np.full(5, 0.2)
    counts = (
        drawn(NeighborSampler(graph, [7], replace=True, by_weight=by_weight).sample(targets)) * 7 * chances / WEIGHTS
    ).round()
    assert (counts.sum(1) == 7).all()
    assert chisquare(counts.sum(0), 7 * COPIES * chances).pvalue > 0.01
    assert counts.var(0) == pytest.approx(7 * chances * (1 - chances), rel=0.1)


def test_weighted_draws_without_replacement_are_successive():
    graph, targets = fans(WEIGHTS)
    kept, p = drawn(NeighborSampler(graph, [2], by_weight=True).sample(targets)) > 0, WEIGHTS / 20
    pairs = list(itertools.combinations(range(5), 2))
    expected = [COPIES * p[a] * p[b] * (1 / (1 - p[a]) + 1 / (1 - p[b])) for a, b in pairs]
    assert chisquare([(kept[:, a] & kept[:, b]).sum() for a, b in pairs], expected).pvalue > 0.01


@pytest.mark.parametrize(("replace", "by_weight"), list(itertools.product([False, True], repeat=2)))
def test_sampled_sums_are_unbiased(replace, by_weight):
    graph, targets = fans(WEIGHTS)
    estimates = drawn(NeighborSampler(graph, [3], replace=replace, by_weight=by_weight).sample(targets))
    assert (abs(estimates.mean(0) - WEIGHTS) < 4 * estimates.std(0) / COPIES**0.5).all()


def test_a_layer_without_weights_takes_a_sample_quietly(recwarn):
    batch = NeighborSampler(star(9), [2]).sample([0])
    nn.GATConv(1, 1)(torch.ones(3, 1), batch.blocks[0])
    assert not recwarn


def test_fastgcn_draws_by_column_norm_and_is_unbiased():
    graph, x = random_graph(8, 0.5), torch.randn(8, 3, dtype=torch.float64)
    s, sampler, targets = symmetric(looped(receiving(graph))), LayerSampler(graph, [1]), [0, 3, 5]
    chance, counts, estimates = s.square().sum(0) * (s[targets] > 0).any(0), Counter(), {}
    for _ in range(600):
        batch = sampler.sample(targets)
        counts[node := int(batch.nodes)] += 1
        estimates[node] = ops.spmm(batch.blocks[0], x[batch.nodes])
    chance /= chance.sum()
    close(sum(chance[node] * estimate for node, estimate in estimates.items()), (s @ x)[targets], 1e-9)
    assert chisquare(list(counts.values()), [600 * float(chance[node]) for node in counts]).pvalue > 0.01


def test_fastgcn_without_limits_is_gcn():
    graph, x, layer = random_graph(), torch.randn(12, 3), nn.GCNConv(3, 3)
    batch = LayerSampler(graph, [None, None]).sample([4, 11])
    close(layer(layer(x[batch.nodes], batch.blocks[0]), batch.blocks[1]), layer(layer(x, graph), graph)[[4, 11]])
    with pytest.raises(InputError, match="only GCNConv"):
        nn.SAGEConv(3, 3)(x[batch.nodes], batch.blocks[0])


@given(graph=graphs, size=st.integers(1, 12))
def test_a_subgraph_is_a_slice_of_the_whole_graphs_operator(graph, size):
    batch = SubgraphSampler(graph, size).sample([0])
    nodes, (block,) = batch.nodes, batch.blocks
    close(receiving(block.with_self_loops().normalized()), symmetric(looped(receiving(graph)))[nodes][:, nodes])
    reachable = (torch.matrix_power(looped(receiving(graph)), 20)[0] > 0).sum()
    assert (nodes[0], len(nodes)) == (0, min(size, reachable))


def test_a_subgraph_grows_ring_by_ring():
    chain = Graph.from_edges(np.arange(99), np.arange(1, 100))
    assert sorted(SubgraphSampler(chain, 7).sample([50]).nodes.tolist()) == list(range(47, 54))
    assert len(SubgraphSampler(star(50), 40, ring=5).sample([0]).nodes) == 6


def test_walks_follow_the_weights_and_stay_at_dead_ends():
    graph = random_graph(6, 0.7)
    walks, steps = WalkSampler(graph, 2).sample([1] * 5000), walk(receiving(graph).T)
    expected = 5000 * (steps @ steps)[1].numpy()
    counts = np.bincount(walks[:, 2], minlength=6)
    assert chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.01
    assert WalkSampler(graph, 3).sample([5]).tolist() == [[5] * 4]


SAMPLERS = [
    lambda g, seed: NeighborSampler(g, [2, 2], seed),
    lambda g, seed: LayerSampler(g, [5, 5], seed),
    lambda g, seed: SubgraphSampler(g, 12, seed),
]


@pytest.mark.parametrize("make", SAMPLERS)
def test_seeds_repeat_and_calls_differ(make):
    def epochs(seed):
        sampler = pickle.loads(pickle.dumps(make(random_graph(60), seed)))
        return [[(b.targets.tolist(), b.nodes.tolist()) for b in sampler.batches(np.arange(50), 8)] for _ in range(2)]

    first, second = epochs(0)
    assert [first, second] == epochs(0) != epochs(1)
    assert first != second
    assert sorted(node for targets, _ in first for node in targets) == list(range(50))


@pytest.mark.filterwarnings("ignore:This")
def test_a_data_loaders_workers_draw_anew_each_epoch():
    loader = DataLoader(
        [0] * 2, collate_fn=NeighborSampler(star(1000), [5]), num_workers=2, multiprocessing_context="fork"
    )
    batches = [*loader, *loader]
    assert len({tuple(batch.nodes.tolist()) for batch in batches}) == 4
    assert nn.GCNConv(2, 2)(torch.ones(6, 2), batches[0].blocks[0]).shape == (1, 2)


def test_habits_repeat_what_a_layer_derived():
    sampler, layer = NeighborSampler(random_graph(), [2]), nn.GCNConv(2, 2)
    used, fresh = (sampler.sample([0, 1]).blocks for _ in range(2))
    layer(torch.ones(used[0].n_nodes, 2), used[0]).sum().backward()
    habits(used)(fresh)
    assert fresh[0]._memo.keys() == used[0]._memo.keys() != set()
    assert fresh[0].with_self_loops()._memo.keys() == used[0].with_self_loops()._memo.keys()


@pytest.mark.parametrize(
    "wrong",
    [
        lambda: NeighborSampler(path(), [0]),
        lambda: NeighborSampler(path(), [2]).sample([3]),
        lambda: NeighborSampler(path(), [2]).sample([1, 1]),
        lambda: SubgraphSampler(path()).sample([-1]),
        lambda: WalkSampler(path().with_weights([1, 1, -1, 1]), 2),
    ],
)
def test_wrong_arguments(wrong):
    with pytest.raises(InputError):
        wrong()
    assert NeighborSampler(path(), [2]).sample([1]).nodes.tolist() == [1, 0, 2]
