"""Small cases that other graph libraries have got wrong. P is the path 0-1-2 with x = (1, 2, 4)."""

import pytest
import scipy.sparse as sp
import torch
from examples import close, path, star

import vicinal
from vicinal import Graph, GraphBatch, InputError, nn, ops, read_graph

X = torch.tensor([[1.0], [2], [4]])
ON_P = [1.3165, 2.7079, 2.8165]


@pytest.fixture
def gcn():
    layer = nn.GCNConv(1, 1, bias=False)
    torch.nn.init.ones_(layer.weight)
    return lambda graph, x=X: layer(x, graph).flatten()


@pytest.mark.parametrize("rows", ["0,1\n1,2", "0,1\n1,0\n1,2\n2,1", "0,1\n0,1\n1,2"])
def test_edges_listed_once_both_ways_or_twice(gcn, write, rows):
    close(gcn(read_graph(write("edges.csv", f"source,target\n{rows}")).graph), ON_P)


def test_a_negative_weight_is_an_error_that_names_the_edge(gcn):
    with pytest.raises(InputError, match="edge 1 -> 0 has weight -2"):
        gcn(Graph.from_edges([0, 1], [1, 2], weight=[-2, 1]))


def test_a_layer_keeps_nothing_of_an_earlier_graph(gcn):
    close(gcn(path()), ON_P)
    close(
        gcn(Graph.from_edges([0, 1, 2], [1, 2, 3]), torch.tensor([[1.0], [2], [4], [8]])),
        [1.3165, 2.4082, 5.2660, 5.6330],
    )


def test_a_self_loop_in_a_list_and_in_a_matrix(gcn):
    for graph in (Graph.from_edges([0, 1, 0], [1, 2, 0]), Graph.from_dense([[1, 1, 0], [1, 0, 1], [0, 1, 0]])):
        close(gcn(graph), [1.3333, 2.6330, 2.8165])


def test_rows_of_a_matrix_are_sources(gcn):
    matrix = sp.csr_array([[0, 1, 1], [0, 0, 1], [0, 0, 0]])
    for graph in (Graph.from_edges([0, 0, 1], [1, 2, 2], directed=True), Graph.from_scipy(matrix)):
        close(gcn(graph), [1, 1.7071, 2.7272])


def test_a_block_has_the_whole_graphs_degrees(gcn):
    block, sources = path().block([0])
    close(gcn(block, X[sources]), ON_P[:1])


def test_ids_are_not_row_numbers(gcn):
    data = read_graph({"source": [1, 2], "target": [2, 3]}, {"id": [1, 2, 3]})
    assert data.ids.to_list() == [1, 2, 3]
    close(gcn(data.graph), ON_P)
    close(gcn(GraphBatch.of([data.graph] * 2), X.repeat(2, 1)), ON_P * 2)


def test_pooling_keeps_a_last_graph_without_nodes():
    batch = GraphBatch.of([Graph.from_edges([], [], n) for n in (2, 1, 0)])
    close(ops.segment_reduce(X, batch.membership, batch.n_graphs).flatten(), [3, 4, 0])


def test_an_unnormalised_chebyshev_layer_is_the_same_beside_a_star():
    layer = nn.ChebConv(1, 2, laplacian="combinatorial")
    close(layer(torch.cat([X, torch.ones(10, 1)]), GraphBatch.of([path(), star(9)]))[:3], layer(X, path()))


@pytest.mark.parametrize("odd", [[1, [1, 2]], [[1], [1, 2]], [object(), 1], [{"a": 1}, {"a": 2}], [b"\xff", b"1"]])
@pytest.mark.parametrize(
    "use",
    [
        lambda edges, nodes: vicinal.read_graph(edges, weight="odd"),
        lambda edges, nodes: vicinal.read_graph(edges, nodes, id="odd"),
        lambda edges, nodes: vicinal.NodeClassifier().fit(vicinal.read_graph(edges, nodes), "y"),
        lambda edges, nodes: vicinal.NodeClassifier().fit(vicinal.read_graph(edges, nodes), "odd"),
        lambda edges, nodes: vicinal.NodeRegressor().fit(vicinal.read_graph(edges, nodes), "odd"),
        lambda edges, nodes: vicinal.NodeClassifier().fit(vicinal.read_graph(edges, nodes), "y", "odd"),
        lambda edges, nodes: vicinal.NodeClassifier().fit(vicinal.read_graph(edges, nodes, text="odd"), "y"),
        lambda edges, nodes: vicinal.NodeClassifier().fit(vicinal.read_graph(edges, nodes, date="odd"), "y"),
        lambda edges, nodes: vicinal.LinkPredictor().fit(vicinal.read_graph(edges), time="odd"),
        lambda edges, nodes: vicinal.filter_columns(vicinal.read_graph(edges, nodes), columns=["odd"]),
        lambda edges, nodes: vicinal.Forecaster().fit(vicinal.read_signals(nodes, time="odd")),
    ],
)
def test_a_column_of_objects_is_named_in_any_role(odd, use):
    edges = {"source": list(range(40)), "target": [*range(1, 40), 0], "odd": odd * 20}
    with pytest.raises(vicinal.InputError, match="'odd'"):
        use(edges, {"id": list(range(40)), "y": ["a", "b"] * 20, "odd": odd * 20})


def test_text_that_was_stored_as_bytes_is_text():
    data = read_graph({"source": [b"a", b"b"], "target": [b"b", b"c"]}, {"id": [b"c", b"b", b"a"]})
    assert (data.ids.to_list(), data.row_ends.tolist()) == (["c", "b", "a"], [[2, 1], [1, 0]])


def test_ids_that_were_stored_as_bytes_are_not_taken_for_row_numbers():
    data = read_graph({"source": [0, 1], "target": [1, 2]}, {"key": [b"2", b"1", b"0"]})
    assert data.row_ends.tolist() == [[2, 1], [1, 0]]
