"""Steps that several commands share."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import vicinal
from vicinal.cli.flags import COLUMNS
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


def deliver(frames: Iterable[Any], output: Path | None) -> None:
    from vicinal.data.write import write_table

    heights: list[int] = []
    if output is None:
        for at, frame in enumerate(frames):
            print(frame.write_csv(include_header=not at), end="")
    else:
        write_table((heights.append(frame.height) or frame for frame in frames), output)  # type: ignore[func-returns-value]
        print(f"wrote {sum(heights):,} rows to {output}", file=sys.stderr)


def check_model_output(output: Path | None, *inputs: Path | None) -> None:
    from vicinal.storage import check_writable

    if output is not None:
        check_not_an_input(output, *inputs)
        check_writable(output)


def fit_and_report(
    level: str,
    classification: bool,
    training: dict[str, Any],
    arguments: tuple[Any, ...],
    output: Path | None,
    as_json: bool,
) -> None:
    """The checkpoint goes once the model is saved. After Ctrl-C the best model so far is saved, and it stays."""
    from vicinal.training.team import leads_its_machine

    if "class_weight" in training and not classification:
        raise InputError("--class-weight applies only to classification")
    is_ours = output is not None and "checkpoint" not in training and (output.is_file() or not output.exists())
    own = {"checkpoint": Path(f"{output}.checkpoint")} if is_ours else {}
    model = getattr(vicinal, level + ("Classifier" if classification else "Regressor"))(**training, **own)
    model.verbose, was_stopped = model.verbose and leads_its_machine(), False
    try:
        model.fit(*arguments)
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


def read_nodes(
    edges: Path | None, nodes: Path | None, store: Path | None, reading: dict[str, Any], habits: Any = None
) -> Any:
    from vicinal.data.graph_data import read_tables, stated_rules

    if (edges is None) == (store is None) or (store and nodes):
        raise InputError("give --edges, with --nodes if there is a node table; or else --store")
    if store is None:
        return read_tables(edges, nodes, stated_rules(**reading), habits)
    for flag in reading.keys() - {*COLUMNS, "date_format"}:
        raise InputError(f"--{flag.replace('_', '-')} goes with vicinal prepare: a store has been read already")
    return vicinal.open_store(store, **reading)


def predict_and_deliver(
    path: Path,
    graphs: Path | None,
    nodes: Path | None,
    edges: Path | None,
    store: Path | None,
    ids: Path | None,
    output: Path | None,
    reading: dict[str, Any],
    running: dict[str, Any],
    level: str | None = None,
) -> None:
    """The inputs are read as the model's training data were. With a ``level``, even an empty one, it embeds."""
    from vicinal.data.graph_data import stated_rules
    from vicinal.data.graphs.reading import read_source
    from vicinal.tasks.graphs import GraphEstimator

    check_table_output(output, graphs, edges, nodes, ids, path)
    model = vicinal.load(path).set_params(**running)
    if isinstance(model, GraphEstimator):
        if graphs is None or store or ids:
            raise InputError("this model predicts for whole graphs; give them with --graphs, and no --store or --ids")
        data = read_source(graphs, nodes, edges, stated_rules(**reading), model.fitted_.rules)
        print(*data.summary(), sep="\n", file=sys.stderr)
        return deliver([model.predict(data) if level is None else model.embed(data, level or "graphs")], output)
    if graphs is not None or level not in (None, "", "nodes"):
        raise InputError("this model predicts for nodes, not for whole graphs")
    data = read_nodes(edges, nodes, store, reading, model.fitted_.rules)
    print(*data.summary(), sep="\n", file=sys.stderr)
    deliver(model.predict_pieces(data, ids and _wanted(ids, model.fitted_.rules), embedding=level is not None), output)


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
