"""Sampled training, prediction in chunks, and inductive training."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from vicinal import Graph, GraphData, InputError, NodeClassifier, read_graph
from vicinal.data.features import FeatureEncoder
from vicinal.models import MODELS

QUICK = {"baselines": False, "verbose": False, "hidden": 16}


@pytest.fixture(scope="module")
def data(network):
    random = np.random.default_rng(0)
    return read_graph(
        network[1].with_columns(weight=random.uniform(1, 2, len(network[1])), lag=random.random(len(network[1]))),
        network[0],
    )


@pytest.mark.parametrize("name", [name for name, recipe in MODELS.items() if not recipe.tied_to_graph])
def test_every_model_trains_on_samples_and_predicts_the_same_in_chunks(name, data, monkeypatch):
    model = NodeClassifier(model=name, batch_size=64, epochs=8, learning_rate=0.02, **QUICK).fit(data, "status")
    assert model.scores_["test"]["auc"]["value"] > 0.65
    assert any(line.startswith("sampled training") for line in model.summary_)
    expected, embedding, ids = model.predict(data), model.embed(data), ["m0599", "m0007", "m0599"]
    assert_frame_equal(model.predict(data, ids), expected[[599, 7, 599]], abs_tol=1e-5)
    monkeypatch.setattr("vicinal.training.inference.CHUNK", 20_000)
    monkeypatch.setattr("vicinal.training.inference.bytes_needed", lambda *_, **__: 2 * 10**6)
    model.set_params(memory="1MB")
    assert_frame_equal(model.predict(data), expected, abs_tol=1e-5)
    assert_frame_equal(model.embed(data, ids), embedding[[599, 7, 599]], abs_tol=1e-4)


def test_little_memory_brings_sampling_unasked(data):
    def fitted(**keywords):
        return NodeClassifier(epochs=10, verbose=False, **keywords).fit(data, "status")

    assert any(line.startswith("full-batch training") for line in fitted().summary_)
    small = fitted(memory="1MB", refit=True)
    assert any("sampled training, the whole graph needs about" in line for line in small.summary_)
    assert small.scores_["test"]["auc"]["value"] > 0.85 > small.scores_["baselines"]["no_graph"]["auc"]["value"]
    assert_frame_equal(small.predict(data), fitted(memory="1MB", refit=True).predict(data), check_exact=True)


@pytest.mark.parametrize(
    "keywords", [{"sampler": "weighted"}, {"sampler": "subgraph", "norm": "batch"}, {"precision": "bfloat16"}]
)
def test_other_ways_to_train(data, keywords):
    assert NodeClassifier(epochs=25, **keywords, **QUICK).fit(data, "status").scores_["test"]["auc"]["value"] > 0.8


def test_a_few_nodes_touch_only_their_neighbourhood(rng, monkeypatch):
    data = GraphData(Graph.from_edges(np.arange(999), np.arange(1, 1000)), rng.random((1000, 3)))
    model = NodeClassifier(model="gcn", epochs=3, **QUICK).fit(data, rng.integers(2, size=1000))
    expected, encoded, encode = model.predict(data)[500], [], FeatureEncoder.encode
    monkeypatch.setattr(
        FeatureEncoder, "encode", lambda self, part, norm: encoded.extend(part.ids) or encode(self, part, norm)
    )
    assert_frame_equal(model.predict(data, [500]), expected, abs_tol=1e-6)
    assert encoded == [498, 499, 500, 501, 502]


@pytest.mark.parametrize(
    "keywords", [{"norm": "batch"}, {"model": "gine", "batch_size": 64}, {"graph_features": "structure"}]
)
def test_inductive_training_sees_nothing_of_the_held_out_nodes(network, keywords):
    (nodes, edges), split = network, np.resize(["train", "train", "val", "test"], len(network[0]))
    held_out = nodes["id"].filter(pl.Series(split != "train")).implode()
    changed = nodes.with_columns(errors=pl.col("errors") + 9 * pl.col("id").is_in(held_out))
    fewer = edges.filter(~pl.col("source").is_in(held_out))

    def weights(edges, nodes, inductive):
        model = NodeClassifier(inductive=inductive, epochs=3, patience=None, **keywords, **QUICK)
        return np.concatenate(
            [each.ravel() for each in model.fit(read_graph(edges, nodes), "status", split).fitted_.weights.values()]
        )

    assert np.array_equal(weights(edges, nodes, True), weights(fewer, changed, True))
    assert not np.array_equal(weights(edges, nodes, False), weights(fewer, changed, False))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"fanouts": [5]}, "each of 3 layers"),
        ({"fanouts": [5, 0, 1]}, "1 or more"),
        ({"memory": "much"}, "--memory"),
        ({"model": "appnp", "sampler": "neighbours"}, "subgraph"),
        ({"model": "spectral", "batch_size": 9}, "cannot train on samples"),
        ({"precision": "int8"}, "--precision"),
        ({"resume": True}, "--resume needs"),
    ],
)
def test_wrong_options(data, keywords, message):
    with pytest.raises(InputError, match=message):
        NodeClassifier(**keywords, **QUICK).fit(data, "status")
