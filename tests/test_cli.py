import inspect
import json
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import vicinal
from vicinal import storage
from vicinal.cli import flags


@pytest.fixture
def tables(network, write):
    return "--nodes", write("nodes.csv", network[0]), "--edges", write("edges.csv", network[1])


@pytest.fixture
def model(cli, tables, tmp_path):
    assert cli("fit", "nodes", *tables, "--target", "status", "--epochs", 5, "-o", tmp_path / "model.vicinal")[0] == 0
    return tmp_path / "model.vicinal"


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True).stdout


def test_help_and_import_load_no_heavy_library():
    script = "import sys, vicinal.cli\ntry: vicinal.cli.main(['fit', 'nodes', '--help'])\nfinally: print(*sys.modules)"
    assert not {"torch", "numpy", "polars", "numba"} & set(python("-c", script).split())


def test_each_flag_is_a_keyword():
    assert {*flags.READING, *flags.COLUMNS, *flags.SIDES, "edges", "nodes"} == set(
        inspect.signature(vicinal.read_graph).parameters
    )
    assert {*flags.FILTERING, "data"} == set(inspect.signature(vicinal.filter_columns).parameters)
    assert {*flags.TRAINING, *flags.CLASSES, *flags.FOR_NODES} == set(vicinal.NodeClassifier().get_params())
    assert {*flags.TRAINING, *flags.FOR_LINKS} == set(vicinal.LinkPredictor().get_params())
    assert {*flags.TRAINING, *flags.FOR_EDGES} == set(vicinal.EdgeRegressor().get_params())
    assert {*flags.TRAINING, *flags.FOR_EMBEDDING} == set(vicinal.NodeEmbedder().get_params())
    assert {*flags.TRAINING, *flags.FOR_GRAPHS} == set(vicinal.GraphRegressor().get_params())


def test_filter(cli, write, tmp_path):
    nodes = write("n.csv", "name,level,flat,kind\na,0,5,u\nb,3,5,v\nc,,5,u\nd,,5,v\n")
    tables = "--edges", write("e.csv", "from,to\na,b\nb,c\n"), "--nodes", nodes
    assert cli("filter", *tables, "--plot", tmp_path / "spectrum.png", "-o", tmp_path / "out.csv")[0] == 0
    result = pl.read_csv(tmp_path / "out.csv")
    smoother = np.linalg.inv(np.eye(3) + np.array([[1, -1, 0], [-0.5, 1, -0.5], [0, -1, 1]]))[:, :2]
    assert result["level"].to_list() == [*map(pytest.approx, smoother @ [0, 3] / smoother.sum(1)), None]
    assert (result.columns, result["flat"].to_list()) == (["name", "level", "flat", "kind"], pytest.approx([5] * 4))
    assert (tmp_path / "spectrum.png").read_bytes().startswith(b"\x89PNG")
    refused(cli, tmp_path, "row 4, column 'level'", "filter", *tables, "--filter", "high-pass", "--cutoff", 1)
    refused(cli, tmp_path, "--cutoff twice", "filter", *tables, "--filter", "band-pass", "--cutoff", 1)


def test_json_scores(cli, tables):
    status, out, err = cli(
        "fit", "nodes", *tables, "--target", "status", "--model", "gcn", "--patience", "none", "--json"
    )
    scores = json.loads(out)
    assert (status, list(scores), scores["model"]) == (0, ["model", "val", "test", "baselines", "verdict"], "gcn")
    assert list(scores["baselines"]) == ["trivial", "no_graph", "trees"]
    assert scores["test"]["accuracy"]["low"] < scores["test"]["accuracy"]["value"] < scores["test"]["accuracy"]["high"]
    assert "classification, 2 classes" in err


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [(["temperature"], "regression"), (["errors"], "classification"), (["errors", "--regression"], "regression")],
)
def test_the_kind_of_task_is_inferred_and_printed(cli, tables, arguments, kind):
    assert kind in cli("fit", "nodes", *tables, "--epochs", 1, "--no-baselines", "--target", *arguments)[2]


def test_a_model_predicts_in_a_new_process(model, tables, network, tmp_path):
    python("-m", "vicinal", "predict", model, *tables, "-o", tmp_path / "out.csv")
    expected = vicinal.load(model).predict(vicinal.read_graph(network[1], network[0]))
    assert (tmp_path / "out.csv").read_text() == expected.write_csv()


def test_inspect(cli, model, write):
    tables = (
        "--edges",
        write("e.csv", "from,to\na,b\nb,c\nc,c\n"),
        "--nodes",
        write("n.csv", "id,y\na,u\nb,u\nc,v\nd,\n"),
    )
    facts = json.loads(cli("inspect", *tables, "--target", "y", "--json")[1])
    expected = {"nodes": 4, "edges": 3, "self_loops": 1, "isolated_nodes": 1, "components": 2, "homophily": 0.5}
    assert {name: facts[name] for name in expected} == expected
    assert "estimator: NodeClassifier" in cli("inspect", model)[1]


def test_demo(cli, tmp_path):
    status, out, _ = cli("demo", "-o", tmp_path)
    assert status == 0
    assert all(text in out for text in ("synthetic", "$ vicinal fit nodes", "$ vicinal predict"))
    truth, predicted = (pl.read_csv(tmp_path / f"synthetic_{name}.csv") for name in ("machines", "predictions"))
    assert (truth["status"] == predicted["prediction"]).mean() > 0.9


def refused(cli, tmp_path, message, *arguments):
    """The command gives one message and status 2, and leaves the earlier output and the folder as they were."""
    output = tmp_path / "earlier.csv"
    output.write_text("earlier")
    before = set(tmp_path.iterdir())
    status, out, err = cli(*arguments, "-o", output)
    assert (status, out, err.count("error:")) == (2, "", 1)
    assert message in err.splitlines()[-1]
    assert output.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == before


NODES, EDGES = "id,x,y\na,1.5,u\nb,2.5,v\nc,4,u\n", "source,target,weight\na,b,1\nb,c,2\n"


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (None, EDGES, "nodes.csv: No such file"),
        (NODES.replace(",y", ",yy"), EDGES, "has no column 'y' for --target. Did you mean 'yy'?"),
        (NODES, EDGES + "c,z,1\n", "edges.csv, row 4, column 'target': id 'z'"),
        (NODES + "a,1,u\n", EDGES, "nodes.csv, row 5, column 'id': id 'a' is repeated"),
        (NODES.replace("u", "").replace("v", ""), EDGES, "column 'y' has no labels"),
        (NODES.replace("v", "u"), EDGES, "only one class, 'u'"),
        (NODES, EDGES + "a,c,NaN\n", "edges.csv, row 4, column 'weight': the edge a -> c has weight NaN"),
        (NODES, EDGES + "c,a,-2\n", "edges.csv, row 4, column 'weight': the edge c -> a has a negative weight"),
    ],
)
def test_fit_refuses_bad_tables(cli, write, tmp_path, nodes, edges, message):
    nodes = tmp_path / "nodes.csv" if nodes is None else write("nodes.csv", nodes)
    refused(
        cli, tmp_path, message, "fit", "nodes", "--nodes", nodes, "--edges", write("edges.csv", edges), "--target", "y"
    )


def test_predict_refuses_bad_models_and_tables(cli, model, tables, network, write, tmp_path):
    whole = model.read_bytes()
    for content, message in [
        (whole[: len(whole) // 2], "cut short"),
        (b"", "not a vicinal model"),
        (b"id,label\n1,2\n", "not a vicinal model"),
        (safetensors.numpy.save({"weight": np.ones(3)}), "not a vicinal model"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "damaged"),
        (whole.replace(b'\\"format\\": 1', b'\\"format\\": 9'), "later release"),
    ]:
        refused(cli, tmp_path, message, "predict", write("bad.vicinal", content), *tables)
    lacking = write("lacking.csv", network[0].drop("temperature"))
    refused(cli, tmp_path, "no column 'temperature'", "predict", model, "--nodes", lacking, *tables[2:])


def test_an_output_never_replaces_an_input(cli, model, tables):
    before = tables[1].read_bytes()
    assert cli("predict", model, *tables, "-o", tables[1])[0] == 2
    assert tables[1].read_bytes() == before


def test_a_failed_write_leaves_the_earlier_file(write, tmp_path):
    path = write("out.csv", "earlier")
    with pytest.raises(vicinal.InputError, match="No space"), storage.atomic_write(path) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.csv", "earlier")]


def test_text_stays_text_in_a_workbook(tmp_path):
    from vicinal.data import write_table

    write_table(pl.DataFrame({"id": ["=1+1", "{=A1}", "https://example.org"]}), tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert (sheet.count('t="s"'), "<f" in sheet, "hyperlink" in sheet) == (4, False, False)


def test_cora_from_its_tables(cli, shared, tmp_path):
    tables = "--nodes", shared / "cora/nodes.csv.gz", "--edges", shared / "cora/edges.csv"
    out = cli(
        "fit", "nodes", *tables, "--target", "label", "--split", "split", "--json", "-o", tmp_path / "cora.vicinal"
    )[1]
    assert cli("predict", tmp_path / "cora.vicinal", *tables, "-o", tmp_path / "out.csv")[0] == 0
    truth = pl.read_csv(tables[1]).join(pl.read_csv(tmp_path / "out.csv"), on="id").filter(split="test")
    assert json.loads(out)["test"]["accuracy"]["value"] == (truth["label"] == truth["prediction"]).mean() > 0.79
