"""The pieces that the tasks on pairs of nodes are made of."""

import networkx as nx
import numpy as np
import polars as pl
import pytest
import torch
from examples import close, graphs, random_graph, receiving
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from sklearn.metrics import average_precision_score, roc_auc_score

from vicinal import Graph, InputError, nn, ops, read_graph
from vicinal.data import pair_features
from vicinal.data.link_splits import TEST, TRAIN, UNUSED, VAL, LinkSplit
from vicinal.data.structure import simple_matrix
from vicinal.sampling import NegativeSampler
from vicinal.tasks.pairs.link_scores import HeldOut


def test_pair_dot_and_take_rows(backend):
    left, right = (torch.randn(n, 5, requires_grad=True) for n in (7, 9))
    source, target, grad = torch.randint(7, (40,)), torch.randint(9, (40,)), torch.randn(40)
    expected = (left[source] * right[target]).sum(1)
    for actual in (
        ops.pair_dot(left, right, source, target),
        (ops.take_rows(left, source) * ops.take_rows(right, target)).sum(1),
    ):
        close(actual, expected)
        for ours, theirs in zip(
            *(torch.autograd.grad(y, [left, right], grad, retain_graph=True) for y in (actual, expected)), strict=True
        ):
            close(ours, theirs)
    with pytest.raises(InputError, match="outside the range"):
        ops.pair_dot(left, right, [7], [0])


@pytest.mark.parametrize(("n_left", "n_right", "k"), [(300, 2500, 7), (5, 4, 6)])
def test_top_pairs(n_left, n_right, k):
    left, right, barred = torch.randn(n_left, 8), torch.randn(n_right, 8), torch.rand(n_left, n_right) < 0.3
    values, columns = ops.top_pairs(left, right, k, Graph.from_dense(barred.T))
    expected = torch.nn.functional.pad((left @ right.T).masked_fill(barred, -torch.inf), (0, k), value=-torch.inf)
    close(values, expected.topk(k).values)
    close(expected[torch.arange(n_left)[:, None], columns], values)


def test_decoders_take_a_pair_alike_unless_directed():
    z, source, target = torch.randn(6, 4), [0, 1, 2], [3, 4, 5]
    for make in (nn.DotDecoder, lambda directed: nn.MLPDecoder(4, directed=directed)):
        for directed in (False, True):
            decoder = make(directed=directed)
            assert torch.allclose(decoder(z, source, target), decoder(z, target, source)) != directed


@given(graph=graphs)
def test_negatives_are_exactly_the_non_edges(graph):
    a, sampler = receiving(graph), NegativeSampler(graph)
    free = (a + a.T + torch.eye(len(a))) == 0
    drawn = sampler.sample(np.repeat(np.arange(len(a)), 400)).view(len(a), -1)
    for row, own in zip(free, drawn, strict=True):
        assert set(own.tolist()) == (set(row.nonzero().flatten().tolist()) or {-1})
    pairs = sampler.pairs(int(free.sum()) // 2, 0)
    assert sorted(map(sorted, pairs.T.tolist())) == free.triu().nonzero().tolist()
    with pytest.raises(InputError, match="too dense"):
        sampler.pairs(int(free.sum()) // 2 + 1, 0)


def test_negatives_are_uniform():
    counts = np.bincount(NegativeSampler(random_graph(30, 0.2)).sample([3] * 5000))
    assert chisquare(counts[counts > 0]).pvalue > 0.01


def test_each_user_gets_the_other_item():
    data = read_graph({"user": [1, 2, 3, 4, 5], "item": [1, 2, 1, 2, 2]}, bipartite=True)
    drawn = NegativeSampler(data.graph, targets=data.sides[1]).sample(data.row_ends[0])
    assert data.is_target[drawn].all()
    assert data.ids.gather(drawn.numpy()).to_list() == [2, 1, 2, 1, 1]


@pytest.mark.parametrize("copies", [[(0, 1)], [(0, 1), (0, 1)], [(0, 1), (1, 0)]])
@given(seed=st.integers(0, 99), directed=st.booleans())
def test_a_held_out_pair_takes_its_reverse_and_twins(copies, seed, directed):
    rows = np.array([((at + a) % 8, (at + b) % 8) for at in range(8) for a, b in copies])
    data = read_graph(rows, directed=directed)
    parts = LinkSplit.of(data, None, None, (0.25, 0.25), seed).parts
    pairs = [{frozenset(row) for row in rows[parts == part]} for part in (TRAIN, VAL, TEST)]
    assert ([*map(len, pairs)], len(set.union(*pairs))) == ([4, 2, 2], 8)
    seen = data.with_rows(np.flatnonzero(parts == TRAIN)).graph
    assert {frozenset(pair) for pair in zip(*(end.tolist() for end in seen.edges()), strict=True)} == pairs[0]


def test_a_split_by_time_shows_training_nothing_later():
    days = [f"{day:02}/03/2020" for day in (13, 14, 15, 16, 17, 18, 19, 19, 20, 21)]
    edges = {"source": [0, 1, 2, 3, 4, 5, 6, 7, 1, 8], "target": [1, 2, 3, 4, 5, 6, 7, 8, 0, 9], "when": days}
    parts = LinkSplit.of(read_graph(edges), None, "when", (0.2, 0.2), 0).parts
    assert parts.tolist() == [TRAIN] * 5 + [VAL, TEST, TEST, UNUSED, TEST]


@given(graph=graphs)
def test_shared_paths_agree_with_networkx_and_the_dense_formula(graph):
    matrix = simple_matrix(graph)
    source, target = np.nonzero(~np.eye(graph.n_nodes, dtype=bool))
    sums, reference, a = (
        pair_features.shared(matrix, source, target, three_steps=True),
        nx.from_scipy_sparse_array(matrix),
        matrix.toarray(),
    )
    pairs = list(zip(source.tolist(), target.tolist(), strict=True))
    close(sums[:, pair_features.COMMON], (a @ a)[source, target])
    close(sums[:, pair_features.ADAMIC_ADAR], [value for *_, value in nx.adamic_adar_index(reference, pairs)])
    close(sums[:, pair_features.ALLOCATION], [value for *_, value in nx.resource_allocation_index(reference, pairs)])
    scale = a.sum(1).clip(1) ** -0.5
    for (i, j), value in zip(pairs[:20], sums[:, pair_features.THREE_STEPS], strict=False):
        inner = scale * ~np.isin(np.arange(len(a)), [i, j])
        assert value == pytest.approx((a[i] * inner) @ a @ (a[j] * inner), abs=1e-9)


def test_link_metrics(rng):
    graph, table = random_graph(30, 0.1, directed=False), rng.integers(6, size=(30, 30)).astype(float)
    links, sampler = np.array([end[:20].numpy() for end in graph.edges()]), NegativeSampler(graph)
    held_out = HeldOut(links, sampler.pairs(20, 0), sampler, 3, 0)
    scores, truth = held_out.scores(lambda pairs: table[tuple(pairs)]), np.arange(40) < 20
    assert scores["auc"]["value"] == pytest.approx(roc_auc_score(truth, table[tuple(held_out.pairs)]))
    assert scores["average_precision"]["value"] == pytest.approx(
        average_precision_score(truth, table[tuple(held_out.pairs)])
    )
    free, places = (receiving(graph) + torch.eye(30)).numpy() == 0, []
    for i, j in links.T:
        places.append(
            1 + np.arange((table[i, free[i]] > table[i, j]).sum(), (table[i, free[i]] >= table[i, j]).sum() + 1)
        )
    assert scores["mrr"]["value"] == pytest.approx(np.mean([(1 / each).mean() for each in places]))
    assert scores["recall@3"]["value"] == pytest.approx(np.mean([(each <= 3).mean() for each in places]))


def test_a_bipartite_node_table():
    edges = {"user_id": [7, 8], "item_id": [7, 9]}
    items = read_graph(edges, {"item_id": [9, 7, 5], "price": [1.0, 2, 3]}, bipartite=True)
    assert pl.DataFrame([*items.id_columns(), items.nodes["price"]]).rows() == [
        (9, "target", 1),
        (7, "target", 2),
        (5, "target", 3),
        (7, "source", None),
        (8, "source", None),
    ]
    both = read_graph(edges, {"id": [7, 7, 8, 9], "side": ["Item", "user", "source", "target"]}, bipartite=True)
    assert both.row_ends.tolist() == [[1, 2], [0, 3]]
    with pytest.raises(InputError, match="'7' is both a source and a target"):
        read_graph(edges, {"id": [7, 8, 9]}, bipartite=True)
