"""Damaged files give a result or one message: never a traceback, a hang, or harm to earlier output.

CI tries a few of each kind. ``benchmarks/bad_inputs.py`` tries thousands, under a cap on memory.
"""

import contextlib
import faulthandler
import io
import json
import os
import re
import shutil
import sys
from dataclasses import replace

import networkx as nx
import numpy as np
import polars as pl
import pytest
import safetensors.numpy
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from test_released_files import CASES as RELEASED
from test_released_files import FOLDER

import vicinal
from vicinal import storage
from vicinal.cli import main
from vicinal.data.synthetic import computer_network, factory, factory_pipes

N_EXAMPLES = int(os.environ.get("VICINAL_BAD_INPUTS", 12))
SECONDS = 120  # for one command, compiling included
QUICK = "--epochs 1 --no-baselines --no-verbose --hidden 4"
GRAPH, SIGNALS = "--nodes n.csv --edges e.csv", "--signals s.csv"
MODELS = {
    "nodes": f"fit nodes {GRAPH} --target status --epochs 1 --effort low",
    "forecast": f"fit forecast {SIGNALS} {QUICK}",
    "faults": f"fit faults {SIGNALS}",
}
# What is damaged, and the command that then reads it.
CASES = [
    ("n.csv", f"fit nodes {GRAPH} --target status --epochs 1 --effort low -o out"),
    ("n.csv", f"fit nodes {GRAPH} --target temperature {QUICK} -o out"),
    ("e.csv", f"fit nodes --edges e.csv --nodes n.csv --target status --model gine {QUICK} -o out"),
    ("n.csv", f"predict nodes {GRAPH} -o out"),
    ("e.csv", f"predict nodes {GRAPH} -o out"),
    ("e.csv", "inspect --edges e.csv"),
    ("e.csv", f"fit links --edges e.csv {QUICK} -o out"),
    ("e.csv", f"fit edges --edges e.csv --target kind {QUICK} -o out"),
    ("n.csv", f"filter {GRAPH} -o out"),
    ("n.parquet", "inspect --nodes n.parquet --edges e.csv --target status"),
    ("n.xlsx", "inspect --nodes n.xlsx --edges e.csv"),
    ("e.csv", f"prepare {GRAPH} -o new"),
    *((f"g.{kind}", f"inspect --edges g.{kind}") for kind in ("graphml", "gexf", "gml", "mtx")),
    ("m.csv", f"fit graphs --graphs m.csv --target y {QUICK} -o out"),
    ("tu", f"fit graphs --graphs tu --no-directed --model gin {QUICK} -o out"),
    ("s.csv", f"fit forecast {SIGNALS} {QUICK} -o out"),
    ("s.csv", f"fit faults {SIGNALS} -o out"),
    ("s.csv", f"fit signals {SIGNALS} --target supply_1 {QUICK} -o out"),
    ("s.csv", f"predict forecast {SIGNALS} --rolling -o out"),
    ("s.csv", f"predict faults {SIGNALS} -o out"),
    ("p.csv", f"fit faults {SIGNALS} --edges p.csv --distance km -o out"),
    ("a.csv", f"fit faults {SIGNALS} --adjacency a.csv -o out"),
    ("xy.csv", f"fit faults {SIGNALS} --coordinates xy.csv -o out"),
    ("nodes", f"predict nodes {GRAPH} -o out"),
    ("store", "predict nodes --store store -o out"),
]
WORDS = [
    *b"0 -1 1 7 -0.5 1e308 -1e308 1e-320 99999999999 9223372036854775808".split(),
    *b'nan inf NA true x id " "" , ; # [ ] < > &'.split(),
    *(b"", b" ", b"\n", b"\t", b"\r", b"\0", b"\xff\xfe", "\u00e9\U0001f600".encode(), b"x" * 3000, b"\xff" * 8),
    *(b"2020-02-30", b"01/02/2020", b"9999-12-31", b"0001-01-01 00:00"),
]
edits = st.tuples(
    st.sampled_from(
        ["word", "word", "word", "column", "column", "insert", "overwrite", "drop", "repeat", "cut", "head"]
    ),
    st.integers(0, 9973),
    st.sampled_from(WORDS),
)


def damaged(content, how, place, word):
    lines, at = content.split(b"\n"), place * 7919 % (len(content) + 1)
    line = place % len(lines)
    if how == "word" and (found := list(re.finditer(rb"[\w.+:-]+", content))):
        start, end = found[place % len(found)].span()
        return content[:start] + word + content[end:]
    if how == "column":
        rows = [each.split(b",") for each in lines]
        for row in rows[1 : -1 - place // 11 % 3]:
            row[place % len(row)] = word
        return b"\n".join(map(b",".join, rows))
    by_line = {
        "drop": lines[:line] + lines[line + 1 :],
        "repeat": lines[: line + 1] + lines[line:],
        "head": lines[: 1 + place % 6],
    }
    if how in by_line:
        return b"\n".join(by_line[how])
    return content[:at] + (b"" if how == "cut" else word + content[at + len(word) * (how == "overwrite") :])


def run(command):
    printed = io.StringIO()
    faulthandler.dump_traceback_later(SECONDS, exit=True, file=sys.__stderr__)
    try:
        with (
            contextlib.redirect_stdout(printed),
            contextlib.redirect_stderr(printed),
            pytest.raises(SystemExit) as stop,
        ):
            main(command.split())
    finally:
        faulthandler.cancel_dump_traceback_later()
    return stop.value.code or 0, printed.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (nodes, edges), readings = computer_network(40), factory(60)
    nodes = nodes.with_columns(since=pl.date(2020, 1 + pl.int_range(40) % 12, 13))
    edges = edges.with_columns(weight=1 + pl.int_range(pl.len()) % 3, kind=pl.int_range(pl.len()) % 2)
    sensors, graph = readings.columns[1:], nx.relabel_nodes(nx.karate_club_graph().subgraph(range(6)), str)
    tables = {
        "n": nodes,
        "e": edges,
        "s": readings,
        "m": pl.DataFrame(
            {"smiles": ["C" * n + end for n in range(1, 6) for end in ("O", "(=O)N")], "y": [n / 3 for n in range(10)]}
        ),
        "p": factory_pipes().with_columns(km=1.5 + pl.int_range(8)),
        "a": pl.DataFrame(
            {"": sensors, **{name: [at % 2, 1, 0, 0.5, 0, 1] for at, name in enumerate(sensors)}}, strict=False
        ),
        "xy": pl.DataFrame({"id": sensors, "lat": range(6), "lon": range(6)}),
    }
    tu = {"A": [f"{2 * n + 1}, {2 * n + 2}" for n in range(8)], "graph_indicator": [1 + n // 2 for n in range(16)]}
    tu |= {"graph_labels": [0, 1] * 4, "node_labels": [0, 1, 2, 1] * 4, "edge_attributes": ["0.5, 1", "2, 3"] * 4}
    with contextlib.chdir(path := tmp_path_factory.mktemp("bad")):
        for name, table in tables.items():
            table.write_csv(f"{name}.csv")
        nodes.write_parquet("n.parquet")
        nodes.write_excel("n.xlsx")
        for kind in ("graphml", "gexf", "gml"):
            getattr(nx, f"write_{kind}")(graph, f"g.{kind}")
        scipy.io.mmwrite("g.mtx", nx.to_scipy_sparse_array(graph))
        (path / "tu").mkdir()
        for name, lines in tu.items():
            (path / f"tu/T_{name}.txt").write_text("".join(f"{line}\n" for line in lines))
        for command in [f"prepare {GRAPH} -o store", *(f"{fit} -o {name}" for name, fit in MODELS.items())]:
            assert run(command)[0] == 0
        yield path


@pytest.mark.parametrize(
    ("name", "command"), CASES, ids=[f"{name}: {' '.join(command.split()[:2])}" for name, command in CASES]
)
def test_a_damaged_file(name, command, folder):
    files = sorted(each for each in [folder / name, *(folder / name).rglob("*")] if each.is_file())
    status, printed = run(command)
    assert status == 0, printed

    @settings(max_examples=N_EXAMPLES)
    @given(st.sampled_from(files), st.lists(edits, min_size=1, max_size=3))
    def check(path, changes):
        content = whole = path.read_bytes()
        for change in changes:
            content = damaged(content, *change)
        (folder / "out").write_text("earlier")
        shutil.rmtree(folder / "new", ignore_errors=True)
        before = set(folder.iterdir())
        path.write_bytes(content)
        try:
            status, printed = run(command)
        finally:
            path.write_bytes(whole)
        assert status in (0, 2)
        if status:
            assert "error: " in printed
            assert "could not be applied" not in printed
            assert ((folder / "out").read_text(), set(folder.iterdir())) == ("earlier", before)
        elif command.startswith("predict"):
            assert not re.search(r"(?m),NaN(,|$)", (folder / "out").read_text().split("\n", 1)[-1])

    check()


def places(tree):
    """Of every plain value in a model file's content, but for the scores and the summary, which are only shown."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if key not in ("scores", "summary"):
            yield from places(value) if isinstance(value, dict | list) else [(tree, key)]


WRONG_ARRAYS = [
    lambda a: np.atleast_1d(a)[:-1],
    lambda a: np.concatenate([np.atleast_1d(a)] * 2),
    lambda a: a[None],
    lambda a: a.astype(np.int8),
    lambda a: a.astype(float),
    *(
        lambda a, n=n: np.where(np.arange(a.size).reshape(a.shape) == a.size // 2, np.array(n).astype(a.dtype), a)
        for n in (10**7, -(10**7))
    ),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # a scale of 0, say
@pytest.mark.parametrize("name", ["ensemble", "edge-labels", "links", "solubility", "forecast", "faults", "grades"])
def test_a_model_file_with_a_right_checksum_and_wrong_content(name, tmp_path):
    file, inputs = RELEASED[name].split(maxsplit=1)

    @settings(max_examples=N_EXAMPLES)
    @given(st.integers(0, 9973), st.sampled_from([*WRONG_ARRAYS, None, -1, 0, 3, 10**9, 1e308, "x", []]))
    def check(place, wrong):
        with safetensors.safe_open(FOLDER / file, "numpy") as opened:
            header, arrays = json.loads(opened.metadata()["vicinal"]), safetensors.numpy.load_file(FOLDER / file)
        if callable(wrong):
            key = sorted(arrays)[place % len(arrays)]
            with np.errstate(all="ignore"):
                arrays[key] = np.array(wrong(arrays[key]), order="C")
        else:
            tree, key = (found := list(places(header["content"])))[place % len(found)]
            tree[key] = wrong
        header["sha256"] = storage._digest(header["content"], arrays)
        safetensors.numpy.save_file(arrays, tmp_path / "model", {"vicinal": json.dumps(header)})
        (tmp_path / "out").write_text("earlier")
        with contextlib.chdir(FOLDER):
            status, printed = run(f"predict {tmp_path / 'model'} {inputs} -o {tmp_path / 'out'}")
        assert status == 0 or (status, "error: " in printed, (tmp_path / "out").read_text()) == (2, True, "earlier")

    check()


@pytest.mark.parametrize("size", ["layers", "hidden"])
def test_a_model_file_cannot_ask_for_an_endless_network(size, tmp_path):
    model = vicinal.load(FOLDER / "gat.vicinal")
    model.fitted_ = replace(model.fitted_, recipe=replace(model.fitted_.recipe, **{size: 10**9}))
    model.save(tmp_path / "model")
    with pytest.raises(vicinal.ModelFileError, match=f"--{size} must be"):
        vicinal.load(tmp_path / "model")


def test_a_stand_in_for_no_value_is_a_gap_to_the_filter():
    data = vicinal.read_graph([[0, 1], [1, 2]], {"id": [0, 1, 2], "v": [1e308, 1e308, 2.5]})
    assert vicinal.filter_columns(data, verbose=False)["v"].to_list() == pytest.approx([2.5] * 3, abs=1e-3)
