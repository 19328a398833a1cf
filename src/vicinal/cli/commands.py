"""The program, and its smaller commands."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import vicinal
from vicinal.cli import fit_signals, flags
from vicinal.cli.demo import demo
from vicinal.cli.explain import explain
from vicinal.cli.fit import fit
from vicinal.cli.flags import COLUMNS, READING, with_flags
from vicinal.cli.options import (
    PLAIN,
    AsJson,
    Edges,
    MaybeEdges,
    MaybeGraphs,
    Nodes,
    Output,
    Plot,
    StoreFolder,
)
from vicinal.cli.predict import embed, predict
from vicinal.cli.printing import print_facts, print_json
from vicinal.cli.steps import check_not_an_input, check_table_output, deliver, read_nodes
from vicinal.errors import InputError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, **PLAIN)
fit.add_typer(fit_signals.fit)
app.add_typer(fit, name="fit")
app.command()(predict)
app.command()(embed)
app.command()(explain)
app.command()(demo)


def _show_version(asked: bool) -> None:
    if asked:
        print(vicinal.__version__)
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Graph convolutional networks that start from your tables. Try: vicinal demo"""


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
    from vicinal.data.rules import stated_rules
    from vicinal.data.store.preparing import write_store
    from vicinal.memory import n_bytes

    print(
        *write_store(store, edges, nodes, stated_rules(**reading), n_bytes(memory)),
        f"wrote {store}",
        sep="\n",
        file=sys.stderr,
    )


@app.command()
@with_flags(reading=flags.SMILES | flags.SIDES | READING | COLUMNS)
def inspect(
    model: Annotated[Path | None, typer.Argument(help="A file that fit saved.")] = None,
    *,
    graphs: MaybeGraphs = None,
    edges: MaybeEdges = None,
    nodes: Nodes = None,
    store: StoreFolder = None,
    target: Annotated[str | None, typer.Option(metavar="COL", help="A column whose labels to describe.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write a model's graph of sensors as an edge table."),
    ] = None,
    plot: Plot = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
) -> None:
    """Describe a saved model, or a graph or a collection and how it is read."""
    if (model is None) == (edges is None and graphs is None and store is None):
        raise InputError("give either a model file, or --edges, --graphs or --store")
    from vicinal.tasks.facts import collection_facts, graph_facts, model_facts, store_facts

    estimator = model and vicinal.load(model)
    if (output or plot) and not hasattr(type(estimator), "plot_graph"):
        raise InputError("-o and --plot are for the graph that a forecast, faults or signals model remembers")
    if estimator:
        check_table_output(output, model)
        facts = model_facts(estimator)
        if plot:
            estimator.plot_graph(plot)
        if output:
            deliver([estimator.edges_], output)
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
@with_flags(reading=READING | {"ignore": COLUMNS["ignore"]}, filtering=flags.FILTERING)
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
