import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from examples import close, graphs, looped, path, random_graph, receiving, symmetric, walk
from hypothesis import given
from hypothesis import strategies as st

from vicinal import Graph, GraphBatch, InputError, SparseMatrix, ops


@given(graphs)
def test_every_container_gives_the_same_graph(graph):
    dense = graph.to_dense(torch.float64)
    for other in (
        Graph.from_dense(dense),
        Graph.from_scipy(graph.to_scipy().tocoo()),
        Graph.from_edges(*graph.edges(), graph.n_nodes, dense[graph.edges()], graph.directed),
        pickle.loads(pickle.dumps(graph)),
        copy.deepcopy(graph),
    ):
        assert torch.equal(other.to_dense(torch.float64), dense)
        assert (other.directed, other.n_edges) == (not torch.equal(dense, dense.T), dense.count_nonzero())


@given(graphs)
def test_derived_graphs_match_dense_formulas(graph):
    a = receiving(graph)
    for derived, expected in [
        (graph.with_self_loops(), looped(a)),
        (graph.normalized("symmetric"), symmetric(a)),
        (graph.normalized("random_walk"), walk(a)),
        (graph.reversed(), a.T),
        (graph.with_weights(None), a != 0),
    ]:
        close(receiving(derived), expected, 1e-12)
        close(derived.matrix.T.to_scipy().toarray(), expected.T, 1e-12)
        assert derived.edge_ids(*derived.edges()).tolist() == list(range(derived.n_edges))
    close(graph.degree(), a.sum(1))
    close(graph.degree("out", weighted=False), (a != 0).sum(0))


@given(graphs, st.integers(0, 100))
def test_subgraphs_permutations_and_blocks(graph, seed):
    a, order = receiving(graph), np.random.default_rng(seed).permutation(graph.n_nodes)
    some = order[: len(order) // 2]
    close(receiving(graph.permute(order)), a[order][:, order])
    close(receiving(graph.subgraph(some)), a[some][:, some])
    block, sources = graph.block(some)
    assert sources[: len(some)].tolist() == some.tolist()
    close(receiving(block.with_self_loops().normalized()), symmetric(looped(a))[some][:, sources])
    close(receiving(block).sum(1), a[some].sum(1))


@given(st.lists(graphs, min_size=1, max_size=4))
def test_batch_is_block_diagonal(parts):
    batch = GraphBatch.of(parts)
    close(batch.to_dense(), torch.block_diag(*(part.to_dense() for part in parts)))
    assert batch.membership.bincount().tolist() == [part.n_nodes for part in parts]
    for part, again in zip(parts, batch.unbatch(), strict=True):
        close(again.to_dense(), part.to_dense())


@pytest.mark.parametrize(
    ("rows", "merge", "expected"),
    [
        ([(0, 1, 2), (0, 1, 3)], "auto", 5),
        ([(0, 1, 2), (1, 0, 3)], "auto", 5),
        ([(0, 1, 2), (1, 0, 2)], "auto", 2),
        ([(0, 1, 2), (0, 1, 2)], "auto", 4),
        ([(0, 1, 2), (1, 0, 2)], "sum", 4),
        ([(0, 1, 2), (1, 0, 4)], "mean", 3),
        ([(0, 1, 2), (1, 0, 4)], "max", 4),
        ([(0, 1, 2), (1, 0, 4)], "min", 2),
    ],
)
def test_rows_of_one_pair_merge(rows, merge, expected):
    source, target, weight = zip(*rows, strict=True)
    assert Graph.from_edges(source, target, weight=weight, merge=merge).to_dense().tolist() == [
        [0, expected],
        [expected, 0],
    ]


def test_an_edge_of_weight_zero_is_no_edge():
    assert Graph.from_edges([0, 1], [1, 2], weight=[0, 2]).n_edges == 2


def test_two_sided_graph():
    graph = Graph.from_edges([0, 1, 2], [0, 0, 1], n_nodes=3, n_targets=2)
    close(ops.spmm(graph, torch.tensor([1.0, 2, 4])), [3, 4])
    close(receiving(graph.normalized()), [[0.5**0.5, 0.5**0.5, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Graph.from_edges([0, 5], [1, 2], n_nodes=3), r"source\[1\] is 5"),
        (lambda: Graph.from_edges([0], [-1]), r"target\[0\] is -1"),
        (lambda: Graph.from_edges([0.5], [1]), "whole numbers"),
        (lambda: Graph.from_edges([0], [1, 2]), "1 entries but target has 2"),
        (lambda: Graph.from_edges([0], [1], weight=[np.nan]), "edge 0 -> 1 has weight nan"),
        (lambda: Graph.from_edges([0], [1], weight=[1, 2]), "one value for each edge"),
        (lambda: Graph.from_edges([0], [1], n_nodes=2**40), "at most"),
        (lambda: Graph.from_dense([[0, np.inf], [0, 0]]), "edge 0 -> 1 has weight inf"),
        (lambda: Graph.from_scipy(sp.csr_array(([1.0], [7], [0, 1, 1]), shape=(2, 2))), "malformed"),
        (lambda: path().subgraph([1, 1]), "more than once"),
        (lambda: path().permute([0, 1]), "each of the 3 nodes"),
        (lambda: path().normalized("sym"), "'symmetric', 'random_walk'"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_graph_shares_no_memory_with_its_caller():
    matrix = sp.csr_array(([2.0, 0.0, 3.0], [1, 0, 0], [0, 2, 3]), shape=(2, 2))
    graph = Graph.from_scipy(matrix)
    assert matrix.nnz == 3
    matrix.data[:] = 9
    graph.edges()[0].fill_(99)
    graph.weight.fill_(99)
    graph.to_scipy().indices[:] = 99
    assert graph.to_dense().tolist() == [[0, 2], [3, 0]]
    with pytest.raises(AttributeError):
        graph.matrix = None


def test_derivations_are_remembered_unless_they_carry_gradients():
    graph = random_graph()
    assert graph.with_self_loops().normalized() is graph.with_self_loops().normalized()
    weight = graph.weight.requires_grad_()
    learned = graph.with_weights(weight)
    for _ in range(2):
        ops.spmm(learned.with_self_loops().normalized(), torch.ones(12, 2)).sum().backward()
    assert weight.grad.abs().sum() > 0


def test_gradients_reach_the_weights_of_an_edge_list():
    def product(weight):
        graph = Graph.from_edges([0, 1, 0, 2], [1, 2, 1, 2], weight=weight).with_self_loops().normalized()
        return ops.spmm(graph, torch.arange(3.0).double())

    assert torch.autograd.gradcheck(product, torch.rand(4, dtype=torch.float64).add(0.5).requires_grad_())


def test_sparse_matrix_from_any_container():
    dense = torch.tensor([[0.0, 2, 0], [3, 0, 4]])
    for source in (dense, dense.numpy(), dense.to_sparse(), sp.coo_matrix(dense.numpy())):
        close(SparseMatrix.of(source)[[1, 0, 1]].to_scipy().toarray(), dense[[1, 0, 1]])
