"""Predicting for whole graphs."""

import json
from dataclasses import replace

import networkx as nx
import numpy as np
import polars as pl
import pytest
import sklearn.base
import torch
from examples import close, random_graph, star
from polars.testing import assert_frame_equal

import vicinal
from vicinal import Graph, GraphBatch, GraphClassifier, GraphRegressor, GraphSet, InputError, nn, ops, read_graphs
from vicinal.data.folds import folds, grouped_split
from vicinal.models import GRAPH_MODELS, Fingerprint, Packed
from vicinal.tasks.graphs.training import Shape
from vicinal.training.ridge import _solve

QUICK = {"epochs": 4, "hidden": 8, "baselines": False, "verbose": False}
CHAINS = ["C", "CC", "CCC", "CC(C)C", "CCCCC", "c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CC1", "C=CC"]
ENDS = {"O": 0.0, "N": 0.5, "Cl": 2.0, "Br": 2.5, "C(=O)O": -1.0, "S": 1.0}
MOLECULES = pl.DataFrame(
    [(chain + end, len(chain) / 4 + effect) for chain in CHAINS for end, effect in ENDS.items()],
    ["smiles", "y"],
    orient="row",
)


def shapes(seed=0):
    """Stars, cycles, regular graphs and trees, whose class shows in their edges and in one node's colour."""
    random, graphs = np.random.default_rng(0), []
    for at in range(64):
        n = 2 * int(random.integers(3, 7))
        makers = (
            nx.star_graph(n - 1),
            nx.cycle_graph(n),
            nx.random_labeled_tree(n, seed=at),
            nx.random_regular_graph(3, n, at),
        )
        shape, graph = makers[at % 4], nx.Graph(label="closed" if at % 2 else "open")
        colours = ["red" if node == 0 and at % 2 else "blue" for node in range(n)]
        order = np.random.default_rng(seed).permutation(n).tolist()
        graph.add_nodes_from((node, {"colour": colours[node]}) for node in order)
        graph.add_edges_from((a, b, {"kind": "ab"[(a + b) % 2]}) for a, b in shape.edges)
        graphs.append(graph)
    return graphs


@pytest.fixture(scope="module")
def data():
    return read_graphs(shapes())


@pytest.mark.parametrize("name", GRAPH_MODELS)
def test_every_model_learns_saves_and_ignores_numbering_and_batch(name, data, tmp_path):
    model = GraphClassifier(
        model=name, **{**QUICK, "epochs": 15, "hidden": 16, "patience": None, "learning_rate": 0.01}
    ).fit(data)
    assert model.scores_["test"]["auc"]["value"] > 0.9
    model.save(tmp_path / "model")
    loaded, expected = vicinal.load(tmp_path / "model"), model.predict(data)
    assert_frame_equal(loaded.predict(data), expected, check_exact=True)
    assert_frame_equal(loaded.predict(read_graphs(shapes(seed=1))), expected, abs_tol=1e-4)
    assert_frame_equal(loaded.predict(read_graphs({7: shapes()[7]})), expected[7], abs_tol=1e-4)
    oddities = [nx.Graph(), nx.Graph(), shapes()[0]]
    oddities[1].add_node(0, colour="green")
    assert loaded.predict(read_graphs(oddities))["p_open"].is_finite().all()
    assert loaded.predict(read_graphs([nx.Graph()]))["p_open"].is_finite().all()


def test_taking_graphs_equals_batching_them():
    parts = [random_graph(n, seed=n) for n in (5, 1, 9, 3)] + [Graph.from_edges([], [], 0)]
    whole, picks = GraphBatch.of(parts), [2, 4, 0, 2]
    batch, nodes, edges = whole.take(picks)
    close(batch.to_dense(), GraphBatch.of(parts[at] for at in picks).to_dense())
    assert whole.membership[nodes].tolist() == [2] * 9 + [0] * 5 + [2] * 9
    close(whole.weight[edges], batch.weight)
    assert batch.with_weights(None).with_self_loops().normalized().sizes.tolist() == [9, 0, 5, 9]
    with pytest.raises(InputError, match="joins two graphs"):
        GraphBatch.from_sizes(star(3), [2, 2])


def test_readouts():
    batch, x, attention = (
        GraphBatch.of([star(2), Graph.from_edges([], [], 0)]),
        torch.randn(3, 4),
        nn.AttentionReadout(4),
    )
    for readout, expected in (
        (nn.Readout("sum"), x.sum(0)),
        (nn.Readout("mean"), x.mean(0)),
        (nn.Readout("max"), x.amax(0)),
        (attention, (x @ attention.gate.weight).softmax(0).T @ x),
    ):
        close(readout(x, batch), torch.stack([expected.flatten(), torch.zeros(4)]))


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("relu", [False, True])
def test_batch_norm_agrees_with_pytorch(backend, width, relu):
    ours, theirs, counts = nn.BatchNorm(width), torch.nn.BatchNorm1d(width), torch.randint(1, 4, (300,))
    with torch.no_grad():
        ours.weight.copy_(theirs.weight.normal_()), ours.bias.copy_(theirs.bias.normal_())
    x, grad = ((1 if relu else 100) + torch.randn(300, width)).requires_grad_(), torch.randn(int(counts.sum()), width)
    actual, expected = (
        ours(x, relu, counts.float()).repeat_interleave(counts, 0),
        theirs(x.repeat_interleave(counts, 0)),
    )
    expected = expected.relu() if relu else expected
    close(actual, expected, 1e-3)
    close(ours.running_var, theirs.running_var)
    for a, b in zip(
        *(torch.autograd.grad(y, [x, *m.parameters()], grad) for y, m in ((actual, ours), (expected, theirs))),
        strict=True,
    ):
        close(a, b, 5e-3)
    close(ours.eval()(x), theirs.eval()(x), 1e-3)


@pytest.mark.parametrize("name", ["gin", "gine", "auto"])
def test_computing_by_colour_is_exact_in_training(name):
    batch = GraphBatch.of([star(n % 5) if n % 5 else random_graph(6, weighted=False) for n in range(200)])
    edges = None if name == "gin" else (batch.edges()[0] % 2).float()[:, None]
    graphs, recipe = (
        Packed(batch, torch.ones(batch.n_nodes, 2), edges, torch.empty(200, 0)),
        replace(GRAPH_MODELS[name], dropout=0),
    )
    network = Shape.of(graphs).network(recipe, 2)
    shared = network.encoder.prepared(graphs)
    assert shared.colours is not None
    results = []
    for each in (shared, graphs):
        outputs = network(each.take(np.arange(3, 40)))
        results.append(
            [outputs, *torch.autograd.grad(outputs.square().mean(), list(network.parameters()), materialize_grads=True)]
        )
    for actual, expected in zip(*results, strict=True):
        close(actual, expected, 2e-3)


def test_a_fingerprint_sums_to_its_readouts_times_its_atoms():
    batch = GraphBatch.of([star(3), star(6)])
    graphs = Packed(batch, torch.randn(11, 5), None, torch.empty(2, 0))
    close(Fingerprint(5, hidden=8, layers=2, typical_size=5).fingerprint(graphs).sum(1), [3 * 4, 3 * 7])


def test_leave_one_out_equals_refitting():
    x, aims = torch.randn(9, 4), torch.randn(9, 2)
    gram, aims[2, 1] = x @ x.T, torch.nan
    guesses = _solve(gram, aims, 0.5, leave_one_out=True)
    close(guesses[0], gram[0, 1:] @ _solve(gram[1:, 1:], aims[1:], 0.5), 1e-3)


def test_the_subtree_baseline_can_tell_small_graphs_from_large():
    sizes = np.arange(120) % 40 + 3
    graphs = GraphSet(
        [Graph.from_edges(*np.random.default_rng(at).integers(n, size=(2, 2 * n)), n) for at, n in enumerate(sizes)]
    )
    scores = GraphClassifier(model="mlp", cv=3, **{**QUICK, "baselines": True}).fit(graphs, sizes < 20).scores_
    assert scores["baselines"]["wl_kernel"]["accuracy"]["value"] > 0.85


def test_folds_are_stratified_disjoint_and_keep_groups_together(rng):
    rows, strata, groups = np.arange(0, 600, 2), rng.random(300) < 0.2, np.arange(300)
    groups[:40] //= 4
    splits = list(folds(rows, strata, groups, 5, 0))
    assert sorted(np.concatenate([split.test for split in splits])) == list(rows)
    for split in splits:
        parts = [set(groups[part // 2]) for part in (split.train, split.val, split.test)]
        assert sum(map(len, parts)) == len(set(groups))
        assert abs(len(split.test) - 60) <= 2
        assert strata[split.test // 2].mean() == pytest.approx(strata.mean(), abs=0.07)


def test_tiny_classes_go_to_training():
    strata = np.array([0] * 40 + [1] * 3 + [2] * 2)
    assert set(grouped_split(np.arange(45), strata, np.arange(45), 0).train) >= set(range(40, 45))


def test_random_labels_score_at_chance_under_cross_validation(rng):
    graphs = GraphSet([random_graph(8, weighted=False, seed=seed) for seed in range(300)], rng.random((2400, 6)))
    scores = GraphClassifier(cv=3, **{**QUICK, "baselines": True}).fit(graphs, rng.integers(2, size=300)).scores_
    for part in (scores["test"], *scores["baselines"].values()):
        assert part["accuracy"]["low"] < 0.52
    assert len(scores["folds"]["accuracy"]) == 3


def test_test_labels_influence_nothing():
    split = np.resize(["train", "train", "train", "val", "test"], len(MOLECULES))
    changed = MOLECULES.with_columns(y=pl.col("y") + pl.Series(50 * (split == "test")))
    first, second = (GraphRegressor(**QUICK).fit(read_graphs(each), "y", split) for each in (MOLECULES, changed))
    assert_frame_equal(first.predict(read_graphs(MOLECULES)), second.predict(read_graphs(MOLECULES)), check_exact=True)


def test_molecules_from_the_command_line(cli, write, tmp_path):
    table = MOLECULES.with_columns(estimate=pl.col("y"), big=pl.when(pl.col("y") > 0).then(pl.col("y") * 100.1))
    table = pl.concat([table, pl.DataFrame({"smiles": ["C1CC"], "y": [1e6]})], how="diagonal")
    source, model = write("molecules.csv", table), tmp_path / "model"
    status, out, err = cli(
        "fit",
        "graphs",
        "--graphs",
        source,
        "--target",
        "y",
        "--target",
        "big",
        "--cv",
        3,
        "--epochs",
        5,
        "-o",
        model,
        "--json",
    )
    assert status == 0, err
    assert "row 62, column 'smiles': 'C1CC' is not a valid SMILES" in err
    assert "not used, unless --keep names them: 'estimate'" in err
    scores = json.loads(out)
    assert scores["test"]["r2"]["value"] > 0.7 > scores["baselines"]["trivial"]["r2"]["value"]
    assert set(scores["baselines"]) == {"trivial", "no_graph", "wl_kernel"}

    new = write(
        "new.csv", "ID,SMILES\natom,C\nsalt,[Na+].[Cl-].O\nbad,C(\nunseen,[U]\ngap,\nspaced,CC O\na,OCC\nb, CCO \n"
    )
    assert cli("predict", model, "--graphs", new, "-o", tmp_path / "out.csv")[0] == 0
    result = pl.read_csv(tmp_path / "out.csv")
    assert result.columns == ["id", "y_prediction", "big_prediction"]
    assert result.filter(pl.col("y_prediction").is_null())["id"].to_list() == ["bad", "gap", "spaced"]
    assert result[-1, 1] == pytest.approx(result[-2, 1], abs=1e-4)
    assert cli("embed", model, "--graphs", new)[1].startswith("id,embedding_0,")
    assert cli("embed", model, "--graphs", new, "--level", "nodes")[1].splitlines()[2].startswith("salt,0,")
    assert cli("predict", model, "--graphs", write("bad.csv", "smiles\nC(\n"))[1].splitlines()[1:] == ["0,,"]
    assert cli("inspect", model)[0] == cli("inspect", "--graphs", new)[0] == 0
    assert "whole graphs" in cli("predict", model, "--edges", new)[2]


def test_a_scaffold_split_shares_no_scaffold(monkeypatch):
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    seen = []
    monkeypatch.setattr("vicinal.tasks.graphs.estimators.predicted", lambda split, _: seen.append(split) or {})
    rings = pl.DataFrame({"smiles": [f"C1{'C' * n}C1{end}" for n in range(1, 13) for end in ENDS]}).with_row_index("y")
    GraphRegressor(model="gin", **QUICK).fit(read_graphs(rings), "y", "scaffold")
    parts = [{MurckoScaffoldSmiles(rings[int(row), 1]) for row in rows} for rows in vars(seen[0]).values()]
    assert [len(part) for part in parts] == [8, 2, 2]


def test_node_embeddings_come_under_the_users_ids(network, data):
    graph = vicinal.read_graph(network[1], network[0])
    model = vicinal.NodeClassifier(**QUICK).fit(graph, "status")
    vectors = model.embed(graph)
    with torch.no_grad():
        logits = model.network_.cpu().head(torch.from_numpy(vectors.drop("id").to_numpy()))
    close(logits.softmax(1)[:, 0], model.predict(graph)["p_faulty"].to_numpy().copy())
    assert vectors["id"].equals(network[0]["id"])


@pytest.mark.parametrize("readout", ["mean", "max", "attention"])
def test_keywords(readout, data):
    model = sklearn.base.clone(
        GraphClassifier(model="gcn", readout=readout, batch_size=8, refit=True, class_weight="balanced", **QUICK)
    )
    assert model.fit(data).classes_ == ["closed", "open"]
    with ops.backend("plain"):
        assert model.embed(data).shape == (64, 129)


@pytest.mark.parametrize(
    ("keywords", "arguments", "message"),
    [
        ({"cv": 1}, (), "--cv must be"),
        ({"cv": 100}, (), "needs 100 labelled"),
        ({"cv": 3}, (None, ["train"] * 64), "its own folds"),
        ({}, (None, "scaffold"), "needs molecules"),
        ({"readout": "median"}, (), "--readout"),
        ({"model": "patchy-san", "options": {"labeling": "age"}}, (), "labeling"),
        ({"model": "spectral"}, (), "--model"),
    ],
)
def test_wrong_options(keywords, arguments, message, data):
    with pytest.raises(InputError, match=message):
        GraphClassifier(**keywords, **QUICK).fit(data, *arguments)
