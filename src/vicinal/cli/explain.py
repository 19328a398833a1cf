"""The ``explain`` command."""

from typing import Annotated, Any

import typer

import vicinal
from vicinal.cli import flags
from vicinal.cli.flags import READING, with_flags
from vicinal.cli.options import AsJson, MaybeEdges, MaybeGraphs, ModelFile, Nodes, Output, Plot
from vicinal.cli.printing import print_json
from vicinal.cli.steps import applying, check_table_output, deliver, read_for, refuse
from vicinal.errors import InputError


@with_flags(reading=flags.SMILES | flags.SIDES | READING)
def explain(
    model: ModelFile,
    *,
    node: Annotated[str | None, typer.Option(metavar="ID", help="The node to explain.")] = None,
    link: Annotated[tuple[str, str] | None, typer.Option(metavar="SOURCE TARGET", help="The pair to explain.")] = None,
    graph: Annotated[str | None, typer.Option(metavar="ID", help="The whole graph to explain.")] = None,
    graphs: MaybeGraphs = None,
    edges: MaybeEdges = None,
    nodes: Nodes = None,
    target: Annotated[str | None, typer.Option(metavar="COL", help="Of several targets. Default: the first.")] = None,
    top: Annotated[int, typer.Option(metavar="K", help="How many columns, and how many nodes.")] = 10,
    output: Output = None,
    plot: Plot = None,
    as_json: AsJson = False,
    reading: dict[str, Any],
) -> None:
    """Rank the columns and the neighbours that drove one prediction."""
    from vicinal.report.figures import check_picture

    check_table_output(output, model, graphs, edges, nodes)
    if plot is not None:
        check_picture(plot)
    estimator, asked = vicinal.load(model), {"node": node, "link": link, "graph": graph}
    kind = type(estimator).__name__
    if not hasattr(estimator, "explain"):
        raise InputError(f"explain is for models of nodes, links and whole graphs, not a {kind}")
    flag = next(name for name in asked if kind.lower().startswith(name))
    if (subject := asked.pop(flag)) is None:
        raise InputError(f"say what this {kind} is to explain, with --{flag}")
    refuse(asked | {"target": target if link else None}, f"does not apply to a {kind}")
    with applying(model):
        data = read_for(estimator, reading, graphs=graphs, nodes=nodes, edges=edges)
        keywords = {"target": target} if target else {}
        effects = estimator.explain(data, *(link or [subject]), top=top, plot=plot, **keywords)
    if as_json:
        print_json({"effects": effects.to_dicts()})
    if output is not None or not as_json:
        deliver([effects], output)
