"""What needs a CUDA device."""

import copy
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch
from examples import close, random_graph, star
from formulas import LAYERS
from polars.testing import assert_frame_equal

import vicinal
from vicinal import Graph, GraphData, NodeClassifier, SparseMatrix, nn, ops, spectral
from vicinal.data.synthetic import factory
from vicinal.models import GRAPH_MODELS, MODELS
from vicinal.ops import replay

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
QUIET = {"baselines": False, "verbose": False}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_gives_what_it_gives_on_the_cpu(name, backend):
    layer, graph = LAYERS[name][0](5, 4).eval(), random_graph(80, 0.6)
    graph, moved = graph if layer.uses_weights else graph.with_weights(None), copy.deepcopy(layer).cuda()
    x, grad = torch.rand(80, 5, requires_grad=True), torch.randn(80, layer.out_features)
    expected, actual = layer(x, graph), moved(x.cuda(), graph)
    close(actual.cpu(), expected, 1e-3)
    for ours, theirs in zip(
        torch.autograd.grad(actual, [x, *moved.parameters()], grad.cuda(), materialize_grads=True),
        torch.autograd.grad(expected, [x, *layer.parameters()], grad, materialize_grads=True),
        strict=True,
    ):
        assert (ours.cpu() - theirs).norm() <= 1e-3 * theirs.norm() + 1e-3
    close(moved(SparseMatrix.of(x.detach()).to("cuda"), graph).cpu(), expected, 1e-3)
    with torch.autocast("cuda", torch.bfloat16):
        assert (moved(x.cuda(), graph).cpu() - expected).norm() < 0.1 * expected.norm()


def test_weights_on_the_device_take_gradients():
    graph, layer, x = random_graph(), nn.GCNConv(3, 2), torch.randn(12, 3)
    weight = graph.weight.requires_grad_()
    (expected,) = torch.autograd.grad(layer(x, graph.with_weights(weight)).square().sum(), weight)
    actual = layer.cuda()(x.cuda(), graph.with_weights(weight.cuda())).square().sum()
    close(torch.autograd.grad(actual, weight)[0], expected)


def test_a_hub_among_millions_of_edges():
    graph, x = star(1_000_000), torch.randn(1_000_001, 8)
    for reduce in ("mean", "max"):
        close(ops.spmm(graph, x.cuda(), reduce).cpu(), ops.spmm(graph, x.double(), reduce))


def test_segments_and_filters():
    x, segments, graph = torch.randn(12, 3), torch.randint(4, (12,)), random_graph(directed=False)
    close(ops.segment_softmax(x.cuda(), segments.cuda()).cpu(), ops.segment_softmax(x, segments))
    close(*(spectral.apply_filter(graph, each, spectral.heat(2)).cpu() for each in (x.cuda(), x)))


def test_compile():
    layer, graph, x = nn.GATConv(5, 4, heads=2).cuda(), random_graph(weighted=False), torch.randn(12, 5).cuda()
    close(torch.compile(layer)(x, graph), layer(x, graph))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_from_the_gpu_predicts_the_same_on_the_cpu(name, network, tmp_path):
    data = vicinal.read_graph(network[1], network[0])
    model = NodeClassifier(model=name, epochs=60, **QUIET).fit(data, "status")
    assert model.scores_["test"]["auc"]["value"] > 0.7
    model.save(tmp_path / "model")
    on_cpu = vicinal.load(tmp_path / "model", device="cpu").predict(data)
    assert_frame_equal(on_cpu.drop("prediction"), model.predict(data).drop("prediction"), abs_tol=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_a_cuda_graph_trains_the_same_model(name, monkeypatch, rng):
    graph = Graph.from_edges(*rng.integers(600, size=(2, 1200)), 600)
    data, labels = GraphData(graph, rng.random((600, 40)) < 0.2), rng.integers(3, size=600)

    def history():
        model = NodeClassifier(model=name, hidden=8, patience=9, epochs=6, **QUIET).fit(data, labels)
        return np.array([(epoch.loss, epoch.validation.loss) for epoch in model.history_])

    captures, capture = [], replay.capture
    monkeypatch.setattr(replay, "capture", lambda *args: captures.append(args) or capture(*args))
    replayed = history()
    assert len(captures) == 2 or name in ("sage-lstm", "fastgcn")  # they draw on the CPU
    monkeypatch.setattr(replay.Replayed, "__call__", lambda self: self.step())
    np.testing.assert_allclose(replayed, history(), rtol=2e-3)


@pytest.mark.parametrize("name", ["auto", "gcn", "gat", "gine", "appnp"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_sampled_training_and_prediction_in_chunks(name, precision, network):
    data = vicinal.read_graph(
        network[1].with_row_index("lag").with_columns(pl.col("lag") % 7), network[0], edge_source="source"
    )
    model = NodeClassifier(model=name, batch_size=64, epochs=20, precision=precision, **QUIET).fit(data, "status")
    assert model.scores_["test"]["auc"]["value"] > 0.7
    expected = model.predict(data).drop("prediction")
    assert_frame_equal(model.set_params(memory="1MB").predict(data).drop("prediction"), expected, abs_tol=1e-4)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_resumed_run_ends_with_the_same_model(precision, network, tmp_path, monkeypatch):
    data, keywords = vicinal.read_graph(network[1], network[0]), {"epochs": 12, "precision": precision, **QUIET}
    expected, save, saves = NodeClassifier(**keywords).fit(data, "status"), vicinal.storage.save, []
    with monkeypatch.context() as patch:
        patch.setattr(vicinal.storage, "save", lambda *args: saves.append(save(*args)) or 1 / (6 - len(saves)))
        with pytest.raises(ZeroDivisionError):
            NodeClassifier(checkpoint=tmp_path / "c", checkpoint_every=0, **keywords).fit(data, "status")
    resumed = NodeClassifier(checkpoint=tmp_path / "c", resume=True, **keywords).fit(data, "status")
    assert_frame_equal(resumed.predict(data), expected.predict(data), check_exact=True)


@pytest.mark.parametrize("name", GRAPH_MODELS)
def test_whole_graphs(name, rng, tmp_path):
    if name == "patchy-san":
        pytest.importorskip("igraph")
    parts, x = [random_graph(8, weighted=False, seed=seed) for seed in range(64)], rng.random((512, 3))
    x[:256] += 1
    graphs, labels = vicinal.GraphSet(parts, x), np.arange(64) < 32
    model = vicinal.GraphClassifier(model=name, epochs=8, verbose=False).fit(graphs, labels)
    assert model.scores_["test"]["auc"]["value"] > 0.9
    model.save(tmp_path / "model")
    on_cpu = vicinal.load(tmp_path / "model", device="cpu").predict(graphs)
    assert_frame_equal(on_cpu.drop("prediction"), model.predict(graphs).drop("prediction"), abs_tol=1e-3)


@pytest.mark.parametrize("name", ["auto", "tgcn", "dcrnn", "cheb", "monet", "spectral"])
def test_signals(name, tmp_path):
    data = vicinal.read_signals(factory(400))
    is_series = name in ("auto", "tgcn", "dcrnn")
    model = (vicinal.Forecaster if is_series else vicinal.SignalRegressor)(model=name, epochs=3, **QUIET)
    model.fit(data, *["pressure_1"] * (not is_series)).save(tmp_path / "model")
    assert_frame_equal(vicinal.load(tmp_path / "model", device="cpu").predict(data), model.predict(data), abs_tol=1e-3)


def test_a_rank_on_nccl(network, write):
    tables = ["--nodes", write("n.csv", network[0]), "--edges", write("e.csv", network[1])]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--master-port=29611"]
    command = [*torchrun, "-m", "vicinal", "fit", "nodes", *tables, "--target", "status", "--epochs", "9", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "shared among 1 rank" in done.stderr, done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["test"]["auc"]["value"] > 0.8
