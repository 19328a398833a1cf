"""Explanations find planted causes; reports are safe to open."""

import base64
import io
import os
import re
import shutil
import subprocess

import fastexcel
import networkx as nx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import vicinal
from vicinal import GraphClassifier, LinkPredictor, NodeClassifier, read_graph
from vicinal.data.synthetic import factory

QUIET = {"verbose": False, "baselines": False}


def first(effects, kind):
    return effects.filter(kind=kind)["name"][0]


def infection(rng, n=900):
    """A node is ill if one of its neighbours is a carrier."""
    ends, carrier = rng.integers(n, size=(2, 2 * n)), rng.random(n) < 0.1
    ends = ends[:, ends[0] != ends[1]]
    nodes = pl.DataFrame({"id": [f"p{at}" for at in range(n)], "role": rng.choice(["a", "b"], n), "carrier": carrier})
    nodes = nodes.with_columns(pl.Series(f"noise_{at}", rng.normal(size=n)) for at in range(4))
    matrix = vicinal.Graph.from_edges(*ends, n).to_scipy()
    causes = {
        f"p{at}": f"p{row[0]}" for at in range(n) if len(row := (matrix[[at]].toarray()[0] * carrier).nonzero()[0]) == 1
    }
    edges = pl.DataFrame({"source": nodes["id"][ends[0]], "target": nodes["id"][ends[1]]})
    return edges, nodes.with_columns(ill=matrix @ carrier > 0), causes


@pytest.mark.parametrize("name", ["auto", "sage"])
def test_a_node_is_explained_by_the_planted_column_and_neighbour(name, rng):
    edges, nodes, causes = infection(rng)
    data = read_graph(edges, nodes)
    model = NodeClassifier(model=name, effort="low", **QUIET).fit(data, "ill")
    found = {node: model.explain(data, node) for node in list(causes)[:30]}
    assert (
        np.mean(
            [
                (first(each, "column"), first(each, "neighbour")) == ("carrier", causes[node])
                for node, each in found.items()
            ]
        )
        >= 0.9
    )
    node = next(iter(found))
    assert_frame_equal(found[node], model.explain(data, node), check_exact=True)


def test_a_word_among_hundreds_is_found(rng):
    words = rng.integers(300, size=(600, 8))
    words[::2, 0] = 999
    nodes = pl.DataFrame(
        {"id": range(600), "note": [" ".join(f"w{word}" for word in row) for row in words], "y": words[:, 0] == 999}
    )
    data = read_graph(rng.integers(600, size=(300, 2)), nodes)
    model = NodeClassifier(model="sage", **QUIET).fit(data, "y")
    assert {first(model.explain(data, node), "column") for node in range(0, 20, 2)} == {"note: w999"}


def test_a_link_is_explained_by_its_common_neighbour():
    graph = nx.powerlaw_cluster_graph(500, 3, 0.9, seed=0)
    data = read_graph(graph)
    model = LinkPredictor(effort="low", **QUIET).fit(data)
    pairs = [
        (a, b, common)
        for a, b in nx.non_edges(graph)
        if a > 200 and len(common := [*nx.common_neighbors(graph, a, b)]) == 1 and graph.degree[common[0]] < 8
    ]
    assert (
        np.mean([first(model.explain(data, a, b), "neighbour") == str(common) for a, b, (common,) in pairs[:20]]) >= 0.9
    )


def test_a_graph_is_explained_by_its_planted_node(rng):
    graphs = [nx.random_labeled_tree(9, seed=seed) for seed in range(160)]
    for at, graph in enumerate(graphs):
        graph.graph["toxic"] = at % 2 == 0
        for node in graph:
            graph.nodes[node].update(metal=at % 2 == 0 and node == at % 9, size=rng.normal())
    data = vicinal.read_graphs(graphs)
    model = GraphClassifier(effort="low", epochs=15, **QUIET).fit(data, "toxic")
    found = [
        (first(each := model.explain(data, at), "column"), first(each, "node")) == ("metal", str(at % 9))
        for at in range(0, 40, 2)
    ]
    assert np.mean(found) >= 0.9


def test_the_explain_command(cli, write, network, tmp_path):
    tables, model = ["--nodes", write("n.csv", network[0]), "--edges", write("e.csv", network[1])], tmp_path / "m"
    cli("fit", "nodes", *tables, "--target", "status", "--model", "gcn", "-o", model)
    status, out, err = cli("explain", model, *tables, "--node", "m0007", "--top", 2, "--plot", tmp_path / "why.png")
    assert (status, pl.read_csv(io.StringIO(out))["kind"].to_list()) == (0, ["column"] * 2 + ["neighbour"] * 2)
    assert "node m0007: status is" in err
    assert (tmp_path / "why.png").stat().st_size > 10_000
    assert "with --node" in cli("explain", model, *tables)[2]
    assert "no node with the id 'zz'" in cli("explain", model, *tables, "--node", "zz")[2]


@pytest.fixture(scope="module")
def report(network, tmp_path_factory):
    nasty, path = "<b>x</b><script>alert(1)</script>$\\frac$", tmp_path_factory.mktemp("report") / "report.html"
    nodes = network[0].rename({"errors": nasty}).with_columns(pl.col("status").replace("faulty", nasty))
    NodeClassifier(epochs=5, report=path, verbose=False).fit(read_graph(network[1], nodes), "status")
    return path


def test_a_report_holds_everything_and_keeps_text_text(report):
    page = report.read_text()
    assert "&lt;b&gt;x&lt;/b&gt;&lt;script&gt;" in page
    assert not re.search(r"<script|<b>x|https?:", page)
    assert all(
        words in page
        for words in (
            "Candidates tried",
            "no graph",
            "category: ",
            "Learning curves",
            "on the test rows",
            "as the network sees",
        )
    )
    assert [base64.b64decode(each)[1:4] for each in re.findall(r"base64,([^\"]+)", page)] == [b"PNG"] * 3


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no Chromium")
def test_a_browser_opens_the_report_without_a_complaint(report, tmp_path):
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --enable-logging=stderr"
    root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), *root, f"--user-data-dir={tmp_path}", "--dump-dom", report.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "Candidates tried" in done.stdout
    assert "CONSOLE" not in done.stderr  # the page's policy would log any request that it made


def test_every_task_writes_a_report_and_shows_in_a_notebook(network, tmp_path):
    graph, signals = read_graph(network[1].with_row_index("lag"), network[0]), vicinal.read_signals(factory(150))
    molecules = vicinal.read_graphs({"smiles": ["C" * n + "O" for n in range(1, 30)], "y": np.arange(29) / 3})
    for kind, *arguments in (
        (vicinal.NodeRegressor, graph, "temperature"),
        (vicinal.LinkPredictor, graph),
        (vicinal.NodeEmbedder, graph),
        (vicinal.EdgeRegressor, graph, "lag"),
        (vicinal.GraphRegressor, molecules, "y"),
        (vicinal.Forecaster, signals),
        (vicinal.FaultDetector, signals),
        (vicinal.SignalRegressor, signals, "supply_1"),
    ):
        model = kind(epochs=2, effort="low", report=tmp_path / "r.html", **QUIET)
        assert model._repr_html_() is None
        assert "What was read" in model.fit(*arguments)._repr_html_()
        assert (tmp_path / "r.html").read_text().count("<img") >= 2, kind


def test_a_formula_stays_text_in_a_workbook(cli, write, tmp_path):
    tables = [
        "--edges",
        write("e.csv", "source,target\n=1+1,b\nb,c\nc,d\n"),
        "--nodes",
        write("n.csv", "id,x,y\n=1+1,1,=2+2\nb,2,no\nc,3,=2+2\nd,5,no\n"),
    ]
    cli("fit", "nodes", *tables, "--target", "y", "--epochs", 2, "-o", tmp_path / "m")
    assert cli("predict", tmp_path / "m", *tables, "-o", tmp_path / "p.xlsx")[0] == 0
    sheet = fastexcel.read_excel(tmp_path / "p.xlsx").load_sheet(0).to_polars()
    assert (sheet["id"][0], sheet.columns[2]) == ("=1+1", "p_=2+2")
