"""The search, its ensemble and its trees."""

import itertools
import signal

import numpy as np
import polars as pl
import pytest
import torch
from examples import close, random_graph
from polars.testing import assert_frame_equal
from sklearn.ensemble import HistGradientBoostingClassifier

import vicinal
from vicinal import Graph, GraphData, NodeClassifier, NodeRegressor
from vicinal.data.targets import ClassTarget
from vicinal.training import loop, search
from vicinal.training.aggregates import labels_around
from vicinal.training.objectives import Classification
from vicinal.training.stopping import Validation, is_hopeless
from vicinal.training.trees import Forest

QUICK = {"epochs": 30, "verbose": False}
TWO, TEN = (Classification([ClassTarget("y", list(range(n)), 1)]) for n in (2, 10))


def parts(n):
    return np.array(["train", "train", "train", "val", "test"])[np.arange(n) % 5]


def shares(model):
    return {row["name"]: row["share"] for row in model.scores_["candidates"]}


def by_community(rng, n=1000):
    """Features are noise. Only the neighbours' labels tell a node's."""
    source = np.arange(n).repeat(4)
    graph = Graph.from_edges(source, source // 10 * 10 + rng.integers(10, size=4 * n), n)
    return GraphData(graph, rng.normal(size=(n, 1))), rng.integers(2, size=n // 10).repeat(10)


@pytest.mark.parametrize("objective", [TWO, TEN])
def test_trees_match_scikit_learn(objective, rng):
    x = rng.normal(size=(3000, 6)).astype(np.float32)
    y = np.digitize(x[:, 0] * x[:, 1] + x[:, 2], np.linspace(-2, 2, objective.width + 1)[1:-1])[:, None] * 1.0
    ours = Forest.fit(x[:2000], y[:2000], objective, x[2000:], None, 80, 0)(x[2000:]).argmax(1).numpy()
    theirs = HistGradientBoostingClassifier(max_iter=30).fit(x[:2000], y[:2000, 0]).score(x[2000:], y[2000:, 0])
    assert (ours == y[2000:, 0]).mean() > theirs - 0.03


def test_a_node_never_sees_its_own_label(rng):
    graph, nodes, aims = random_graph(30), np.arange(25), rng.normal(size=(25, 3))
    before = labels_around(graph, nodes, aims)
    for node in nodes:
        after = labels_around(graph, nodes, aims + 100 * (nodes == node)[:, None])
        close(after[node], before[node], 2e-4)
        assert not np.allclose(after, before)


def test_training_labels_are_inputs_only_on_their_own_graph(rng, tmp_path):
    (data, labels), (other, _) = by_community(rng), by_community(rng)
    model = NodeClassifier(**QUICK).fit(data, labels, parts(1000))
    assert shares(model)["trees with labels"] > 0.5
    assert model.scores_["test"]["accuracy"]["value"] > 0.95
    assert model.scores_["verdict"].startswith("The graph helped")
    model.save(tmp_path / "model")
    again = vicinal.load(tmp_path / "model")
    assert_frame_equal(again.predict(data), model.predict(data))
    assert_frame_equal(again.predict(data, [7, 3]), model.predict(data)[[7, 3]])
    stranger = other.graph.permute(rng.permutation(1000))
    same_ids, new_ids = (again.predict(GraphData(stranger, other.features, ids=np.arange(1000) + n)) for n in (0, 1000))
    assert_frame_equal(same_ids.drop("id"), new_ids.drop("id"))


@pytest.mark.parametrize("n", [100, 600])
def test_the_test_labels_change_no_prediction(n, rng):
    (data, labels), split = by_community(rng, n), np.where(parts(n) == "val", "train", parts(n))
    first, second = (
        NodeClassifier(**QUICK).fit(data, each, split)
        for each in (labels, np.where(split == "test", 1 - labels, labels))
    )
    assert ("cross-validation" in " ".join(first.summary_)) == (n == 100)
    assert_frame_equal(first.predict(data), second.predict(data), check_exact=True)


def test_shuffled_labels_score_at_chance(rng):
    data, labels = by_community(rng, 2000)
    scores = NodeClassifier(**QUICK).fit(data, rng.permutation(labels)).scores_
    assert scores["test"]["auc"]["low"] < 0.5 < scores["test"]["auc"]["high"]
    assert scores["verdict"].startswith("The model is not clearly better than the trivial guess")


def test_a_useless_graph_is_said_to_be_so(rng):
    x = rng.normal(size=(1500, 4))
    data = GraphData(Graph.from_edges(*rng.integers(1500, size=(2, 4000)), 1500), x)
    assert (
        NodeRegressor(model="gcn", verbose=False).fit(data, x[:, 0]).scores_["verdict"].startswith("The graph did harm")
    )
    model = NodeRegressor(refit=True, **QUICK).fit(data, np.sign(x[:, 0]) * 3.5)
    assert shares(model)["trees"] + shares(model)["trees with labels"] > 0.8


def test_effort_and_keywords_decide_what_is_tried(network):
    data = vicinal.read_graph(network[1], network[0])

    def tried(**keywords):
        model = NodeClassifier(epochs=3, verbose=False, **keywords).fit(data, "status")
        return {row["name"] for row in model.scores_.get("candidates", [])}

    assert set() == tried(hidden=8) == tried(model="sage") < tried(effort="low") < tried() < tried(effort="high")
    with pytest.raises(vicinal.InputError, match="--effort must be one of"):
        tried(effort="heroic")


@pytest.mark.parametrize("epoch", [5, 45, 200])
def test_a_search_that_is_stopped_keeps_a_model_and_resumes_to_the_same_one(epoch, network, tmp_path, monkeypatch):
    data, count, validated = vicinal.read_graph(network[1], network[0]), itertools.count(), loop._Training._validated
    keywords = {"checkpoint": tmp_path / "c", "checkpoint_every": 1000, **QUICK}
    with monkeypatch.context() as patch:
        patch.setattr(
            loop._Training,
            "_validated",
            lambda self: (next(count) == epoch and signal.raise_signal(signal.SIGINT)) or validated(self),
        )
        with pytest.raises(KeyboardInterrupt):
            (stopped := NodeClassifier(**keywords)).fit(data, "status")
    assert stopped.predict(data).height == 600
    assert stopped.scores_["test"]["auc"]["value"] > 0.7
    resumed, whole = (NodeClassifier(**each).fit(data, "status") for each in (keywords | {"resume": True}, QUICK))
    assert_frame_equal(resumed.predict(data), whole.predict(data), check_exact=True)


def test_a_run_gives_up_only_when_it_cannot_catch_up():
    flat, rising = ([Validation(0.5 + slope * epoch, 1, 0.01) for epoch in range(40)] for slope in (0, 0.005))
    assert is_hopeless(flat, 200, 0.8)
    assert not any([is_hopeless(rising, 200, 0.8), is_hopeless(flat, 200, 0.51), is_hopeless(flat[:20], 200, 0.8)])


def test_a_blend_is_calibrated_and_leaves_out_noise(rng):
    logits = torch.from_numpy(rng.normal(size=(5000, 1)) * 2).float() * torch.tensor([0, 1])
    labels = 1.0 * (rng.random((5000, 1)) < logits[:, 1:].sigmoid().numpy())
    close(search.blend(TWO, "accuracy", labels, [torch.randn(5000, 2), 3 * logits]), [0, 1 / 3], 0.04)


def test_the_other_tasks_search_too(network):
    edges = network[1].with_columns(slow=pl.col("source") < "m0300")
    data = vicinal.read_graph(edges, network[0])
    for model in (
        vicinal.LinkPredictor(epochs=2, verbose=False).fit(data),
        vicinal.EdgeClassifier(epochs=2, verbose=False).fit(data, "slow"),
    ):
        rows = model.scores_["candidates"]
        assert len(rows) == 2
        assert max(rows, key=lambda row: row["share"])["val"] == max(row["val"] for row in rows)
