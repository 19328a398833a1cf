"""The ``predict`` and ``embed`` commands. Inputs are read as the model's training data were."""

import sys
from collections.abc import Iterator
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer

import vicinal
from vicinal.cli import flags
from vicinal.cli.flags import COLUMNS, READING, TRAINING, with_flags
from vicinal.cli.options import (
    Ids,
    MaybeEdges,
    MaybeGraphs,
    MaybeSignals,
    ModelFile,
    Nodes,
    Output,
    Plot,
    StoreFolder,
)
from vicinal.cli.steps import applying, check_model_output, check_table_output, deliver, read_for, read_nodes, refuse
from vicinal.errors import InputError

_MODEL = typer.Argument(metavar="MODEL", help="A file that fit saved.")
_LAYOUT = {
    name: (kind, placeholder, "As in fit. The model uses the graph that it remembers.")
    for name, (kind, placeholder, _) in flags.LAYOUT.items()
    if name != "edges"
}


@with_flags(reading=flags.SMILES | flags.SIDES | flags.TIME | READING, layout=_LAYOUT, running=flags.RUNNING)
def predict(
    model: ModelFile,
    *,
    graphs: MaybeGraphs = None,
    edges: MaybeEdges = None,
    nodes: Nodes = None,
    store: StoreFolder = None,
    signals: MaybeSignals = None,
    ids: Ids = None,
    rolling: Annotated[bool | None, typer.Option(help="For forecasts: from every origin, not only the last.")] = None,
    interval: Annotated[
        float | None, typer.Option(metavar="SHARE", help="For forecasts: add the ends of an interval, such as 0.9.")
    ] = None,
    plot: Plot = None,
    pairs: Annotated[Path | None, typer.Option(metavar="FILE", help="For links: sources and targets to score.")] = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="For links: each node's best new ones. Default: 10.")
    ] = None,
    output: Output = None,
    reading: dict[str, Any],
    layout: dict[str, Any],
    running: dict[str, Any],
) -> None:
    """Predict with a saved model. Tables are read as they were in training, unless a flag says otherwise."""
    check_table_output(output, graphs, edges, nodes, signals, ids, pairs, model)
    estimator = vicinal.load(model).set_params(**running)
    refuse({} if signals else layout, "goes with --signals")
    if signals and (layout or edges):
        print("the model uses the graph that it was trained with", file=sys.stderr)
    method = getattr(estimator, "predict_pieces", estimator.predict)
    options = {"ids": ids, "pairs": pairs, "top": top, "rolling": rolling, "interval": interval}
    inputs = {"graphs": graphs, "nodes": nodes, "edges": edges, "store": store, "signals": signals}
    with applying(model):
        _run(estimator, method, inputs, reading, output, plot, **options)


@with_flags(reading=flags.SMILES | flags.SIDES | READING | COLUMNS, training=TRAINING | flags.FOR_EMBEDDING)
def embed(
    path: Annotated[Path | None, _MODEL] = None,
    *,
    graphs: MaybeGraphs = None,
    edges: MaybeEdges = None,
    nodes: Nodes = None,
    store: StoreFolder = None,
    ids: Ids = None,
    level: Annotated[str | None, typer.Option(metavar="WHAT", help="For whole graphs: graphs or nodes.")] = None,
    output: Output = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Keep what was learned, for new nodes.")] = None,
    reading: dict[str, Any],
    training: dict[str, Any],
) -> None:
    """Write a saved model's vectors for each node or graph. Without a model, learn them from random walks."""
    check_table_output(output, graphs, edges, nodes, ids, path)
    if path is None:
        refuse(
            {"graphs": graphs, "store": store, "ids": ids, "level": level, "smiles": reading.get("smiles")},
            "needs a saved model",
        )
        check_model_output(save, edges, nodes)
        data = read_nodes(edges, nodes, None, reading)
        embedder = vicinal.NodeEmbedder(**training).fit(data)
        if save is not None:
            embedder.save(save)
        return deliver([embedder.embed(data)], output)
    running = {name: training.pop(name) for name in flags.RUNNING if name in training}
    refuse({**training, "save": save}, "is for learning vectors, and this model has been trained")
    estimator = vicinal.load(path).set_params(**running)
    if not hasattr(estimator, "embed"):
        raise InputError(f"{type(estimator).__name__} has no vectors to write")
    method = partial(estimator.predict_pieces, embedding=True) if hasattr(estimator, "inductive") else estimator.embed
    inputs = {"graphs": graphs, "nodes": nodes, "edges": edges, "store": store}
    with applying(path):
        _run(
            estimator,
            method,
            inputs,
            reading,
            output,
            ids=ids,
            level=None if level == "nodes" and not graphs else level,
        )


def _run(
    estimator: Any,
    method: Any,
    inputs: dict[str, Any],
    reading: dict[str, Any],
    output: Path | None,
    plot: Path | None = None,
    **options: Any,
) -> None:
    from vicinal.report.figures import check_picture

    takes, does_not_apply = signature(method).parameters, f"does not apply to a {type(estimator).__name__}"
    refuse({name: value for name, value in options.items() if name not in takes}, does_not_apply)
    refuse({"plot": None if hasattr(estimator, "plot") else plot}, does_not_apply)
    if plot is not None:
        check_picture(plot)
    data = read_for(estimator, reading, **inputs)
    given = {name: value for name, value in options.items() if value is not None}
    if "ids" in given:
        given["ids"] = _wanted(given["ids"], estimator.fitted_.rules)
    result = method(data, **given)
    deliver(result if isinstance(result, Iterator) else [result], output)
    if plot is not None:
        estimator.set_params(verbose=False).plot(data, plot)
        print(f"drew {plot}", file=sys.stderr)


def _wanted(path: Path, rules: Any) -> Any:
    """A list of ids has a header only if that names the id column."""
    from vicinal.data.rules import Rules
    from vicinal.data.sources import open_table
    from vicinal.data.table import folded

    known = {"id", folded(rules.id or "id")}
    table = open_table(
        path, "id", Rules(encoding=rules.encoding), lambda row, _: len(row) > 1 or folded(row[0]) in known
    )
    return table.column(table.find(rules.id, "id") or table.frame.columns[0])
