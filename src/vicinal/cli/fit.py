"""The ``fit`` commands."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import vicinal
from vicinal.cli import flags
from vicinal.cli.flags import COLUMNS, READING, TRAINING, with_flags
from vicinal.cli.options import (
    PLAIN,
    AsJson,
    Edges,
    Graphs,
    Kind,
    MaybeEdges,
    MaybeTargets,
    ModelOutput,
    Nodes,
    Split,
    StoreFolder,
    Targets,
)
from vicinal.cli.printing import print_json, print_scores
from vicinal.cli.steps import check_model_output, read_nodes
from vicinal.errors import InputError

fit = typer.Typer(help="Train a model, score it and save it.", **PLAIN)


@fit.command("nodes")
@with_flags(reading=READING | COLUMNS, training=TRAINING | flags.CLASSES | flags.FOR_NODES)
def fit_nodes(
    *,
    edges: MaybeEdges = None,
    nodes: Nodes = None,
    store: StoreFolder = None,
    target: Targets,
    split: Split = None,
    output: ModelOutput = None,
    classification: Kind = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
    training: dict[str, Any],
) -> None:
    """Predict a column of the node table."""
    from vicinal.tasks.nodes.estimators import request_for
    from vicinal.training.team import under_torchrun

    check_model_output(output, edges, nodes)
    with under_torchrun(training.get("device")):
        data = read_nodes(edges, nodes, store, reading)
        if classification is None:
            classification = request_for(data, target, split)[0].suggests_classes()
        fit_and_report(
            estimator_for("Node", classification, training), training, (data, target, split), output, as_json
        )


@fit.command("graphs")
@with_flags(reading=flags.SMILES | READING | COLUMNS, training=TRAINING | flags.CLASSES | flags.FOR_GRAPHS)
def fit_graphs(
    *,
    graphs: Graphs,
    nodes: Nodes = None,
    edges: MaybeEdges = None,
    target: MaybeTargets = None,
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
    from vicinal.tasks.graphs.estimators import request_for

    check_model_output(output, graphs, edges, nodes)
    data = vicinal.read_graphs(graphs, nodes, edges, **reading)
    if classification is None:
        classification = request_for(data, target, split)[0].suggests_classes()
    fit_and_report(estimator_for("Graph", classification, training), training, (data, target, split), output, as_json)


@fit.command("links")
@with_flags(reading=flags.SIDES | READING | COLUMNS, training=TRAINING | flags.FOR_LINKS)
def fit_links(
    *,
    edges: Edges,
    nodes: Nodes = None,
    split: Split = None,
    time: Annotated[str | None, typer.Option(metavar="COL", help="Hold out the latest links by this column.")] = None,
    output: ModelOutput = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
    training: dict[str, Any],
) -> None:
    """Predict links that the graph does not have yet."""
    check_model_output(output, edges, nodes)
    data = vicinal.read_graph(edges, nodes, **reading)
    fit_and_report(vicinal.LinkPredictor, training, (data,), output, as_json, split=split, time=time)


@fit.command("edges")
@with_flags(reading=flags.SIDES | READING | COLUMNS, training=TRAINING | flags.CLASSES | flags.FOR_EDGES)
def fit_edges(
    *,
    edges: Edges,
    nodes: Nodes = None,
    target: Targets,
    split: Split = None,
    output: ModelOutput = None,
    classification: Kind = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
    training: dict[str, Any],
) -> None:
    """Predict a column of the edge table."""
    from vicinal.data.table import folded
    from vicinal.tasks.pairs.edges import request_for

    check_model_output(output, edges, nodes)
    as_weight = [name for name in target if folded(name) == "weight"]  # its gaps are then no error
    reading["ignore"] = [*reading.get("ignore", []), *as_weight] or None
    data = vicinal.read_graph(edges, nodes, **reading)
    if classification is None:
        classification = request_for(data, target, split)[1].suggests_classes()
    fit_and_report(estimator_for("Edge", classification, training), training, (data, target, split), output, as_json)


def estimator_for(level: str, classification: bool, training: dict[str, Any]) -> Any:
    if "class_weight" in training and not classification:
        raise InputError("--class-weight applies only to classification")
    return getattr(vicinal, level + ("Classifier" if classification else "Regressor"))


def fit_and_report(
    kind: Any,
    training: dict[str, Any],
    arguments: tuple[Any, ...],
    output: Path | None,
    as_json: bool,
    **keywords: Any,
) -> None:
    """The checkpoint goes once the model is saved. After Ctrl-C the best model so far is saved, and it stays."""
    from vicinal.training.team import leads_its_machine

    is_ours = output is not None and "checkpoint" not in training and (output.is_file() or not output.exists())
    own = {"checkpoint": Path(f"{output}.checkpoint")} if is_ours else {}
    model = kind(**training, **own)
    model.verbose, was_stopped = model.verbose and leads_its_machine(), False
    try:
        model.fit(*arguments, **keywords)
    except KeyboardInterrupt:
        if not hasattr(model, "fitted_"):
            raise
        was_stopped = True
    if leads_its_machine():
        if output is not None:
            model.save(output)
        if own and not was_stopped:
            own["checkpoint"].unlink(missing_ok=True)
        (print_json if as_json else print_scores)(model.scores_)
    if model.verbose:
        saved = "nothing saved; -o names a model file" if output is None else f"saved {output}"
        print(saved + "; --resume goes on from here" * (was_stopped and model.checkpoint is not None), file=sys.stderr)
    if was_stopped:
        sys.exit(130)
