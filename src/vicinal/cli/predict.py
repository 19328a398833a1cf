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
    Nodes,
    Output,
    StoreFolder,
)
from vicinal.cli.steps import check_model_output, check_table_output, deliver, read_nodes
from vicinal.errors import InputError

_MODEL = typer.Argument(metavar="MODEL", help="A file that fit saved.")


@with_flags(reading=flags.SMILES | flags.SIDES | READING, running=flags.RUNNING)
def predict(
    model: Annotated[Path, _MODEL],
    *,
    graphs: MaybeGraphs = None,
    edges: MaybeEdges = None,
    nodes: Nodes = None,
    store: StoreFolder = None,
    ids: Ids = None,
    pairs: Annotated[Path | None, typer.Option(metavar="FILE", help="For links: sources and targets to score.")] = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="For links: each node's best new ones. Default: 10.")
    ] = None,
    output: Output = None,
    reading: dict[str, Any],
    running: dict[str, Any],
) -> None:
    """Predict with a saved model. Tables are read as they were in training, unless a flag says otherwise."""
    check_table_output(output, graphs, edges, nodes, ids, pairs, model)
    estimator = vicinal.load(model).set_params(**running)
    method = getattr(estimator, "predict_pieces", estimator.predict)
    _run(estimator, method, (graphs, nodes, edges, store), reading, output, ids=ids, pairs=pairs, top=top)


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
        _refuse(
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
    _refuse({**training, "save": save}, "is for learning vectors, and this model has been trained")
    estimator = vicinal.load(path).set_params(**running)
    if not hasattr(estimator, "embed"):
        raise InputError(f"{type(estimator).__name__} has no vectors to write")
    method = partial(estimator.predict_pieces, embedding=True) if hasattr(estimator, "inductive") else estimator.embed
    _run(
        estimator,
        method,
        (graphs, nodes, edges, store),
        reading,
        output,
        ids=ids,
        level=None if level == "nodes" and not graphs else level,
    )


def _refuse(given: dict[str, Any], why: str) -> None:
    for flag in (flag for flag, value in given.items() if value is not None):
        raise InputError(f"--{flag.replace('_', '-')} {why}")


def _run(
    estimator: Any, method: Any, inputs: tuple[Any, ...], reading: dict[str, Any], output: Path | None, **options: Any
) -> None:
    from vicinal.data.graphs.reading import read_source
    from vicinal.data.rules import stated_rules
    from vicinal.tasks.graphs.estimators import GraphEstimator

    (graphs, nodes, edges, store), rules = inputs, estimator.fitted_.rules
    takes, does_not_apply = signature(method).parameters, f"does not apply to a {type(estimator).__name__}"
    _refuse({name: value for name, value in options.items() if name not in takes}, does_not_apply)
    _refuse({"store": None if hasattr(estimator, "inductive") else store}, does_not_apply)
    if isinstance(estimator, GraphEstimator):
        if graphs is None:
            raise InputError("this model predicts for whole graphs; give them with --graphs")
        data = read_source(graphs, nodes, edges, stated_rules(**reading), rules)
    else:
        _refuse({"graphs": graphs}, does_not_apply)
        data = read_nodes(edges, nodes, store, reading, rules)
    print(*data.summary(), sep="\n", file=sys.stderr)
    given = {
        name: _wanted(value, rules) if name == "ids" else value for name, value in options.items() if value is not None
    }
    result = method(data, **given)
    deliver(result if isinstance(result, Iterator) else [result], output)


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
