"""Steps that several commands share."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import vicinal
from vicinal.cli.flags import COLUMNS
from vicinal.errors import InputError, ModelFileError, VicinalError


def check_not_an_input(output: Path, *inputs: Path | None) -> None:
    if output.is_file() and any(path is not None and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"writing {output} would overwrite an input")


def check_table_output(output: Path | None, *inputs: Path | None) -> None:
    from vicinal.data.write import check_output

    if output is not None:
        check_not_an_input(output, *inputs)
        check_output(output)


def deliver(frames: Iterable[Any], output: Path | None) -> None:
    from vicinal.data.write import csv_text, write_table

    heights: list[int] = []
    if output is None:
        for at, frame in enumerate(frames):
            print(csv_text(frame, not at), end="")
    else:
        write_table((heights.append(frame.height) or frame for frame in frames), output)  # type: ignore[func-returns-value]
        print(f"wrote {sum(heights):,} rows to {output}", file=sys.stderr)


def check_model_output(output: Path | None, *inputs: Path | None) -> None:
    from vicinal.storage import check_writable

    if output is not None:
        check_not_an_input(output, *inputs)
        check_writable(output)


def read_nodes(
    edges: Path | None, nodes: Path | None, store: Path | None, reading: dict[str, Any], habits: Any = None
) -> Any:
    from vicinal.data.reading import read_tables
    from vicinal.data.rules import stated_rules

    if (edges is None) == (store is None) or (store and nodes):
        raise InputError("give --edges, with --nodes if there is a node table; or else --store")
    if store is None:
        return read_tables(edges, nodes, stated_rules(**reading), habits)
    for flag in reading.keys() - {*COLUMNS, "date_format"}:
        raise InputError(f"--{flag.replace('_', '-')} goes with vicinal prepare: a store has been read already")
    return vicinal.open_store(store, **reading)


def refuse(given: dict[str, Any], why: str) -> None:
    for flag in (flag for flag, value in given.items() if value is not None):
        raise InputError(f"--{flag.replace('_', '-')} {why}")


@contextmanager
def applying(model: Path) -> Iterator[None]:
    """A file can match its checksum and still hold parts that do not fit together, which shows only in use."""
    try:
        yield
    except (VicinalError, OSError):
        raise
    except Exception as error:
        raise ModelFileError(
            f"{model} could not be applied: {error!r}. Unless another program wrote that file, "
            "this is a fault in vicinal; calling it from Python shows where"
        ) from error


def read_for(estimator: Any, reading: dict[str, Any], **inputs: Path | None) -> Any:
    """The input of a saved model, read as its training data were."""
    from vicinal.data.graphs.reading import read_source
    from vicinal.data.rules import stated_rules
    from vicinal.data.signals.signal_data import read_signal_tables

    rules, does_not_apply = estimator.fitted_.rules, f"does not apply to a {type(estimator).__name__}"
    nodes, edges, store = (inputs.get(name) for name in ("nodes", "edges", "store"))
    own = estimator.input_flag
    if own and inputs.get(own) is None:
        raise InputError(
            f"this model predicts for {'whole graphs' if own == 'graphs' else own}; give them with --{own}"
        )
    refuse({name: inputs.get(name) for name in ("signals", "graphs") if name != own}, does_not_apply)
    refuse({"store": None if hasattr(estimator, "inductive") else store}, does_not_apply)
    data: Any
    if own == "signals":
        refuse({"nodes": nodes}, does_not_apply)
        data = read_signal_tables(inputs[own], stated_rules(**reading), rules)
    elif own == "graphs":
        data = read_source(inputs[own], nodes, edges, stated_rules(**reading), rules)
    else:
        data = read_nodes(edges, nodes, store, reading, rules)
    print(*data.summary(), sep="\n", file=sys.stderr)
    return data
