"""Groups of flags that several commands share. Each flag is a keyword of the same name in Python."""

import inspect
import json
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from vicinal.errors import InputError

Group: TypeAlias = dict[str, tuple[Any, str, str]]  # name: type, placeholder, help

READING: Group = {
    "directed": (bool, "", "Whether messages flow only from source to target. Default: undirected."),
    "id": (str, "COL", "The node table's ids. Default: 'id', else its first column."),
    "edge_source": (str, "COL", "Default: source, from or src, else the first column."),
    "edge_target": (str, "COL", "Default: target, to or dst, else the second column."),
    "weight": (str, "COL", "The edges' weights. Default: a column named 'weight'."),
    "merge": (str, "HOW", "How one pair's weights combine: auto, sum, mean, max or min."),
    "unknown_nodes": (str, "WHAT", "For an edge to an id that the node table lacks: error, add or drop."),
    "sep": (str, "CHAR", "The separator of text files: one character, 'tab' or 'space'."),
    "header": (bool, "", "Whether text files start with a header."),
    "decimal": (str, "CHAR", "The decimal mark: '.' or ','."),
    "encoding": (str, "NAME", "The encoding of text files. Default: UTF-8."),
    "date_format": (str, "FORMAT", "Such as %d/%m/%Y, for dates that can be read in two ways."),
}
COLUMNS: Group = {
    "ignore": (list[str], "COL", "A column to leave out. Repeat the flag for several."),
    "keep": (list[str], "COL", "A column to use although it looks like an identifier."),
    "categorical": (list[str], "COL", "A column of numbers to treat as categories."),
    "numeric": (list[str], "COL", "A column to treat as numbers; any word in it is then a missing value."),
    "text": (list[str], "COL", "A column to treat as free text."),
    "date": (list[str], "COL", "A column to treat as dates; see --date-format."),
}
TRAINING: Group = {
    "model": (str, "NAME", "auto (the default), gcn, sage... A wrong name lists them all."),
    "effort": (str, "LEVEL", "How much auto tries: low, normal (the default) or high."),
    "report": (Path, "FILE.html", "Write one page on the data, the scores and the training."),
    "hidden": (int, "N", "The width of the hidden layers."),
    "layers": (int, "N", "The number of graph layers."),
    "dropout": (float, "RATE", "The dropout rate."),
    "skip": (bool, "", "Whether layers have a skip connection."),
    "norm": (str, "KIND", "Normalisation in each layer: layer, batch or none."),
    "options": (list[str], "KEY=VALUE", "A keyword of the model's convolution, such as normalize=true."),
    "learning_rate": (float, "RATE", "Adam's step size."),
    "weight_decay": (float, "RATE", "The L2 penalty."),
    "epochs": (int, "N", "The most epochs to train."),
    "patience": (str, "N", "Epochs without improvement before stopping; 'none' runs them all."),
    "metric": (str, "NAME", "What early stopping watches. Default: one that suits the target."),
    "refit": (bool, "", "Once scored, train again on every label."),
    "baselines": (bool, "", "Whether to score the trivial guess and a model without the graph. Default: yes."),
    "seed": (int, "N", "The same seed gives the same model. Default: 0."),
    "device": (str, "NAME", "cpu, cuda or auto (the default)."),
    "precision": (str, "TYPE", "float32 (the default) or bfloat16, for training."),
    "checkpoint": (Path, "FILE", "Where a long run saves as it goes. Default: MODEL.checkpoint."),
    "checkpoint_every": (float, "SECONDS", "The least time between checkpoints. Default: 10."),
    "resume": (bool, "", "Go on from the checkpoint of a run that was stopped."),
    "verbose": (bool, "", "Whether to print what was inferred, and progress. Default: yes."),
}
SMILES: Group = {"smiles": (str, "COL", "The column of SMILES. Default: one named like that.")}
CLASSES: Group = {"class_weight": (str, "HOW", "'balanced' favours rare classes.")}
ON_ONE_GRAPH: Group = {
    "graph_features": (str, "KIND", "auto (the default), none, structure or communities."),
    "memory": (str, "AMOUNT", "Such as 4GB. Past it, work goes in samples or chunks."),
    "batch_size": (int, "N", "Nodes or pairs in a training step. It asks for sampled training."),
    "fanouts": (str, "N,N...", "Neighbours to sample at each hop, such as 15,10,5; 'all' takes all."),
    "sampler": (str, "NAME", "neighbours, weighted, layers or subgraph."),
}
RUNNING: Group = {"device": TRAINING["device"], "memory": ON_ONE_GRAPH["memory"]}
SIDES: Group = {"bipartite": (bool, "", "Whether sources and targets have ids of their own, as users and items do.")}
FOR_NODES: Group = ON_ONE_GRAPH | {"inductive": (bool, "", "Hide the held-out nodes and their edges from training.")}
FOR_EDGES: Group = ON_ONE_GRAPH | {"known_labels": (bool, "", "Whether other edges' labels are inputs. Default: yes.")}
FOR_EMBEDDING: Group = ON_ONE_GRAPH | {"dimensions": (int, "N", "The length of a node's vector.")}
FOR_LINKS: Group = FOR_EMBEDDING | {
    "decoder": (str, "KIND", "dot, mlp, or neighbours: an MLP that also sees the paths between the two nodes."),
    "negatives": (int, "N", "Unlinked pairs to train on for each link."),
    "val_share": (float, "SHARE", "Of the links, to validate on. Default: 0.05."),
    "test_share": (float, "SHARE", "Of the links, to test on. Default: 0.1."),
    "recall_at": (int, "K", "The K of recall@K. Default: 10."),
}
FOR_GRAPHS: Group = {
    "cv": (int, "K", "Score by K-fold cross-validation, then train on every label."),
    "readout": (str, "KIND", "sum, mean, max, attention, sum+mean, sum+max or sum+mean+max."),
    "batch_size": (int, "N", "Graphs in a training step."),
}
TIME: Group = {"time": (str, "COL", "The column of dates or numbers. Default: one named so, or that holds dates.")}
LAYOUT: Group = {
    "edges": (Path, "FILE", "Which sensors are joined. Without this or the next three, a graph is learned."),
    "adjacency": (Path, "FILE", "A square matrix whose rows are sources."),
    "coordinates": (Path, "FILE", "Each sensor's latitude and longitude, or x and y."),
    "grid": (str, "HxW", "The columns are pixels in reading order."),
    "distance": (str, "COL", "A column of --edges that holds lengths, to turn into affinities."),
}
ON_SIGNALS: Group = {
    "learn_graph": (str, "HOW", "auto (the default), kernel, self-tuning, lagged, partial or embeddings."),
    "neighbours": (int, "K", "For a learned graph, coordinates or a grid. Default: 8."),
    "batch_size": (int, "N", "Windows or samples in a training step."),
}
FOR_FORECASTS: Group = {
    "horizon": (int, "H", "The steps ahead. Default: 1."),
    "window": (int, "N", "The steps to look back. Default: 12 or the horizon, and a season before."),
    "season": (int, "N", "The steps in a season. Default: found in the training rows."),
    "val_share": (float, "SHARE", "Of the steps, to validate on. Default: 0.1."),
    "test_share": (float, "SHARE", "Of the steps, the last, to test on. Default: 0.2."),
} | ON_SIGNALS
FOR_FAULTS: Group = {"false_alarm_rate": (float, "SHARE", "Of normal steps. Default: 0.01.")} | ON_SIGNALS
FILTERING: Group = {
    "columns": (list[str], "COL", "A column to filter. Repeat the flag for several. Default: every numeric one."),
    "filter": (str, "NAME", "tikhonov (the default), heat, low-pass, high-pass, band-pass or wavelet."),
    "strength": (float, "X", "Tikhonov's weight on smoothness, the heat's time or the wavelet's scale. Default: 1."),
    "cutoff": (list[float], "FREQUENCY", "For the pass filters; twice for a band. Normalised frequencies run 0 to 2."),
    "laplacian": (str, "KIND", "random_walk (the default), symmetric or combinatorial."),
    "exact": (bool, "", "Whether to go through the whole eigenbasis, which suits only small graphs."),
    "terms": (int, "N", "The length of the Chebyshev series. Default: as needed."),
    "plot": (Path, "FILE", "Draw the columns' spectrum, before and after: .png, .svg or .pdf."),
    "verbose": TRAINING["verbose"],
}


def with_flags(**groups: Group) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these groups' flags. It receives each group as a dict of the flags that the user gave."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**values: Any) -> None:
            for name, group in groups.items():
                given = {flag: values.pop(flag) for flag in group}
                values[name] = {flag: _parsed(flag, value) for flag, value in given.items() if value is not None}
            command(**values)

        own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name not in groups]
        added = [
            inspect.Parameter(
                flag,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, typer.Option(metavar=placeholder or None, help=text)],
            )
            for group in groups.values()
            for flag, (kind, placeholder, text) in group.items()
        ]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
        return run

    return decorate


def _parsed(flag: str, value: Any) -> Any:
    if flag == "patience":
        return None if value.lower() == "none" else _literal(value)
    if flag == "fanouts":
        return [-1 if text == "all" else _literal(text) for text in re.split(r"[\s,]+|(?<=[\dl])-", value.strip("[] "))]
    if flag == "options":
        if not all("=" in item for item in value):
            raise InputError(f"--options takes KEY=VALUE, not {value}")
        return {key.replace("-", "_"): _literal(text) for key, text in (item.split("=", 1) for item in value)}
    return value


def _literal(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text
