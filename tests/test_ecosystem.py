"""Graph files, other libraries' objects, and downloads."""

import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import networkx as nx
import numpy as np
import polars as pl
import pytest
import scipy.io
import torch
import xlsxwriter
from examples import close, random_graph

import vicinal
from vicinal import Graph, GraphData, InputError, datasets, read_graph
from vicinal.data.features import FeatureEncoder


@pytest.mark.parametrize(
    ("name", "n_nodes", "n_rows", "directed"),
    [
        ("les_miserables.gexf", 77, 254, False),
        ("us_airports.gexf", 235, 1297, False),
        ("power_grid.gml", 4941, 6594, False),
        ("football.graphml", 115, 613, False),
        ("political_books.graphml", 105, 441, False),
        ("karate.gml", 34, 78, False),
        ("celegansneural.gml", 297, 2359, True),
        ("celegans_igraph.graphml", 297, 2359, True),
        ("karate_networkx.graphml", 34, 78, False),
        ("karate.mtx", 34, 78, False),
        ("west0067.mtx", 67, 294, True),
        ("ca-GrQc.txt", 5242, 28980, False),
        ("email-Eu-core.txt", 1005, 25571, False),
    ],
)
def test_public_files(name, n_nodes, n_rows, directed, shared):
    data = read_graph(shared / "formats" / name)
    assert (data.graph.n_nodes, data.row_ends.shape[1], data.graph.directed) == (n_nodes, n_rows, directed)


def test_a_nested_drawing_is_refused(shared):
    with pytest.raises(InputError, match="nested in a node"):
        read_graph(shared / "formats/yed_drawing.graphml")


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("kind", ["graphml", "gexf", "gml", "gml.gz", "mtx", "networkx", "scipy", "pyg"])
def test_every_format_gives_the_same_graph(kind, directed, tmp_path):
    graph, path = random_graph(directed=directed), tmp_path / f"g.{kind}"
    data = GraphData(graph, nodes={"size": np.arange(12) / 2})
    if kind == "mtx":
        scipy.io.mmwrite(path, data.to_scipy())
    elif kind in ("networkx", "scipy", "pyg"):
        path = getattr(data, f"to_{kind}")()
    else:
        getattr(nx, f"write_{kind.removesuffix('.gz')}")(data.to_networkx(), path)
    again = read_graph(path)
    assert again.graph.directed == directed
    close(again.graph.to_dense(), graph.to_dense())
    assert kind in ("mtx", "scipy", "pyg") or again.nodes["size"].to_list() == data.nodes["size"].to_list()


def test_a_graph_file_with_a_node_table_and_through_the_commands(cli, write, tmp_path):
    nx.write_graphml(nx.karate_club_graph(), path := tmp_path / "karate.graphml")
    ages = write("n.csv", pl.DataFrame({"member": range(33, -1, -1), "age": range(20, 54)}))
    assert read_graph(path, ages).nodes.row(0) == ("33", "20", "Officer")
    assert cli("fit", "nodes", "--edges", path, "--target", "club", "--epochs", 5, "-o", tmp_path / "m")[0] == 0
    assert len(cli("predict", tmp_path / "m", "--edges", path)[1].splitlines()) == 35


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.graphml", "<graphml", "as GraphML"),
        ("g.gml", "graph [ edge [ source 1 target 2 ] ]", "undefined source"),
        ("g.gml", "graph [" + "a [" * 5000, "as GML"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2000000000 2000000000 1\n1 1 1\n", "declares"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 3 1\n1 1 1\n", "square"),
        ("g.gexf", '<!DOCTYPE g [<!ENTITY x SYSTEM "other.txt">]><gexf>&x;</gexf>', "as GEXF"),
    ],
)
def test_a_bad_graph_file_is_named(name, text, message, write):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_graph(write(name, text))


def test_to_pyg_and_back(network):
    data = read_graph(network[1].with_columns(lag=pl.int_range(pl.len()) % 5), network[0])
    pyg = data.to_pyg("status")
    assert pyg.validate()
    assert pyg.is_undirected()
    assert (pyg.x.shape[1], pyg.edge_attr.shape) == (6, (data.graph.n_edges, 1))
    assert torch.equal(pyg.train_mask | pyg.val_mask | pyg.test_mask, pyg.y >= 0)
    model = vicinal.NodeClassifier(model="gine", epochs=30, verbose=False).fit(GraphData.from_pyg(pyg), "label")
    assert model.classes_ == [0, 1]
    assert model.scores_["test"]["auc"]["value"] > 0.7
    assert Graph.from_edge_index(pyg.edge_index[:, :5]).directed


def test_column_types_can_be_overruled():
    nodes = {
        "id": range(4),
        "zip": [10, 20, 10, 20],
        "size": ["1", "2", "big", "4"],
        "day": [20200105, 20200301, 20210101, 20220202],
        "tag": ["a b", "a", "b", "a"],
    }
    kinds = {"categorical": "zip", "numeric": "size", "date": "day", "text": "tag"}
    data = read_graph([[0, 1]], nodes, date_format="%Y%m%d", **kinds)
    encoder, notes = FeatureEncoder.fit(data, [])
    assert notes == ["category: 'zip'", "date: 'day'", "number: 'size'", "text: 'tag'"]
    sources = encoder.sources(encoder.encode(data, "sum").shape[1])
    assert list(dict.fromkeys(sources)) == ["size", "day", "zip", "tag: a", "tag: b"]


def test_two_encodings_of_an_accent_are_one_word():
    places = ["caf\u00e9", "cafe\u0301", "bar", "bar"]
    data = read_graph([[0, 1]], {"id": range(4), "place": places, "kind": places})
    assert FeatureEncoder.fit(data, [])[0].columns.vocabularies[0].terms == ["bar", "caf\u00e9"]
    assert len(vicinal.NodeClassifier(epochs=1, verbose=False).fit(data, "kind").classes_) == 2


def test_one_workbook_holds_both_tables(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "all.xlsx") as book:
        pl.DataFrame({"about": ["our network"]}).write_excel(book, "Notes")
        pl.DataFrame({"id": ["a", "b", "c"], "x": [1, 2, 3]}).write_excel(book, "Nodes")
        pl.DataFrame({"from": ["a"], "to": ["c"]}).write_excel(book, "Edges")
    assert read_graph(path, path).graph.edge_index.tolist() == [[2, 0], [0, 2]]


@pytest.fixture
def serve():
    servers = []

    def start(folder):
        servers.append(HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,)).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_data_sets_are_downloaded_once(serve, shared, tmp_path, monkeypatch):
    monkeypatch.setenv("VICINAL_DATA", str(tmp_path))
    url = serve(shared)
    for where in ("", "/nowhere"):
        assert datasets.planetoid("Cora", url=f"{url}{where}/planetoid").graph.n_nodes == 2708
        assert len(datasets.tu("MUTAG", url=f"{url}{where}/tu")) == 188
    assert len(datasets.tu("PTC_MR", shared / "tu", url=url)) == 344


def test_a_failed_download_leaves_nothing(serve, write, tmp_path):
    write("BROKEN.zip", "<html>Please log in</html>")
    url = serve(tmp_path)
    for name, message in (("ABSENT", "cannot download.*404"), ("BROKEN", "BROKEN.zip"), ("../x", "not the name")):
        with pytest.raises(InputError, match=message):
            datasets.tu(name, tmp_path / "cache", url=url)
    assert not list((tmp_path / "cache").iterdir())
