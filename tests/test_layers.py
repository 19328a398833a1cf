"""One suite that every layer passes."""

import copy
import tracemalloc

import numpy as np
import pytest
import torch
from examples import close, graphs, random_graph, receiving, star
from formulas import LAYERS
from hypothesis import given, settings
from torch.utils._python_dispatch import TorchDispatchMode

from vicinal import Graph, GraphBatch, InputError, SparseMatrix, nn

N_IN, N_OUT = 5, 4


@pytest.fixture(params=LAYERS)
def name(request):
    return request.param


@pytest.fixture
def layer(name):
    layer = LAYERS[name][0](N_IN, N_OUT).eval()
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return layer


def suited(graph, layer):
    return graph if layer.uses_weights else graph.with_weights(None)


def test_every_public_convolution_is_in_the_suite():
    public = {kind for kind in vars(nn).values() if isinstance(kind, type) and issubclass(kind, nn.Convolution)}
    assert public - {nn.Convolution} == {type(make(N_IN, N_OUT)) for make, _ in LAYERS.values()}


@pytest.mark.parametrize(
    "graph",
    [random_graph(), random_graph(weighted=False, directed=False), Graph.from_edges([], [], 4)],
    ids=["asymmetric and weighted", "undirected", "no edges"],
)
def test_values_and_gradients_match_the_dense_formula(backend, name, layer, graph):
    graph, exact = suited(graph, layer), copy.deepcopy(layer).double()
    x, grad = torch.randn(graph.n_nodes, N_IN, requires_grad=True), torch.randn(graph.n_nodes, layer.out_features)
    actual, expected = layer(x, graph), LAYERS[name][1](exact, x.double(), receiving(graph))
    close(actual, expected)
    close(exact(x.double(), graph), expected, 1e-10)
    for ours, theirs in zip(
        torch.autograd.grad(actual, [x, *layer.parameters()], grad, materialize_grads=True),
        torch.autograd.grad(expected, [x, *exact.parameters()], grad.double(), materialize_grads=True),
        strict=True,
    ):
        close(ours, theirs, 2e-4)


def test_gradcheck(layer):
    graph, layer = suited(random_graph(7), layer), layer.double()
    x = torch.randn(7, N_IN, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: layer(x, graph), x)
    if layer.uses_weights and not isinstance(layer, nn.SpectralConv | nn.RankConv):  # weights only pick their basis
        weight = graph.weight.double().requires_grad_()
        assert torch.autograd.gradcheck(lambda weight: layer(x, graph.with_weights(weight)), weight)


@settings(max_examples=12)
@given(graph=graphs)
def test_renumbering_the_nodes_renumbers_the_output(layer, graph):
    graph, x, order = suited(graph, layer), torch.randn(graph.n_nodes, N_IN), torch.randperm(graph.n_nodes)
    close(layer(x[order], graph.permute(order)), layer(x, graph)[order])


def test_a_batch_of_graphs_gives_each_its_own_output(layer):
    if isinstance(layer, nn.SpectralConv):
        pytest.skip("its weights belong to one graph's spectrum")
    parts = [suited(random_graph(n, seed=n), layer) for n in (6, 1, 9)]
    xs = [torch.randn(part.n_nodes, N_IN) for part in parts]
    close(layer(torch.cat(xs), GraphBatch.of(parts)), torch.cat([layer(*pair) for pair in zip(xs, parts, strict=True)]))


def test_many_signals_on_one_graph(layer):
    graph, x = suited(random_graph(), layer), torch.randn(3, 12, N_IN)
    close(layer(x, graph), torch.stack([layer(signal, graph) for signal in x]))


def test_a_block_gives_the_whole_graphs_rows(layer):
    graph, x, targets = suited(random_graph(20, 0.15), layer), torch.randn(20, N_IN), np.array([7, 19, 2])
    block, sources = graph.block(targets)
    if layer.one_hop:
        close(layer(x[sources], block), layer(x, graph)[targets])
    else:
        with pytest.raises(InputError):
            layer(x[sources], block)


def test_sparse_features(layer):
    graph, x = suited(random_graph(), layer), torch.randn(12, N_IN).relu()
    for sparse in (SparseMatrix.of(x), x.to_sparse()):
        close(layer(sparse, graph), layer(x, graph))


def test_edge_weights_are_used_or_the_user_is_told(layer):
    graph, x = random_graph(), torch.randn(12, N_IN)
    if layer.uses_weights:
        assert not torch.allclose(layer(x, graph), layer(x, graph.with_weights(None)))
    else:
        with pytest.warns(UserWarning, match="ignores edge weights"):
            layer(x, graph)


def test_training_after_inference_mode_and_under_autocast(layer):
    graph, x = suited(random_graph(), layer), torch.randn(12, N_IN, requires_grad=True)
    with torch.inference_mode():
        expected = layer(x, graph)
    with torch.autocast("cpu", torch.bfloat16):
        y = layer(x, graph)
    y.sum().backward()
    assert (y - expected).norm() < 0.1 * expected.norm()
    assert x.grad.isfinite().all()


def test_a_star_takes_memory_linear_in_its_edges(name, layer):
    if isinstance(layer, nn.SpectralConv) or name == "sage, lstm":
        pytest.skip("an eigenbasis is dense, and an LSTM reads the hub's neighbours one by one")
    graph, x = star(100_000), torch.rand(100_001, N_IN, requires_grad=True)
    tracemalloc.start()
    with LargestTensor() as largest:
        layer(x, graph).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.grad.isfinite().all()
    assert max(peak, largest.n_bytes) < 1000 * graph.n_edges


def test_no_array_of_edges_by_features(name):
    if name == "sage, lstm":
        pytest.skip("it has a state for each edge")
    layer = LAYERS[name][0](64, 64)
    graph, x = suited(random_graph(400, 0.9), layer), torch.rand(400, 64, requires_grad=True)
    with LargestTensor() as largest:
        layer(x, graph).sum().backward()
    assert largest.n_bytes < 4 * 64 * graph.n_edges / 4


class LargestTensor(TorchDispatchMode):
    n_bytes = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.n_bytes = max(self.n_bytes, result.untyped_storage().nbytes())
        return result


def test_compile(name, layer):
    if "," in name:
        pytest.skip("one form of each layer is enough")
    torch.compiler.reset()
    compiled, x = torch.compile(layer, backend="aot_eager"), torch.randn(12, N_IN, requires_grad=True)
    for seed in range(2):
        graph = suited(random_graph(seed=seed), layer)
        actual, expected = compiled(x, graph), layer(x, graph)
        close(actual, expected)
        close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (actual, expected)))
