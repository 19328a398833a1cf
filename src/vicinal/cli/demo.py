"""The ``demo`` command: generated tables, and the commands that a user would run on them."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from vicinal.errors import InputError, check_choice

Run = Callable[..., None]


def demo(
    context: typer.Context,
    name: Annotated[
        str, typer.Argument(help="network: find faulty computers. factory: find a drifting sensor.")
    ] = "network",
    folder: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Where to write.")] = Path(
        "vicinal-demo"
    ),
) -> None:
    """Generate synthetic tables, then fit and predict on them."""
    check_choice("the demo", name, _DEMOS)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error

    def run(*command: str) -> None:
        print(f"\n$ vicinal {shlex.join(command)}", flush=True)
        context.find_root().command.main(command, standalone_mode=False)

    _DEMOS[name](lambda name: str(folder / f"synthetic_{name}"), run)


def _written(path: Callable[[str], str], what: str, **tables: Any) -> list[str]:
    from vicinal.data.write import write_table

    paths = [path(f"{name}.csv") for name in tables]
    for table, each in zip(tables.values(), paths, strict=True):
        write_table(table, each)
    print(f"Wrote {', '.join(paths)}.\nThey are synthetic: {what}.")
    return paths


def _network(path: Callable[[str], str], run: Run) -> None:
    from vicinal.data.synthetic import computer_network

    machines, links = computer_network()
    nodes, edges = _written(
        path, "a generated computer network with some faulty machines", machines=machines, links=links
    )
    tables, model, predictions = ["--nodes", nodes, "--edges", edges], path("faults.vicinal"), path("predictions.csv")
    run("fit", "nodes", *tables, "--target", "status", "-o", model)
    run("predict", model, *tables, "-o", predictions)
    print("", *Path(predictions).read_text().splitlines()[:6], sep="\n")


def _factory(path: Callable[[str], str], run: Run) -> None:
    import polars as pl

    from vicinal.data.synthetic import DRIFTING, factory, factory_pipes

    readings, start, onset = factory(6600, drift_from=6300), 6000, 6300
    tables = {"normal": readings[:start], "today": readings[start:], "pipes": factory_pipes()}
    normal, today, pipes = _written(path, "two simulated vessels, of which the first feeds the second", **tables)
    print(f"Today, from {readings['time'][onset]}, the sensor {DRIFTING} slowly drifts.")
    model, alarms = path("factory.vicinal"), path("alarms.csv")
    run("fit", "faults", "--signals", normal, "--edges", pipes, "--directed", "-o", model)
    run("predict", model, "--signals", today, "-o", alarms, "--plot", path("alarms.png"))
    found = pl.read_csv(alarms, try_parse_dates=True)
    before, after = found[: onset - start].filter("alarm"), found[onset - start :].filter("alarm")
    print(
        f"\n{len(before)} false alarms in the {onset - start} steps before the drift, and {len(after)} alarms in the "
        f"{len(readings) - onset} since."
    )
    if len(after):
        print(f"The first came at {after['time'][0]}. The sensor named most often is {after['sensor'].mode()[0]}.")


_DEMOS = {"network": _network, "factory": _factory}
