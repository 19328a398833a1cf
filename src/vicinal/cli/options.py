"""Options that several commands declare alike."""

from pathlib import Path
from typing import Annotated, Any

import typer

PLAIN: dict[str, Any] = {"rich_markup_mode": None, "no_args_is_help": True}

_EDGES = "The edge table: CSV, Parquet or a workbook. Or a GraphML, GEXF, GML or Matrix Market file."
Edges = Annotated[Path, typer.Option(metavar="FILE", help=_EDGES)]
Nodes = Annotated[Path | None, typer.Option(metavar="FILE", help="The node table: an id and other columns.")]
Output = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="FILE", help=".csv, .tsv, .parquet, .jsonl or .xlsx. Default: print CSV."),
]
MaybeEdges = Annotated[Path | None, typer.Option(metavar="FILE", help=_EDGES)]
_GRAPHS = typer.Option(metavar="SOURCE", help="A TU zip or folder, a table of SMILES, or a table of graphs.")
_SIGNALS = typer.Option(metavar="FILE", help="A table with a column for each sensor.")
Signals = Annotated[Path, _SIGNALS]
MaybeSignals = Annotated[Path | None, _SIGNALS]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="A picture to draw: .png, .svg or .pdf.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit saved.")]
MaybeGraphs = Annotated[Path | None, _GRAPHS]
StoreFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="What prepare wrote, in place of the tables.")]
Ids = Annotated[Path | None, typer.Option(metavar="FILE", help="A table of the nodes wanted. Default: all.")]
ModelOutput = Annotated[Path | None, typer.Option("-o", "--output", metavar="MODEL", help="The file to save.")]
_TARGET = typer.Option(metavar="COL", help="The column to predict. Repeat it for several.")
Kind = Annotated[bool | None, typer.Option("--classification/--regression", help="Default: by the target's values.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Graphs = Annotated[Path, _GRAPHS]
Targets = Annotated[list[str], _TARGET]
MaybeTargets = Annotated[list[str] | None, _TARGET]
Split = Annotated[str | None, typer.Option(metavar="COL", help="A column of train, val and test.")]
