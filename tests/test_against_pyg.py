"""The same weights give the same output as in PyTorch Geometric."""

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
