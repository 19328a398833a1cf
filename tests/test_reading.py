import csv
import gzip
import io
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vicinal
from vicinal import InputError, read_graph, read_planetoid
from vicinal.data import write_table

EDGES = "source,target,weight\na,b,1.5\nb,c,1200.25\n"
EXPECTED = [[0, 1.5, 0], [1.5, 0, 1200.25], [0, 1200.25, 0]]


@pytest.mark.parametrize(
    "text",
    [
        EDGES,
        EDGES.replace(",", "\t"),
        EDGES.replace(",", "|"),
        EDGES.replace(",", "   "),
        EDGES.replace(",", ", "),
        EDGES.replace(",", ";").replace(".", ","),
        EDGES.replace("\n", "\r\n"),
        EDGES.replace("\n", "\r"),
        EDGES.replace("\n", "\n\n , ,\n"),
        EDGES.replace("\n", ",,\n"),
        "\ufeff" + EDGES,
        "sep=;\n" + EDGES.replace(",", ";"),
        "Links of the plant\n\n" + EDGES,
        "Links of the plant,,\n,,\n" + EDGES,
        "# made by hand, twice, with care\n" + EDGES + "# the end\n",
        " Source ,TARGET,Weight\na,b,1.5\nb,c,1200.25",
        "weight,to,from\n1.5,b,a\n1200.25,c,b\n",
        ",u,v,weight\n0,a,b,1.5\n1,b,c,1200.25\n",
        '"source", "target", "weight"\n"a", "b", "1.5"\n"b", "c", "1,200.25"\n',
        "source,target,weight\na,b,1.5 km\nb,c,1200.25 km\n",
        "source;target;weight\na;b;1,5\nb;c;1.200,25\n",
        "source,target,weight\na,b,1.5\nsource,target,weight\nb,c,1200.25\n",
    ],
)
def test_a_file_as_people_save_it(write, text):
    data = read_graph(write("edges.csv", text))
    assert (data.ids.to_list(), data.graph.to_dense().tolist()) == (["a", "b", "c"], EXPECTED)


@pytest.mark.parametrize("name", ["e.csv.gz", "e.tsv", "e.parquet", "e.jsonl", "e.xlsx", "e[1].parquet"])
def test_every_format_that_is_written_is_read(tmp_path, name):
    write_table(pl.read_csv(EDGES.encode()), tmp_path / name)
    assert read_graph(tmp_path / name).graph.to_dense().tolist() == EXPECTED


def test_frames_keep_the_type_of_their_ids():
    edges = {"src": [30, 10], "dst": [10, 20]}
    for source in (edges, pl.DataFrame(edges), pd.DataFrame(edges), np.array([[30, 10], [10, 20]])):
        assert read_graph(source).ids.to_list() == [30, 10, 20]
    nodes = pd.DataFrame({"x": [1.0, None, 3]}, index=pd.Index([10, 20, 30], name="machine"))
    data = read_graph(pd.DataFrame(edges).astype(float), nodes)
    assert data.nodes.rows() == [(10, 1), (20, None), (30, 3)]
    assert data.graph.degree().tolist() == [2, 1, 1]


@given(st.lists(st.text('ab07 ,;"\n#é=N', min_size=1, max_size=6), min_size=3, max_size=8, unique_by=str.strip))
def test_any_ids_come_back_unchanged(write, ids):
    ids = [name for name in ids if name.strip()]

    def table(name, rows):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        return write(name, text.getvalue())

    nodes = table("nodes.csv", [("id", "x"), *((name, 1) for name in ids)])
    data = read_graph(table("edges.csv", [("source", "target"), *((ids[0], name) for name in ids[1:])]), nodes)
    assert data.ids.to_list() == ids
    assert data.graph.degree().tolist() == [len(ids) - 1] + [1] * (len(ids) - 1)


def test_ids_are_text_as_typed(write):
    data = read_graph(write("edges.csv", 'from,to\n007,7\nNA,7.0\n#tag,12" disk\n'))
    assert data.ids.to_list() == ["007", "7", "NA", "7.0", "#tag", '12" disk']


@pytest.mark.parametrize(
    ("text", "n_nodes", "note"),
    [
        ("alice,bob\nbob,carol\n", 3, "no header"),
        ("alice,bob\ncarol,dave\n", 2, "took row 1 for a header"),
        ("1;2,5\n2;3,5\n", 4, "no header"),
        ("id_1,id_2\n1,2\n", 2, "ends from 'id_1' and 'id_2'"),
    ],
)
def test_a_first_row_is_an_edge_if_its_ids_occur_again(write, text, n_nodes, note):
    data = read_graph(write("edges.csv", text))
    assert data.graph.n_nodes == n_nodes
    assert note in " ".join(data.summary())


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        ("source,target\na,b\nb,c,d\nc,d,e\n", None, "edges.csv, row 3: 3 cells where the first has 2"),
        ("source,target,x\na,b,1\n\nb,c\n", None, "edges.csv, row 4: 2 cells"),
        ('source,target\n"a,b\nb,c\n', None, "edges.csv, row 2: a quotation mark"),
        ("source,target\na,\n", None, "edges.csv, row 2, column 'target': the id is empty"),
        ("source,target,weight\na,b,heavy\n", None, "row 2, column 'weight': 'heavy' is not a number"),
        ("source,target,weight\na,b,1\nb,c,\n", None, "row 3, column 'weight': the edge b -> c has no weight"),
        ("source\ttarget\tweight\na\tb\t1,234\n", None, "--decimal"),
        ("source:target\na:b\n", None, "--sep"),
        ("source,target,x,x\na,b,1,2\n", None, "2 columns named 'x'"),
        ("source,target\na,b\n", "id,x\na,1\nb,2\nTotal,3\n", "row 4: 'Total' .* a row of totals"),
        ("", None, "edges.csv is empty"),
        ("source,target\né,b\n".encode("cp1252"), None, "--encoding"),
        ("source,target\na,b\n\nb,z\n", "id\na\nb\n", "edges.csv, row 4, column 'target': id 'z' .* --unknown-nodes"),
        ("source,target\na,b\n", "id,x\na,1\nb,2\na,3\n", "nodes.csv, row 4, column 'id': id 'a' is repeated.* row 2"),
    ],
)
def test_bad_tables_are_named(write, edges, nodes, message):
    with pytest.raises(InputError, match=message):
        read_graph(write("edges.csv", edges), nodes and write("nodes.csv", nodes))


def test_damaged_files_are_named(write):
    for name, content in [("e.csv.gz", gzip.compress(EDGES.encode())[:-9]), ("e.parquet", "PAR1"), ("e.xlsx", "PK")]:
        with pytest.raises(InputError, match=name):
            read_graph(write(name, content))


def test_a_stated_encoding(write):
    assert read_graph(write("e.csv", "source,target\né,b\n".encode("utf-16")), encoding="utf-16").ids[0] == "é"


def test_without_an_id_column_edges_may_count_rows():
    edges = {"source": [0, 1], "target": [1, 2]}
    assert read_graph(edges, {"x": [0.5, 1.5, 0.5]}).nodes.rows() == [(0, 0.5), (1, 1.5), (2, 0.5)]
    assert read_graph(edges, {"node": [2, 1, 0], "x": [0.5, 1.5, 0.5]}).ids.to_list() == [2, 1, 0]
    with pytest.raises(InputError, match="--id"):
        read_graph(edges, {"x": [0.5, 1.5, 0.5], "node": [2, 1, 0]})


def test_unknown_nodes_are_added_or_dropped():
    edges, nodes = {"source": [1, 2], "target": [2, 9]}, {"id": [1, 2], "x": [0.5, 1.5]}
    assert read_graph(edges, nodes, unknown_nodes="add").nodes.rows() == [(1, 0.5), (2, 1.5), (9, None)]
    assert read_graph(edges, nodes, unknown_nodes="drop").graph.to_dense().tolist() == [[0, 1], [1, 0]]


def test_each_row_remembers_its_edge():
    data = read_graph({"source": ["a", "b", "a"], "target": ["b", "c", "b"]})
    source, target = (ends[data.row_edges].tolist() for ends in data.graph.edges())
    assert (source, target) == ([0, 1, 0], [1, 2, 1])


@pytest.mark.parametrize(
    ("name", "n_nodes", "n_rows"), [("formats/email-Eu-core.txt", 1005, 25_571), ("formats/ca-GrQc.txt", 5242, 28_980)]
)
def test_public_edge_lists(shared, name, n_nodes, n_rows):
    graph = read_graph(shared / name, directed=True).graph
    assert (graph.n_nodes, graph.n_edges) == (n_nodes, n_rows)


def test_planetoid_agrees_with_its_tables(shared):
    pickled, tables = (
        read_planetoid(shared / "planetoid", "Cora"),
        read_graph(shared / "cora/edges.csv", shared / "cora/nodes.csv.gz"),
    )
    assert (pickled.graph.to_scipy() != tables.graph.to_scipy()).nnz == 0
    assert np.array_equal(pickled.features.toarray(), tables.nodes[:, 3:].cast(pl.Int8).to_numpy())
    assert pickled.nodes["split"].to_list() == tables.nodes["split"].to_list()
    assert len(set(zip(pickled.nodes["label"], tables.nodes["label"], strict=True))) == 7
    assert read_planetoid(shared / "planetoid", "citeseer").nodes["label"].null_count() == 15


def test_planetoid_runs_no_code(write, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    write("ind.x.test.index", "0\n")
    write("ind.x.allx", pickle.dumps(Touch()))
    with pytest.raises(InputError, match="asks to run"):
        read_planetoid(tmp_path, "x")
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    "read", [read_graph, partial(read_graph, bipartite=True), lambda path: vicinal.prepare(path.parent / "store", path)]
)
def test_a_second_header_row_is_no_edge(tmp_path, read):
    (tmp_path / "e.csv").write_text("source,target\nuser id,item id\n1,2\n2,3\n3,4\n")
    with pytest.raises(InputError, match=r"row 2: 'user id' and 'item id' look like a second header"):
        read(tmp_path / "e.csv")
    (tmp_path / "e.csv").write_text("source,target\nuser id,item id\n1,2\n2,3\n3,a\n")
    assert read(tmp_path / "e.csv").graph.n_edges == 8
