import json
import zlib

import numpy as np
import polars as pl
import pytest
from examples import close
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import vicinal
from vicinal import InputError, NodeClassifier, open_store, prepare, read_graph
from vicinal.data.store import layout

QUICK = {"epochs": 5, "layers": 3, "verbose": False}


@pytest.fixture(autouse=True)
def tiny_pieces(monkeypatch):
    """Everything that goes in pieces takes several, even here."""
    for name, value in {
        "data.pieces.PIECE_CELLS": 1200,
        "data.pieces.PIECE_CHARACTERS": 9000,
        "data.store.preparing.ENTRIES_AT_ONCE": 700,
        "data.store.store.ROW_GROUP": 128,
        "data.store.store.CELLS_AT_ONCE": 1000,
        "scratch._SMALL": 100,
    }.items():
        monkeypatch.setattr(f"vicinal.{name}", value)


@pytest.fixture
def store(network, tmp_path):
    return prepare(tmp_path / "store", network[1], network[0])


@settings(max_examples=15)
@given(
    rows=st.lists(
        st.tuples(st.sampled_from(["7", "007", "a", "1", "2"]), st.sampled_from(["7", "1", "2"]), st.integers(0, 2)),
        min_size=1,
        max_size=12,
    ),
    rules=st.fixed_dictionaries(
        {
            "directed": st.booleans(),
            "merge": st.sampled_from(["auto", "mean", "max"]),
            "ignore": st.sampled_from([None, "weight"]),
        }
    ),
)
def test_a_store_holds_the_graph_that_the_reader_makes(rows, rules, tmp_path, monkeypatch):
    monkeypatch.setattr("vicinal.data.store.preparing.ENTRIES_AT_ONCE", 5)
    edges = pl.DataFrame(rows, ["source", "target", "weight"], orient="row")
    stored, read = prepare(tmp_path / "store", edges, **rules), read_graph(edges, **rules)
    assert stored.ids.equals(read.ids)
    assert stored.graph.weighted == read.graph.weighted
    close(stored.graph.to_dense(), read.graph.to_dense())
    assert stored.summary()[0] == read.summary()[0]


def test_parts_of_several_kinds_give_what_whole_tables_give(network, tmp_path, write):
    nodes, edges = (
        network[0].with_columns(note=pl.format('line\nof "{}"; rack {}', "role", pl.col("id").str.slice(2, 2))),
        network[1],
    )
    (tmp_path / "edges [1]").mkdir()
    edges[:1000].write_parquet(tmp_path / "edges [1]/part-2.parquet")
    edges[1000:].select(TARGET="target", Source="source").write_csv(tmp_path / "edges [1]/part-10.csv")
    (tmp_path / "edges [1]/_SUCCESS").touch()
    text = write("nodes.csv", "An export\n\n" + nodes.write_csv(separator=";", decimal_comma=True))
    store, data = prepare(tmp_path / "it's [a] store", tmp_path / "edges [1]", text), read_graph(edges, text)
    close(store.graph.to_dense(), data.graph.to_dense())
    assert_frame_equal(store.load().nodes, data.nodes)
    on_disk, in_memory = (NodeClassifier(**QUICK).fit(each, "status") for each in (store, data))
    assert_frame_equal(on_disk.predict(store), in_memory.predict(data), abs_tol=1e-4)
    in_memory = NodeClassifier(epochs=5, verbose=False).fit(data, "status")  # an ensemble
    assert_frame_equal(in_memory.predict(store, ["m0300", "m0002"]), in_memory.predict(data)[[300, 2]], abs_tol=1e-5)


@pytest.mark.parametrize("keywords", [{"memory": "1MB"}, {"inductive": True}, {"graph_features": "structure"}])
def test_ways_to_train_on_a_store(store, network, keywords):
    data = read_graph(network[1], network[0])
    on_disk, in_memory = (NodeClassifier(**keywords, **QUICK).fit(each, "status") for each in (store, data))
    assert_frame_equal(on_disk.predict(store), in_memory.predict(data), abs_tol=1e-3)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "jsonl", "xlsx"])
def test_the_command_line(cli, network, write, tmp_path, suffix):
    store, model, output = tmp_path / "store", tmp_path / "model", tmp_path / f"out.{suffix}"
    assert (
        cli("prepare", "--edges", write("e.csv", network[1]), "--nodes", write("n.csv", network[0]), "-o", store)[0]
        == 0
    )
    assert (
        cli("fit", "nodes", "--store", store, "--target", "status", "--fanouts", "4,3,all", "--epochs", 2, "-o", model)[
            0
        ]
        == 0
    )
    assert cli("predict", model, "--store", store, "-o", output)[0] == cli("inspect", "--store", store)[0] == 0
    read = {"parquet": pl.read_parquet, "jsonl": pl.read_ndjson, "xlsx": pl.read_excel}.get(suffix, pl.read_csv)
    assert_frame_equal(read(output), vicinal.load(model).predict(open_store(store)), check_dtypes=False)
    assert [
        line[:5]
        for line in cli("predict", model, "--store", store, "--ids", write("ids.txt", "m0009\nm0001\n"))[1].splitlines()
    ] == ["id,pr", "m0009", "m0001"]
    assert "no node with the id 'x'" in cli("predict", model, "--store", store, "--ids", write("ids.txt", "id\nx\n"))[2]


@pytest.mark.parametrize(
    ("more_nodes", "more_edges", "message"),
    [
        ("", "m0001,ghost\n", r"e.csv, row {edges}, column 'target': id 'ghost' is not in"),
        ("m0003,web,1,1,1,\n", "", r"n.csv, row 602: id 'm0003' is repeated; it is also in .*n.csv, row 5"),
        ("", "m0001,m0002,3\n", r"e.csv, row {edges}: 3 cells"),
        ("Total,,9,9,9,\n", "", r"n.csv, row 602: 'Total' is in no edge"),
        ("", "m0001,\n", r"e.csv, row {edges}, column 'target': the id is empty"),
    ],
)
def test_bad_input_is_named_and_the_earlier_store_stays(
    store, network, write, tmp_path, more_nodes, more_edges, message
):
    tables = write("e.csv", network[1].write_csv() + more_edges), write("n.csv", network[0].write_csv() + more_nodes)
    with pytest.raises(InputError, match=message.format(edges=len(network[1]) + 2)):
        prepare(store.folder, *tables)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["e.csv", "n.csv", "store"]
    assert open_store(store.folder).graph.n_edges == store.graph.n_edges


def test_unknown_nodes(tmp_path):
    tables = pl.DataFrame({"source": [1, 9], "target": [2, 1]}), pl.DataFrame({"id": [2, 1], "x": [0.5, 1.5]})
    for rule in ("add", "drop"):
        stored, read = prepare(tmp_path / "store", *tables, unknown_nodes=rule), read_graph(*tables, unknown_nodes=rule)
        assert_frame_equal(stored.load().nodes, read.nodes)
        close(stored.graph.to_dense(), read.graph.to_dense())


def test_only_a_store_is_replaced(store, network):
    (store.folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds more than a store"):
        prepare(store.folder, network[1])


@pytest.mark.parametrize("name", ["indptr.bin", "indices.bin", "nodes.parquet", layout.MANIFEST])
@pytest.mark.parametrize("damage", [lambda b: b[:-8], lambda b: b[:-50] + bytes([b[-50] ^ 1]) + b[-49:]])
def test_damage_is_found_on_opening(store, name, damage):
    (store.folder / name).write_bytes(damage((store.folder / name).read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        open_store(store.folder)


def test_indices_are_checked_whatever_the_checksums_say(store):
    manifest = json.loads((store.folder / layout.MANIFEST).read_text())
    content = np.append(np.fromfile(store.folder / "indices.bin", "<i4")[:-1], np.int32(600)).tobytes()
    (store.folder / "indices.bin").write_bytes(content)
    manifest["content"]["files"]["indices.bin"][1] = zlib.crc32(content)
    for changes, message in (
        ({"crc32": layout._digest(manifest["content"])}, "make no graph"),
        ({"format": 2}, "later release"),
    ):
        (store.folder / layout.MANIFEST).write_text(json.dumps(manifest | changes))
        with pytest.raises(InputError, match=message):
            open_store(store.folder)
