"""The commands."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import vicinal
from vicinal.cli.flags import (
    CLASSES,
    COLUMNS,
    FILTERING,
    FOR_GRAPHS,
    FOR_NODES,
    READING,
    RUNNING,
    SMILES,
    TRAINING,
    with_flags,
)
from vicinal.cli.printing import print_facts, print_json
from vicinal.cli.steps import (
    check_model_output,
    check_not_an_input,
    check_table_output,
    deliver,
    fit_and_report,
    predict_and_deliver,
    read_nodes,
)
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
MaybeEdges = Annotated[Path | None, typer.Option(metavar="FILE", help="The edge table.")]
_GRAPHS = typer.Option(metavar="SOURCE", help="A TU zip or folder, a table of SMILES, or a table of graphs.")
MaybeGraphs = Annotated[Path | None, _GRAPHS]
StoreFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="What prepare wrote, in place of the tables.")]
Ids = Annotated[Path | None, typer.Option(metavar="FILE", help="A table of the nodes wanted. Default: all.")]
Model = Annotated[Path, typer.Argument(help="A file that fit saved.")]
ModelOutput = Annotated[Path | None, typer.Option("-o", "--output", metavar="MODEL", help="The file to save.")]
_TARGET = typer.Option(metavar="COL", help="The column to predict. Repeat it for several.")
Kind = Annotated[bool | None, typer.Option("--classification/--regression", help="Default: by the target's values.")]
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
@with_flags(reading=READING | COLUMNS, training=TRAINING | CLASSES | FOR_NODES)
def fit_nodes(
    *,
    edges: MaybeEdges = None,
    nodes: Nodes = None,
    store: StoreFolder = None,
    target: Annotated[list[str], _TARGET],
    split: Annotated[str | None, typer.Option(metavar="COL", help="A column of train, val and test.")] = None,
    output: ModelOutput = None,
    classification: Kind = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
    training: dict[str, Any],
) -> None:
    """Predict a column of the node table."""
    from vicinal.tasks.nodes import request_for
    from vicinal.training.team import under_torchrun

    check_model_output(output, edges, nodes)
    with under_torchrun(training.get("device")):
        data = read_nodes(edges, nodes, store, reading)
        if classification is None:
            classification = request_for(data, target, split)[0].suggests_classes()
        fit_and_report("Node", classification, training, (data, target, split), output, as_json)


@fit.command("graphs")
@with_flags(reading=SMILES | READING | COLUMNS, training=TRAINING | CLASSES | FOR_GRAPHS)
def fit_graphs(
    *,
    graphs: Annotated[Path, _GRAPHS],
    nodes: Nodes = None,
    edges: MaybeEdges = None,
    target: Annotated[list[str] | None, _TARGET] = None,
    split: Annotated[
        str | None, typer.Option(metavar="COL", help="A column of train, val and test; for molecules also 'scaffold'.")
    ] = None,
    output: ModelOutput = None,
    classification: Kind = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
    training: dict[str, Any],
) -> None:
    """Predict for whole graphs, such as molecules."""
    from vicinal.tasks.graphs import request_for

    check_model_output(output, graphs, edges, nodes)
    data = vicinal.read_graphs(graphs, nodes, edges, **reading)
    if classification is None:
        classification = request_for(data, target, split)[0].suggests_classes()
    fit_and_report("Graph", classification, training, (data, target, split), output, as_json)


@app.command()
@with_flags(reading=SMILES | READING, running=RUNNING)
def predict(
    model: Model,
    *,
    graphs: MaybeGraphs = None,
    edges: MaybeEdges = None,
    nodes: Nodes = None,
    store: StoreFolder = None,
    ids: Ids = None,
    output: Output = None,
    reading: dict[str, Any],
    running: dict[str, Any],
) -> None:
    """Predict with a saved model. Tables are read as they were in training, unless a flag says otherwise."""
    predict_and_deliver(model, graphs, nodes, edges, store, ids, output, reading, running)


@app.command()
@with_flags(reading=SMILES | READING, running=RUNNING)
def embed(
    model: Model,
    *,
    graphs: MaybeGraphs = None,
    edges: MaybeEdges = None,
    nodes: Nodes = None,
    store: StoreFolder = None,
    ids: Ids = None,
    level: Annotated[str | None, typer.Option(metavar="WHAT", help="For whole graphs: graphs or nodes.")] = None,
    output: Output = None,
    reading: dict[str, Any],
    running: dict[str, Any],
) -> None:
    """Write the vectors that a saved model computes for each node or graph."""
    predict_and_deliver(model, graphs, nodes, edges, store, ids, output, reading, running, level or "")


@app.command()
@with_flags(reading=READING | COLUMNS)
def prepare(
    *,
    edges: Annotated[
        list[str], typer.Option(metavar="PARTS", help="A file, folder or pattern. Repeat it for several.")
    ],
    nodes: Annotated[list[str] | None, typer.Option(metavar="PARTS", help="Likewise, for the node table.")] = None,
    store: Annotated[Path, typer.Option("-o", "--output", "--store", metavar="DIR", help="The folder to write.")],
    memory: Annotated[str, typer.Option(metavar="AMOUNT", help="Roughly the most to use.")] = "2GB",
    reading: dict[str, Any],
) -> None:
    """Turn tables that need not fit in memory into a store for fit and predict."""
    from vicinal.data.graph_data import stated_rules
    from vicinal.data.store.preparing import write_store
    from vicinal.memory import n_bytes

    print(
        *write_store(store, edges, nodes, stated_rules(**reading), n_bytes(memory)),
        f"wrote {store}",
        sep="\n",
        file=sys.stderr,
    )


@app.command()
@with_flags(reading=SMILES | READING | COLUMNS)
def inspect(
    model: Annotated[Path | None, typer.Argument(help="A file that fit saved.")] = None,
    *,
    graphs: MaybeGraphs = None,
    edges: MaybeEdges = None,
    nodes: Nodes = None,
    store: StoreFolder = None,
    target: Annotated[str | None, typer.Option(metavar="COL", help="A column whose labels to describe.")] = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
) -> None:
    """Describe a saved model, or a graph or a collection and how it is read."""
    if (model is None) == (edges is None and graphs is None and store is None):
        raise InputError("give either a model file, or --edges, --graphs or --store")
    from vicinal.tasks.facts import collection_facts, graph_facts, model_facts, store_facts

    if model:
        facts = model_facts(vicinal.load(model))
    elif store:
        facts = store_facts(read_nodes(edges, nodes, store, reading))
    elif graphs:
        facts = collection_facts(vicinal.read_graphs(graphs, nodes, edges, **reading))
    elif "smiles" in reading:
        raise InputError("--smiles goes with --graphs")
    else:
        facts = graph_facts(vicinal.read_graph(edges, nodes, **reading), target)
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
    check_table_output(output, edges, nodes)
    if "plot" in filtering:
        check_not_an_input(filtering["plot"], edges, nodes)
    deliver([vicinal.filter_columns(vicinal.read_graph(edges, nodes, **reading), **filtering)], output)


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
