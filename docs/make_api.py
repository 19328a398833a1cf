"""Build the API reference from the docstrings: python docs/make_api.py"""

import inspect
import re
from pathlib import Path

import vicinal
from vicinal.graph import builders, coarsening, estimation
from vicinal.tasks.estimator import Classifier, Estimator
from vicinal.tasks.graphs.estimators import GraphEstimator
from vicinal.tasks.keywords import Keywords
from vicinal.tasks.nodes.estimators import NodeEstimator
from vicinal.tasks.one_graph import OneGraphEstimator
from vicinal.tasks.pairs.edges import EdgeEstimator
from vicinal.tasks.signals.base import SignalEstimator
from vicinal.tasks.signals.classifier import WholeSignalEstimator

PAGE = Path(__file__).with_name("api.md")
BASES = [
    Keywords,
    Estimator,
    Classifier,
    OneGraphEstimator,
    NodeEstimator,
    EdgeEstimator,
    GraphEstimator,
    SignalEstimator,
    WholeSignalEstimator,
]
# Other methods of these classes serve the estimators, and may change.
METHODS = {
    "GraphData": "from_networkx from_pyg to_networkx to_pyg to_scipy graph ids nodes summary",
    "Graph": "from_edges from_edge_index from_scipy from_dense edges edge_index to_scipy to_dense "
    "n_edges weight edge_ids degree to with_weights reversed symmetrized with_self_loops normalized subgraph permute "
    "block",
    "GraphSet": "graph ids columns summary",
    "SignalData": "",
    "Store": "load summary",
}


def exported(module):
    names = getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
    found = (getattr(module, name) for name in names)
    own = (lambda each: True) if hasattr(module, "__all__") else (lambda each: each.__module__ == module.__name__)
    return [each for each in found if (inspect.isfunction(each) or inspect.isclass(each)) and own(each)]


def arguments(function):
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return re.sub(r"<[^>]*>", "...", str(inspect.Signature([each for each in parameters if each.name != "self"])))


def prose(item):
    text = inspect.cleandoc(item.__doc__ or "")
    text = "" if text.startswith(f"{getattr(item, '__name__', '')}(") else re.sub(r":\w+:`|``", "`", text)
    text, _, listed = text.partition("Args:\n")
    return (text + re.sub(r"(?m)^    (\w[\w, ]*):", r"- `\1`:", listed).replace("\n        ", " ")).strip()


def entry(item):
    is_plain = inspect.isclass(item) and issubclass(item, Keywords | Exception)
    lines = [f"### `{item.__name__}{'' if is_plain else arguments(item)}`", prose(item)]
    methods = []
    for name in METHODS.get(item.__name__, " ".join(vars(item)) if inspect.isclass(item) else "").split():
        member = getattr(item, name, None)
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
            text, called = " ".join(prose(member).split()), arguments(member) if inspect.isfunction(member) else ""
            methods += [f"- `.{name}{called}` {text}".rstrip()] * (bool(text) or name in ("forward", "sample"))
    return "\n\n".join(filter(None, [*lines, "\n".join(methods)]))


def reference():
    parts = ["# API reference", "Built from the docstrings by `docs/make_api.py`."]
    for module in (
        vicinal,
        vicinal.datasets,
        vicinal.nn,
        vicinal.ops,
        vicinal.spectral,
        vicinal.sampling,
        builders,
        coarsening,
        estimation,
    ):
        parts += [f"## `{module.__name__}`", *map(entry, exported(module))]
        parts += ["## What the estimators inherit", *map(entry, BASES)] * (module is vicinal)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
