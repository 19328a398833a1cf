"""The commands."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import vicinal
from vicinal.cli.flags import COLUMNS, FILTERING, READING, TRAINING, with_flags
from vicinal.cli.printing import print_facts, print_json, print_scores
from vicinal.errors import InputError

_PLAIN: dict[str, Any] = {"rich_markup_mode": None, "no_args_is_help": True}
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, **_PLAIN)
fit = typer.Typer(help="Train a model, score it and save it.", **_PLAIN)
app.add_typer(fit, name="fit")

Edges = Annotated[Path, typer.Option(metavar="FILE", help="The edge table: CSV, TSV, Parquet or a workbook.")]
Nodes = Annotated[Path | None, typer.Option(metavar="FILE", help="The node table: an id and other columns.")]
Output = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="FILE", help=".csv, .tsv, .parquet, .jsonl or .xlsx. Default: print CSV."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(vicinal.__version__)
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Graph convolutional networks that start from your tables. Try: vicinal demo"""


@fit.command("nodes")
@with_flags(reading=READING | COLUMNS, training=TRAINING)
def fit_nodes(
    *,
    edges: Edges,
    nodes: Nodes = None,
    target: Annotated[list[str], typer.Option(metavar="COL", help="The column to predict. Repeat it for several.")],
    split: Annotated[str | None, typer.Option(metavar="COL", help="A column of train, val and test.")] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="MODEL", help="The file to save.")] = None,
    classification: Annotated[
        bool | None, typer.Option("--classification/--regression", help="Default: by the target's values.")
    ] = None,
    class_weight: Annotated[str | None, typer.Option(metavar="HOW", help="'balanced' favours rare classes.")] = None,
    graph_features: Annotated[str, typer.Option(metavar="KIND", help="auto, none, structure or communities.")] = "auto",
    as_json: AsJson = False,
    reading: dict[str, Any],
    training: dict[str, Any],
) -> None:
    """Predict a column of the node table."""
    from vicinal.data.supervision import Request
    from vicinal.storage import check_writable

    if output is not None:
        _check_not_an_input(output, edges, nodes)
        check_writable(output)
    data = vicinal.read_graph(edges, nodes, **reading)
    if classification is None:
        classification = Request.of(data.node_table, len(data.ids), target, split).suggests_classes()
    if class_weight is not None:
        if not classification:
            raise InputError("--class-weight applies only to classification")
        training["class_weight"] = class_weight
    estimator = vicinal.NodeClassifier if classification else vicinal.NodeRegressor
    model = estimator(graph_features=graph_features, **training).fit(data, target, split)
    if output is not None:
        model.save(output)
    (print_json if as_json else print_scores)(model.scores_)
    if model.verbose:
        print("nothing saved; -o names a model file" if output is None else f"saved {output}", file=sys.stderr)


@app.command()
@with_flags(reading=READING, running={"device": TRAINING["device"]})
def predict(
    model: Annotated[Path, typer.Argument(help="A file that fit saved.")],
    *,
    edges: Edges,
    nodes: Nodes = None,
    output: Output = None,
    reading: dict[str, Any],
    running: dict[str, Any],
) -> None:
    """Predict with a saved model. Tables are read as they were in training, unless a flag says otherwise."""
    from vicinal.data.graph_data import read_tables
    from vicinal.data.rules import Rules

    _check_table_output(output, edges, nodes, model)
    estimator = vicinal.load(model, **running)
    data = read_tables(edges, nodes, Rules(**reading), estimator.fitted_.rules)
    print(*data.summary(), sep="\n", file=sys.stderr)
    _deliver(estimator.predict(data), output)


@app.command()
@with_flags(reading=READING | COLUMNS)
def inspect(
    model: Annotated[Path | None, typer.Argument(help="A file that fit saved.")] = None,
    *,
    edges: Annotated[Path | None, typer.Option(metavar="FILE", help="An edge table, in place of a model.")] = None,
    nodes: Nodes = None,
    target: Annotated[str | None, typer.Option(metavar="COL", help="A column whose labels to describe.")] = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
) -> None:
    """Describe a saved model, or a graph and how its tables are read."""
    if (model is None) == (edges is None):
        raise InputError("give either a model file or --edges")
    from vicinal.tasks.facts import graph_facts, model_facts

    facts = (
        model_facts(vicinal.load(model)) if model else graph_facts(vicinal.read_graph(edges, nodes, **reading), target)
    )
    (print_json if as_json else print_facts)(facts)


@app.command("filter")
@with_flags(reading=READING | {"ignore": COLUMNS["ignore"]}, filtering=FILTERING)
def filter_table(
    *,
    edges: Edges,
    nodes: Annotated[Path, typer.Option(metavar="FILE", help="The node table.")],
    output: Output = None,
    reading: dict[str, Any],
    filtering: dict[str, Any],
) -> None:
    """Smooth or denoise columns of a node table along the graph."""
    _check_table_output(output, edges, nodes)
    if "plot" in filtering:
        _check_not_an_input(filtering["plot"], edges, nodes)
    _deliver(vicinal.filter_columns(vicinal.read_graph(edges, nodes, **reading), **filtering), output)


@app.command()
def demo(
    folder: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Where to write.")] = Path(
        "vicinal-demo"
    ),
) -> None:
    """Generate a synthetic computer network, then find its faulty machines."""
    from vicinal.data.synthetic import computer_network
    from vicinal.data.write import write_table

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    names = ("machines.csv", "links.csv", "faults.vicinal", "predictions.csv")
    nodes, edges, model, predictions = (str(folder / f"synthetic_{name}") for name in names)
    for table, path in zip(computer_network(), (nodes, edges), strict=True):
        write_table(table, path)
    print(f"Wrote {nodes} and {edges}.\nThey are synthetic: a generated computer network with some faulty machines.")
    tables = ["--nodes", nodes, "--edges", edges]
    for command in (
        ["fit", "nodes", *tables, "--target", "status", "-o", model],
        ["predict", model, *tables, "-o", predictions],
    ):
        print(f"\n$ vicinal {shlex.join(command)}", flush=True)
        app(command, standalone_mode=False)
    print("", *Path(predictions).read_text().splitlines()[:6], sep="\n")


def _check_not_an_input(output: Path, *inputs: Path | None) -> None:
    if output.is_file() and any(path is not None and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"writing {output} would overwrite an input")


def _check_table_output(output: Path | None, *inputs: Path | None) -> None:
    from vicinal.data.write import check_output

    if output is not None:
        _check_not_an_input(output, *inputs)
        check_output(output)


def _deliver(frame: Any, output: Path | None) -> None:
    from vicinal.data.write import write_table

    if output is None:
        print(frame.write_csv(), end="")
    else:
        write_table(frame, output)
        print(f"wrote {frame.height:,} rows to {output}", file=sys.stderr)
