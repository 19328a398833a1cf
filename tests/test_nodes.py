import pickle

import numpy as np
import polars as pl
import pytest
import sklearn.base
import torch
from polars.testing import assert_frame_equal
from sklearn.utils.validation import check_is_fitted

import vicinal
from vicinal import Graph, GraphData, InputError, NodeClassifier, NodeRegressor, NotFittedError, read_graph
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.synthetic import computer_network
from vicinal.models import MODELS
from vicinal.models.recipe import NETWORKS
from vicinal.ops.replay import Replayed

QUICK = {"epochs": 30, "effort": "low", "baselines": False, "verbose": False}


def value(scores, metric="accuracy"):
    return scores[metric]["value"]


def with_split(nodes):
    return nodes.with_columns(split=pl.Series(["train", "train", "val", "test"] * (len(nodes) // 4)))


@pytest.fixture(scope="module")
def data(network):
    return read_graph(network[1], network[0])


@pytest.fixture(scope="module")
def fitted(data):
    return NodeClassifier(verbose=False).fit(data, "status")


def test_the_graph_beats_both_baselines(fitted):
    baselines = fitted.scores_["baselines"]
    assert (
        value(fitted.scores_["test"], "auc") > value(baselines["no_graph"], "auc") > value(baselines["trivial"], "auc")
    )


def test_predictions_follow_the_input(fitted, data):
    frame = fitted.predict(data)
    assert frame.columns == ["id", "prediction", "p_faulty", "p_healthy"]
    assert frame["id"].equals(data.ids)
    assert np.allclose(frame["p_faulty"] + frame["p_healthy"], 1)
    assert ((frame["p_faulty"] > 0.5) == (frame["prediction"] == "faulty")).all()


def test_a_wholly_new_graph(fitted):
    nodes, edges = computer_network(400, seed=5)
    predicted = fitted.predict(read_graph(edges, nodes.drop("status")))["prediction"]
    assert (predicted == nodes["status"]).mean() > 0.85


@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_saves_loads_and_ignores_row_order(name, network, data, tmp_path):
    model = NodeClassifier(model=name, **{**QUICK, "epochs": 60}).fit(data, "status")
    assert value(model.scores_["test"], "auc") > 0.7
    model.save(tmp_path / "model")
    loaded, expected = vicinal.load(tmp_path / "model"), model.predict(data)
    assert_frame_equal(loaded.predict(data), expected, check_exact=True)
    assert loaded.scores_ == model.scores_
    nodes, edges = (frame.sample(fraction=1, shuffle=True, seed=1).select(frame.columns[::-1]) for frame in network)
    assert_frame_equal(loaded.predict(read_graph(edges, nodes)).sort("id"), expected, abs_tol=1e-4)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("extras", [{}, {"skip": True, "norm": "batch", "layers": 2}])
def test_replaying_a_step_trains_the_same_model(name, extras, monkeypatch, rng):
    if extras and (MODELS[name].architecture in NETWORKS or name in ("spectral", "fastgcn")):
        extras = {}
    n = 5000 if extras else 600  # the larger takes the tall dense product, and the smaller runs on blocks
    graph = Graph.from_edges(*rng.integers(n, size=(2, 2 * n)), n)
    data, labels = GraphData(graph, rng.random((n, 40)) < 0.2), rng.integers(3, size=n)
    split = np.resize(["train"] * (12 if extras else 1) + ["val", "", "", "", "", "", "", ""], n)

    def history():
        model = NodeClassifier(model=name, hidden=8, patience=9, **extras, **{**QUICK, "epochs": 6}).fit(
            data, labels, split
        )
        return np.array([(epoch.loss, epoch.validation.loss) for epoch in model.history_])

    replayed = history()
    monkeypatch.setattr(Replayed, "__call__", lambda self: self.step())
    np.testing.assert_allclose(replayed, history(), rtol=1e-5)


def test_renumbering_for_the_cache_changes_no_result(data, monkeypatch):
    def fitted():
        return NodeClassifier(dropout=0, **QUICK).fit(data, "status")

    plain = fitted()
    monkeypatch.setattr("vicinal.training.view._CACHE_BYTES", 0)
    renumbered = fitted()
    assert value(renumbered.scores_["test"], "log_loss") == pytest.approx(
        value(plain.scores_["test"], "log_loss"), 1e-2
    )
    assert_frame_equal(
        renumbered.predict(data).drop("prediction"), plain.predict(data).drop("prediction"), abs_tol=1e-2
    )


def test_a_seed_gives_the_same_bytes_and_leaves_the_global_generator_alone(data, tmp_path):
    state = torch.get_rng_state()
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        NodeClassifier(seed=seed, **QUICK).fit(data, "status").save(tmp_path / name)
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c
    assert torch.equal(state, torch.get_rng_state())


def test_test_labels_influence_nothing(network):
    nodes = with_split(network[0])
    spoiled = nodes.with_columns(status=pl.when(pl.col("split") == "test").then(pl.lit("novel")).otherwise("status"))
    first, second = (NodeClassifier(**QUICK).fit(read_graph(network[1], table), "status") for table in (nodes, spoiled))
    data = read_graph(network[1], nodes)
    assert_frame_equal(first.predict(data), second.predict(data), check_exact=True)
    assert value(second.scores_["test"]) == 0


def test_a_target_given_as_an_array_is_not_also_a_feature(network, data):
    by_array, by_name = (NodeClassifier(**QUICK).fit(data, y) for y in (network[0]["status"].to_numpy(), "status"))
    assert by_array.scores_ == by_name.scores_


def test_a_model_trained_without_weights_ignores_them(network):
    nodes, edges = network[0].select("id", "status"), network[1]
    model = NodeClassifier(graph_features="structure", **QUICK).fit(read_graph(edges, nodes), "status")
    weighted = edges.with_columns(weight=pl.int_range(pl.len()) % 5 + 1)
    assert_frame_equal(model.predict(read_graph(weighted, nodes)), model.predict(read_graph(edges, nodes)))


def test_the_score_is_that_of_the_saved_model(network):
    nodes = with_split(network[0])
    data = read_graph(network[1], nodes)
    model = NodeClassifier(**QUICK).fit(data, "status")
    right = (model.predict(data)["prediction"] == nodes["status"]).filter(nodes["split"] == "test")
    assert value(model.scores_["test"]) == pytest.approx(right.mean())
    refitted = NodeClassifier(refit=True, **QUICK).fit(data, "status")
    assert refitted.scores_ == model.scores_
    assert not refitted.predict(data).equals(model.predict(data))


def test_shuffled_labels_score_at_chance(data, rng):
    test = NodeClassifier(**QUICK).fit(data, rng.integers(2, size=600)).scores_["test"]["accuracy"]
    assert test["low"] < 0.5 < test["high"]


def test_split_rules(data):
    labels = np.arange(600) % 2

    def fit(split, **keywords):
        model = NodeClassifier(**QUICK, **keywords).fit(data, labels, split)
        return " ".join(model.summary_), set(model.scores_) - {"model", "candidates"}, len(model.history_)

    assert "420 train, 90 val, 90 test" in fit(None)[0]
    summary, parts, _ = fit([" TRAIN"] * 200 + ["later"] * 400)
    assert "170 train, 30 val, 0 test" in summary
    assert "'later' are neither" in summary
    assert parts == {"val"}
    summary, parts, n_epochs = fit(["train"] * 200 + ["Test"] * 400, patience=None)
    assert "200 train, 0 val, 400 test" in summary
    assert (parts, n_epochs) == ({"test"}, 30)


def test_a_few_labels_all_go_to_training(data):
    model = NodeClassifier(**QUICK).fit(data, ["a", "b", "a", "c"] + [None] * 596)
    assert model.classes_ == ["a", "b", "c"]
    assert model.scores_ == {"model": "auto"}


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["01", "2", "10", ""], ["01", "2", "10"]),
        (["1", "1", "1.0", "2", "NaN"], ["1", "2"]),
        (["Yes", "Yes", "yes ", "No", "NA"], ["No", "Yes"]),
        (["EU", "NA", "APAC"], ["APAC", "EU", "NA"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        ([True, False], [False, True]),
        ([3, 7], [3, 7]),
    ],
)
def test_classes_are_spelled_as_in_the_input(data, spellings, classes):
    model = NodeClassifier(**{**QUICK, "epochs": 1}).fit(data, (spellings * 600)[:600])
    assert model.classes_ == classes
    assert model.predict(data).columns[2:] == [f"p_{name}" for name in classes]


def test_several_targets_with_gaps(network):
    nodes = network[0].with_columns(hot=pl.col("temperature") > 57)
    data = read_graph(network[1], nodes)
    frame = NodeClassifier(**QUICK).fit(data, ["status", "hot", "role"]).predict(data)
    assert frame.columns[:5] == ["id", "status_prediction", "status_p_faulty", "status_p_healthy", "hot_prediction"]
    assert (frame["hot_prediction"] == nodes["hot"]).mean() > 0.85
    assert np.allclose(frame["status_p_faulty"] + frame["status_p_healthy"], 1)


def test_regression_in_the_users_units(data, rng):
    x = rng.normal(size=(600, 3))
    y = 5000 + 300 * (x[:, 0] + vicinal.ops.spmm(data.graph, torch.tensor(x[:, 1]), "mean").numpy() * 3)
    arrays = GraphData(data.graph, x)
    model = NodeRegressor(verbose=False).fit(arrays, y)
    assert value(model.scores_["test"], "r2") > 0.85 > 0.6 > value(model.scores_["baselines"]["no_graph"], "r2")
    assert np.abs(model.predict(arrays)["prediction"].to_numpy() - y).mean() < 150


def test_balanced_class_weights_find_more_of_a_rare_class(data, rng):
    rare = rng.random(600) < 0.08
    arrays = GraphData(data.graph, rare + rng.normal(size=600))
    plain, balanced = (NodeClassifier(class_weight=weight, **QUICK).fit(arrays, rare) for weight in (None, "balanced"))
    assert plain.fitted_.metric == "auc"
    assert (
        balanced.predict(arrays)["prediction"].filter(rare).sum()
        > plain.predict(arrays)["prediction"].filter(rare).sum()
    )


def communities(seed, n=400):
    random = np.random.default_rng(seed)
    group, (source, target) = random.integers(4, size=n), random.integers(n, size=(2, 12_000))
    keep = (group[source] == group[target]) | (random.random(12_000) < 0.03)
    return pl.DataFrame({"id": np.arange(n), "group": group}), pl.DataFrame(
        {"source": source[keep], "target": target[keep]}
    )


def test_without_features_communities_are_learned_and_tie_the_model_to_its_graph(tmp_path):
    nodes, edges = communities(0)
    NodeClassifier(**QUICK).fit(read_graph(edges, nodes), "group").save(tmp_path / "model")
    model = vicinal.load(tmp_path / "model")
    assert value(model.scores_["test"]) > 0.9
    friends = nodes.filter(group=2)["id"].head(5)
    grown = pl.concat([edges, pl.DataFrame({"source": [999] * 5, "target": friends})])
    assert model.predict(read_graph(grown)).filter(id=999)["prediction"].item() == 2
    with pytest.raises(InputError, match="tied to the graph"):
        model.predict(read_graph(communities(1)[1]))


def test_without_features_structural_roles_carry_over_to_a_new_graph():
    def hubs(seed):
        graph = Graph.from_edges(*np.random.default_rng(seed).integers(500, size=(2, 1500)), 500)
        return GraphData(graph), (graph.degree() > 6).numpy()

    model, (new, truth) = NodeClassifier(verbose=False).fit(*hubs(0)), hubs(1)
    assert (model.predict(new)["prediction"].to_numpy() == truth).mean() > 0.95


def test_the_model_remembers_how_tables_were_read(network):
    nodes, edges = network[0].rename({"id": "host"}), network[1].rename({"source": "a", "target": "b"})
    edges = edges.with_columns(load=pl.int_range(pl.len()) % 5 + 1)
    data = read_graph(edges, nodes, directed=True, weight="load")
    model = NodeClassifier(**QUICK).fit(data, "status")
    assert_frame_equal(model.predict(read_graph(edges.select("b", "a", "load"), nodes)), model.predict(data))
    with pytest.raises(InputError, match="no column 'load'"):
        model.predict(read_graph(edges.drop("load"), nodes))
    with pytest.raises(InputError, match="trained on a directed graph"):
        model.predict(read_graph(edges, nodes, directed=False))


def test_a_model_says_what_it_cannot_use(network):
    edges = network[1].with_columns(weight=2.0, cable=pl.lit("fibre"))
    summary = " ".join(NodeClassifier(model="sage-pool", **QUICK).fit(read_graph(edges, network[0]), "status").summary_)
    assert "cannot use the edge weights" in summary
    assert "cannot use the edge columns 'cable'" in summary


@pytest.mark.parametrize("name", ["gine", "fingerprint", "edge-embedding", "graph-network"])
def test_edge_columns_are_learned_from(name, rng, tmp_path):
    ends, kind = rng.integers(400, size=(2, 700)), rng.choice(["fibre", "copper", "radio"], 700)
    on_radio = np.isin(np.arange(400), ends[:, kind == "radio"])
    data = read_graph(
        {"source": ends[0], "target": ends[1], "kind": kind}, {"id": range(400), "x": rng.normal(size=400)}
    )
    NodeClassifier(model=name, dropout=0.1, **{**QUICK, "epochs": 100}).fit(data, on_radio).save(tmp_path / "model")
    assert (vicinal.load(tmp_path / "model").predict(data)["prediction"].to_numpy() == on_radio).mean() > 0.93


def test_rows_of_one_pair_give_the_mean_of_their_features():
    data = read_graph({"source": [0, 1, 1], "target": [1, 0, 2], "km": [1.0, 3.0, 8.0]})
    features = EdgeEncoder.fit(data)[0].encode(data).numpy().ravel() * np.std([1, 3, 8]) + 4
    assert features.tolist() == pytest.approx([2, 2, 8, 8])


def test_a_spectral_model_refuses_another_graph(network, data):
    model = NodeClassifier(model="spectral", **QUICK).fit(data, "status")
    with pytest.raises(InputError, match="tied to the graph"):
        model.predict(read_graph(network[1][1:], network[0]))


def test_scikit_learns_protocol(fitted, data):
    fresh = sklearn.base.clone(NodeClassifier(model="gcn", hidden=8).set_params(seed=3))
    assert repr(fresh) == "NodeClassifier(model='gcn', hidden=8, seed=3)"
    assert sklearn.base.is_classifier(fresh)
    with pytest.raises(NotFittedError):
        fresh.predict(data)
    check_is_fitted(fitted)
    assert_frame_equal(pickle.loads(pickle.dumps(fitted)).predict(data), fitted.predict(data))


@pytest.mark.parametrize(
    "keywords",
    [
        {"model": "gnn"},
        {"hidden": 0},
        {"dropout": 1},
        {"epochs": 2.5},
        {"patience": "x"},
        {"metric": "r2"},
        {"device": "tpu"},
        {"options": {"colour": 1}},
        {"options": {"normalize": "very"}},
    ],
)
def test_bad_keywords_are_named(data, keywords):
    with pytest.raises(InputError, match=next(iter(keywords))):
        NodeClassifier(**keywords).fit(data, "status")


def test_the_papers_gcn_on_cora(shared):
    data = vicinal.read_planetoid(shared / "planetoid", "cora")
    runs = [NodeClassifier(model="gcn", seed=seed, baselines=False).fit(data, "label") for seed in range(5)]
    assert np.mean([value(run.scores_["test"]) for run in runs]) > 0.805
