"""Reading collections of graphs."""

import zipfile

import networkx as nx
import polars as pl
import pytest
from examples import close
from polars.testing import assert_frame_equal

from vicinal import GraphClassifier, InputError, read_graphs

TU = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n1\n2\n2\n",
    "graph_labels": "-1\n1\n",
    "node_labels": "0\n1\n0\n2\n2\n",
    "node_attributes": "0.5, 1\n1.5, 2\n2.5, 3\n3.5, 4\n4.5, 5\n",
}
GRAPHS, NODES = "graph_id,label\nb,x\na,y\nempty,x\n", "graph_id,id,size\na,1,10\nb,1,20\na,2,30\nb,2,40\nb,3,50\n"
EDGES = "graph_id,source,target\nb,1,2\na,2,1\nb,3,2\n"
PATH_AND_PAIR = [[0, 1, 0, 0, 0], [1, 0, 1, 0, 0], [0, 1, 0, 0, 0], [0, 0, 0, 0, 1], [0, 0, 0, 1, 0]]


@pytest.fixture
def archive(tmp_path):
    def archive(**changes):
        with zipfile.ZipFile(tmp_path / "DS.zip", "w") as file:
            for part, text in (TU | changes).items():
                if text is not None:
                    file.writestr(f"DS//DS_{part}.txt", text)
            file.writestr("__MACOSX/DS/._DS_A.txt", b"\0\5")
        return tmp_path / "DS.zip"

    return archive


def test_tu_zips_and_folders(archive, tmp_path):
    zipfile.ZipFile(archive(A=TU["A"].replace("\n", "\r\n") * 2)).extractall(tmp_path / "folder")
    for graphs in map(read_graphs, (archive(), tmp_path / "folder", tmp_path / "folder/DS")):
        close(graphs.graph.to_dense(), PATH_AND_PAIR)
        assert graphs.columns.rows() == [(1, "-1"), (2, "1")]
        assert graphs.contents.nodes.nodes.row(4) == (5, "2", 4.5, 5.0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": TU["A"][:-3]}, r"DS_A.txt, row 6: .*cut off"),
        ({"A": TU["A"][:-5]}, r"DS_A.txt, row 5: the edge 4, 5 is not listed the other way"),
        ({"A": TU["A"][:-10]}, r"DS_A.txt has no edges for graph 2"),
        ({"A": TU["A"] + "3, 4\n4, 3\n"}, r"DS_A.txt, row 7: the edge joins graphs 1 and 2"),
        ({"A": TU["A"] + "5, 6\n"}, r"DS_A.txt, row 7: '6' is not one of the 5 nodes"),
        ({"A": None}, "has no DS_A.txt"),
        ({"graph_indicator": "1\n1\n1\n2\n"}, r"DS_graph_indicator.txt may be cut off"),
        ({"graph_indicator": "1\n1\n1\n2\n99999999999\n"}, r"row 5: '99999999999' is not one of"),
        ({"graph_labels": "1\n"}, r"DS_graph_labels.txt may be cut off"),
        ({"node_labels": "0\n1\n"}, r"DS_node_labels.txt may be cut off"),
        ({"node_attributes": TU["node_attributes"][:-4]}, r"DS_node_attributes.txt, row 5: .*cut off"),
    ],
)
def test_a_broken_tu_file_is_named(archive, changes, message):
    with pytest.raises(InputError, match=message):
        read_graphs(archive(**changes))


def test_a_cut_off_zip_is_named(archive):
    path = archive()
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"DS\.zip; it may be damaged or cut off"):
        read_graphs(path)


@pytest.mark.parametrize(("name", "counts"), [("MUTAG", (188, 3371, 3721)), ("IMDB-BINARY", (1000, 19773, 96531))])
def test_public_collections(shared, name, counts):
    graphs = read_graphs(shared / "tu" / f"{name}.zip")
    assert (len(graphs), graphs.graph.n_nodes, graphs.graph.n_edges // 2) == counts


def test_three_tables(write):
    graphs = read_graphs(write("g.csv", GRAPHS), write("n.csv", NODES), write("e.csv", EDGES))
    close(graphs.graph.to_dense(), PATH_AND_PAIR)
    assert (graphs.ids.to_list(), graphs.graph.sizes.tolist()) == (["b", "a", "empty"], [3, 2, 0])
    assert graphs.contents.nodes.nodes["size"].to_list() == ["20", "40", "50", "10", "30"]
    model = GraphClassifier(epochs=2, verbose=False).fit(graphs)
    assert model.embed(graphs, "nodes")[:, :2].rows() == [("a", "1"), ("b", "1"), ("a", "2"), ("b", "2"), ("b", "3")]
    assert read_graphs(write("g.csv", GRAPHS), edges=write("e.csv", EDGES)).graph.sizes.tolist() == [3, 2, 0]
    added = read_graphs(
        write("g.csv", GRAPHS), write("n.csv", NODES), write("e.csv", EDGES + "b,3,9\n"), unknown_nodes="add"
    )
    assert added.contents.node_ids.to_list() == ["1", "2", "3", "9", "1", "2"]


@pytest.mark.parametrize(
    ("graphs", "nodes", "edges", "message"),
    [
        (GRAPHS, NODES + "c,1,5\n", EDGES, r"n.csv, row 7, column 'graph_id': graph 'c' is not in .*g.csv"),
        (GRAPHS, NODES, EDGES + "z,1,2\n", r"e.csv, row 5, column 'graph_id': graph 'z'"),
        (GRAPHS, NODES, EDGES + "a,1,3\n", r"e.csv, row 5, column 'target': id '3 of graph a' is not in"),
        (GRAPHS + "Total,\n", NODES, EDGES, r"g.csv, row 5: 'Total' is in no edge"),
        (GRAPHS + "a,x\n", NODES, EDGES, r"g.csv, row 5.*'a' is repeated"),
        (GRAPHS, "graph_id,id\na,1\nb,2\n", "source,target\n1,2\n", r"e.csv, row 2: the edge joins graphs 'a' and 'b'"),
        (GRAPHS, "id,size\n1,5\n", EDGES, r"n.csv has no column 'graph_id'"),
    ],
)
def test_a_wrong_id_is_named(write, graphs, nodes, edges, message):
    with pytest.raises(InputError, match=message):
        read_graphs(write("g.csv", graphs), write("n.csv", nodes), write("e.csv", edges))


def test_a_label_repeated_on_the_nodes_is_no_feature(write):
    nodes = pl.read_csv(NODES.encode()).join(pl.read_csv(GRAPHS.encode()), on="graph_id")
    model = GraphClassifier(epochs=1, verbose=False).fit(
        read_graphs(write("g.csv", GRAPHS), nodes, write("e.csv", EDGES))
    )
    assert not model.fitted_.encoder.nodes.columns.vocabularies


def test_directed_and_weighted_graphs_are_read_again_as_in_training(write):
    edges = pl.read_csv(EDGES.encode()).with_columns(strength=pl.Series([1.0, 2.0, 5.0]))
    tables = write("g.csv", GRAPHS), write("n.csv", NODES), edges
    stated = read_graphs(*tables, directed=True, weight="strength")
    model = GraphClassifier(model="gcn", epochs=2, verbose=False).fit(stated)
    assert_frame_equal(model.predict(read_graphs(*tables)), model.predict(stated))


def test_networkx():
    first, second = nx.DiGraph(label=1), nx.DiGraph(label=0)
    first.add_edge((0, 1), "b", weight=2.5)
    second.add_edge(7, 8)
    graphs = read_graphs({"one": first, "two": second})
    close(graphs.graph.to_dense(), [[0, 2.5, 0, 0], [0] * 4, [0, 0, 0, 1], [0] * 4])
    assert graphs.columns.rows() == [("one", 1), ("two", 0)]
    with pytest.raises(InputError, match="only one is directed"):
        read_graphs([first, nx.Graph()])


@pytest.mark.parametrize(
    "content",
    [
        "smiles\nCCO\nc1ccccc1\n",
        "CCO ethanol\nc1ccccc1 benzene\n",
        "Results\n\nName;Canonical SMILES\na;CCO\nb;c1ccccc1\n",
    ],
)
def test_smiles_files(write, content):
    assert read_graphs(write("molecules.txt", content)).graph.sizes.tolist() == [3, 6]


def test_a_table_without_smiles_says_what_to_do(write):
    with pytest.raises(InputError, match="--smiles"):
        read_graphs(write("g.csv", GRAPHS))
    with pytest.raises(InputError, match="row 4, column 'label': 'x' is not a valid SMILES"):
        GraphClassifier().fit(read_graphs(write("g.csv", GRAPHS), smiles="label"), "graph_id")
