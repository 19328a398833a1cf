"""Steps that several commands share."""

import sys
from pathlib import Path
from typing import Any

import vicinal
from vicinal.cli.printing import print_json, print_scores
from vicinal.errors import InputError


def check_not_an_input(output: Path, *inputs: Path | None) -> None:
    if output.is_file() and any(path is not None and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"writing {output} would overwrite an input")


def check_table_output(output: Path | None, *inputs: Path | None) -> None:
    from vicinal.data.write import check_output

    if output is not None:
        check_not_an_input(output, *inputs)
        check_output(output)


def deliver(frame: Any, output: Path | None) -> None:
    from vicinal.data.write import write_table

    if output is None:
        print(frame.write_csv(), end="")
    else:
        write_table(frame, output)
        print(f"wrote {frame.height:,} rows to {output}", file=sys.stderr)


def check_model_output(output: Path | None, *inputs: Path | None) -> None:
    from vicinal.storage import check_writable

    if output is not None:
        check_not_an_input(output, *inputs)
        check_writable(output)


def new_estimator(level: str, classification: bool, training: dict[str, Any]) -> Any:
    if "class_weight" in training and not classification:
        raise InputError("--class-weight applies only to classification")
    return getattr(vicinal, level + ("Classifier" if classification else "Regressor"))(**training)


def report(model: Any, output: Path | None, as_json: bool) -> None:
    if output is not None:
        model.save(output)
    (print_json if as_json else print_scores)(model.scores_)
    if model.verbose:
        print("nothing saved; -o names a model file" if output is None else f"saved {output}", file=sys.stderr)


def read_for(model: Any, graphs: Path | None, nodes: Path | None, edges: Path | None, reading: dict[str, Any]) -> Any:
    """The inputs, read as the model's training data were."""
    from vicinal.data.graph_data import read_tables
    from vicinal.data.graphs.reading import read_source
    from vicinal.data.rules import Rules
    from vicinal.tasks.graphs import GraphEstimator

    data: Any
    if isinstance(model, GraphEstimator):
        if graphs is None:
            raise InputError("this model predicts for whole graphs; give them with --graphs")
        data = read_source(graphs, nodes, edges, Rules(**reading), model.fitted_.rules)
    elif graphs is not None or edges is None:
        raise InputError("this model predicts for nodes; give --edges, and --nodes if it had them, but not --graphs")
    else:
        data = read_tables(edges, nodes, Rules(**reading), model.fitted_.rules)
    print(*data.summary(), sep="\n", file=sys.stderr)
    return data
