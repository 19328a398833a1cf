"""Links, edge labels and embeddings."""

import json

import networkx as nx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression

import vicinal
from vicinal import EdgeClassifier, EdgeRegressor, InputError, LinkPredictor, NodeEmbedder, read_graph
from vicinal.models import LINK_MODELS

QUICK = {"epochs": 8, "verbose": False, "baselines": False}


def frame(graph):
    return pl.DataFrame(list(graph.edges), ["source", "target"], orient="row")


def both_ways(edges):
    return pl.concat([edges, edges.with_columns(source="target", target="source")])


def shuffled(table):
    return table.sample(fraction=1, shuffle=True, seed=1)


@pytest.fixture(scope="module")
def racks(network):
    return network[1].filter(pl.col("target") < "m0300")


@pytest.fixture(scope="module")
def signed(racks):
    """Some machines are distrusted by all."""
    random, is_bad = np.random.default_rng(0), pl.col("^(source|target)$").str.slice(1).cast(int) % 7 == 0
    table = racks.with_columns(sign=pl.when(pl.any_horizontal(is_bad)).then(pl.lit("bad")).otherwise(pl.lit("good")))
    return table.with_columns(table["sign"].set(pl.Series(random.random(len(table)) < 0.1), None))


def auc(model):
    return model.scores_["test"]["auc"]["value"]


@pytest.mark.parametrize("name", LINK_MODELS)
def test_every_link_model_learns_saves_and_ignores_order(name, racks, tmp_path):
    data = read_graph(racks)
    model = LinkPredictor(model=name, **{**QUICK, "epochs": 30 if LINK_MODELS[name].decoder == "dot" else 3}).fit(data)
    assert auc(model) > 0.75
    model.save(tmp_path / "model")
    pairs, loaded = (
        pl.DataFrame({"source": racks["source"], "target": shuffled(racks)["target"]})[:50],
        vicinal.load(tmp_path / "model"),
    )
    expected = model.predict(data, pairs)
    assert_frame_equal(loaded.predict(read_graph(shuffled(racks)), pairs), expected, abs_tol=1e-3)
    np.testing.assert_allclose(
        loaded.predict(data, pairs.rename({"source": "target", "target": "source"}))["score"],
        expected["score"],
        atol=1e-6,
    )


@pytest.mark.parametrize("listing", [lambda edges: edges, lambda edges: pl.concat([edges, edges]), both_ways])
@pytest.mark.parametrize("keywords", [{}, {"model": "gae", "epochs": 60}])
def test_a_random_graph_scores_at_chance(listing, keywords):
    data = read_graph(listing(frame(nx.gnm_random_graph(1000, 8000, 0))), directed=listing is both_ways)
    scores = LinkPredictor(**{**QUICK, "epochs": 3, "baselines": True, **keywords}).fit(data).scores_
    for part in (scores["test"], *scores["baselines"].values()):
        assert part["auc"]["value"] == pytest.approx(0.5, abs=0.045)


def test_the_test_links_influence_nothing(racks):
    edges = racks.with_columns(split=pl.Series(np.resize(["train"] * 8 + ["val", "test"], len(racks))), weight=2.0)
    nodes, moved = {"id": [f"m{n:04}" for n in range(300)]}, pl.when(pl.col("split") == "test").then(pl.lit("m0299"))
    others = edges.with_columns(target=moved.otherwise("target")).unique(
        ["source", "target"], keep="first", maintain_order=True
    )
    others = pl.concat(
        [
            edges.filter(pl.col("split") != "test"),
            others.filter(pl.col("split") == "test").join(edges, on=["source", "target"], how="anti"),
        ]
    )
    first, second = (
        LinkPredictor(patience=None, **QUICK).fit(read_graph(each, nodes)).fitted_.weights for each in (edges, others)
    )
    assert all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("keywords", [{"model": "gcn"}, {}, {"decoder": "mlp"}])
def test_top_links_are_the_best_new_ones(racks, keywords, monkeypatch):
    data = read_graph(racks)
    model, nodes = LinkPredictor(**keywords, **QUICK).fit(data), data.ids.to_frame()
    new = (
        nodes.rename({"id": "source"})
        .join(nodes.rename({"id": "target"}), how="cross")
        .filter(pl.col("source") != pl.col("target"))
    )
    scored = model.predict(data, new.join(both_ways(racks), on=["source", "target"], how="anti"))
    expected = scored.sort("source", "score", descending=[False, True]).group_by("source", maintain_order=True).head(3)
    top = model.predict(data, top=3)
    assert top.columns == ["source", "target", "score", "rank"]
    assert top["rank"].to_list() == [1, 2, 3] * 300
    np.testing.assert_allclose(top.sort("source", "rank")["score"], expected["score"], atol=1e-5)
    assert_frame_equal(model.predict(data, top=3, ids=["m0005"]), top.filter(pl.col("source") == "m0005"), abs_tol=1e-5)
    monkeypatch.setattr("vicinal.tasks.pairs.link_model.MOST_EXACT", 0)
    assert len(model.predict(data, top=3).join(top, on=["source", "target"])) > 0.85 * len(top)


def test_recommendations_from_the_command_line(cli, write, tmp_path, rng):
    users = np.repeat(np.arange(200), 6)
    edges = write(
        "likes.csv",
        pl.DataFrame(
            {"user": users, "item": users % 5 * 12 + rng.integers(12, size=1200), "day": rng.permutation(1200)}
        ),
    )
    model = tmp_path / "model"
    status, out, err = cli(
        "fit", "links", "--edges", edges, "--bipartite", "--time", "day", "--epochs", 15, "-o", model, "--json"
    )
    assert status == 0, err
    scores = json.loads(out)
    assert scores["test"]["auc"]["value"] > 0.85 > 0.65 > scores["baselines"]["popularity"]["auc"]["value"]
    top = pl.read_csv(cli("predict", model, "--edges", edges, "--top", 2)[1].encode())
    assert top["source"].to_list() == np.repeat(np.arange(200), 2).tolist()
    assert (top["target"] // 12 == top["source"] % 5).mean() > 0.95
    assert top.join(pl.read_csv(edges), left_on=["source", "target"], right_on=["user", "item"]).is_empty()
    assert cli("predict", model, "--edges", edges, "--pairs", write("p.csv", "7,7\n"))[1].startswith(
        "source,target,score\n7,7,"
    )
    status, _, err = cli("predict", model, "--edges", edges, "--pairs", write("p.csv", "item,user\n7,7\n150,3\n"))
    assert (status, "row 3, column 'item': the graph has no target with the id '150'" in err) == (2, True)
    assert cli("embed", model, "--edges", edges)[1].startswith("id,side,embedding_0")
    assert cli("inspect", model)[0] == 0


@pytest.mark.parametrize(
    ("graph", "message"), [(nx.complete_graph(12), "too dense"), (nx.path_graph(5), "too few edges")]
)
def test_graphs_that_cannot_be_split(graph, message):
    with pytest.raises(InputError, match=message):
        LinkPredictor(**QUICK).fit(read_graph(frame(graph)))


@pytest.mark.parametrize(
    "keywords", [{"batch_size": 256}, {"model": "gat", "batch_size": 256}, {"refit": True, "metric": "mrr"}]
)
def test_other_ways_to_train_links(racks, keywords):
    assert auc(LinkPredictor(**keywords, **QUICK).fit(read_graph(racks))) > 0.75


@pytest.mark.parametrize("name", ["auto", "gcn", "gine", "edge-embedding", "graph-network", "dcnn", "gat"])
def test_edge_models_learn_save_and_ignore_order(name, signed, tmp_path):
    data = read_graph(signed)
    model = EdgeClassifier(model=name, **QUICK).fit(data, "sign")
    assert auc(model) > 0.85
    model.save(tmp_path / "model")
    expected, unlabelled = model.predict(data), read_graph(shuffled(signed).drop("sign"))
    assert expected[:, :2].equals(signed[:, :2])
    assert_frame_equal(
        vicinal.load(tmp_path / "model").predict(unlabelled), expected, check_row_order=False, abs_tol=1e-3
    )


@pytest.mark.parametrize("name", ["auto", "graph-network", "dcnn"])
def test_an_edge_never_sees_its_own_label_or_its_twins(name, rng):
    edges = frame(nx.gnm_random_graph(400, 4000, 0)).with_columns(label=rng.integers(2, size=4000))
    data = read_graph(both_ways(edges), directed=name == "auto")
    model = EdgeClassifier(model=name, **{**QUICK, "epochs": 4, "patience": None}).fit(data, "label")
    assert auc(model) == pytest.approx(0.5, abs=0.07)
    assert (model.predict(data)["prediction"] == both_ways(edges)["label"]).mean() < 0.6


def test_test_labels_of_edges_influence_nothing(signed):
    split = np.resize(["train", "train", "val", "test"], len(signed))
    changed = signed.with_columns(sign=pl.when(pl.Series(split == "test")).then(pl.lit("bad")).otherwise("sign"))
    first, second = (
        EdgeClassifier(model="gine", **QUICK).fit(read_graph(each), "sign", split) for each in (signed, changed)
    )
    assert_frame_equal(first.predict(read_graph(signed)), second.predict(read_graph(changed)), check_exact=True)


def test_a_weight_that_is_the_target_is_no_input(racks, rng, cli, write, tmp_path):
    edges = racks.with_columns(weight=rng.integers(3, size=len(racks)) * 1.5)
    model = EdgeRegressor(model="gine", **QUICK).fit(read_graph(edges), "weight")
    assert model.scores_["test"]["r2"]["value"] < 0.1
    assert_frame_equal(model.predict(read_graph(edges)), model.predict(read_graph(racks)))
    path = write("edges.csv", edges.with_columns(edges["weight"].scatter(0, None)))
    assert cli("fit", "edges", "--edges", path, "--target", "weight", "--epochs", 2, "-o", tmp_path / "model")[0] == 0
    assert len(cli("predict", tmp_path / "model", "--edges", path)[1].splitlines()) == 1 + len(edges)


@pytest.mark.parametrize("keywords", [{}, {"batch_size": 128, "refit": True}])
def test_transactions_keep_their_own_features(racks, rng, keywords):
    rows = (
        pl.concat([racks] * 3)
        .with_columns(amount=rng.random(3 * len(racks)))
        .with_columns(fraud=pl.col("amount") > 0.7)
    )
    data = read_graph(rows, directed=True)
    model = EdgeClassifier(**{**QUICK, "baselines": True, "epochs": 12}, **keywords).fit(data, "fraud")
    assert (model.predict(data)["prediction"] == rows["fraud"]).mean() > 0.93
    assert model.scores_["baselines"]["no_graph"]["auc"]["value"] > 0.95


@pytest.mark.parametrize("keywords", [{"epochs": 30}, {"batch_size": 128, "epochs": 6}])
def test_embeddings_find_the_racks_and_reach_new_nodes(racks, keywords):
    model = NodeEmbedder(dimensions=16, verbose=False, **keywords).fit(read_graph(racks))
    newcomer = pl.DataFrame({"source": "new", "target": ["m0041", "m0045", "m0052"]})
    vectors = model.transform(read_graph(pl.concat([racks, newcomer])))
    x, rack = vectors.drop("id").to_numpy(), vectors["id"][:-1].str.slice(1).cast(int) // 20
    classifier = LogisticRegression(C=100, max_iter=500).fit(x[:-1:2], rack[::2])
    assert classifier.score(x[1:-1:2], rack[1::2]) > 0.8
    assert classifier.predict(x[-1:]) == [2]


def test_embed_from_the_command_line(cli, racks, write, tmp_path):
    edges, model = write("edges.csv", racks), tmp_path / "model"
    status, learned, _ = cli("embed", "--edges", edges, "--epochs", 2, "--dimensions", 3, "--save", model)
    assert (status, learned.splitlines()[0]) == (0, "id,embedding_0,embedding_1,embedding_2")
    assert cli("embed", model, "--edges", edges)[1] == learned
    assert "--top does not apply to a NodeEmbedder" in cli("predict", model, "--edges", edges, "--top", 3)[2]
