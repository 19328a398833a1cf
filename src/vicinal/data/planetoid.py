"""Planetoid's files (Yang, Cohen & Salakhutdinov, ICML 2016): Cora, Citeseer and PubMed with the public split."""

import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from vicinal.data.graph_data import GraphData
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.graph.arrays import as_distinct
from vicinal.storage import PathLike

_N_VALIDATION = 500


class _Record:
    """Stands in for a pickled NumPy or SciPy object: it only notes what it was given."""

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state


_ALLOWED = {
    "numpy.ndarray": _Record,
    "numpy.dtype": _Record,
    "numpy.core.multiarray._reconstruct": _Record,
    "scipy.sparse.csr.csr_matrix": _Record,
    "collections.defaultdict": defaultdict,
    "__builtin__.list": list,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return _ALLOWED[f"{module}.{name}"]


def _array(record: _Record) -> np.ndarray:
    _, shape, kind, is_fortran, raw = record.state
    dtype = np.dtype(kind.args[0]).newbyteorder(kind.state[1])
    return np.frombuffer(raw.encode("latin1"), dtype).reshape(shape, order="F" if is_fortran else "C")


def _matrix(record: _Record) -> sp.csr_array:
    parts = tuple(_array(record.state[name]) for name in ("data", "indices", "indptr"))
    matrix = sp.csr_array(parts, shape=record.state["_shape"], copy=True)
    matrix.check_format(full_check=True)
    return matrix


def read_planetoid(folder: PathLike, name: str) -> GraphData:
    """Read ``ind.<name>.*`` from a folder, running no code from it. The columns are ``label`` and ``split``."""
    stem = Path(folder) / f"ind.{name.lower()}"

    def load(part: str) -> Any:
        with Path(f"{stem}.{part}").open("rb") as file:
            return _Unpickler(file, encoding="latin1").load()

    try:
        test = np.loadtxt(f"{stem}.test.index", np.int64, ndmin=1)
        features = sp.vstack([_matrix(load("allx")), _matrix(load("tx"))], format="coo")
        classes = np.vstack([_array(load("ally")), _array(load("ty"))])
        n_train, neighbours = len(_array(load("y"))), load("graph")
        source, target = np.array([(node, other) for node, others in neighbours.items() for other in others]).T
        n_nodes = len(neighbours)
        # Test rows are stored last and out of order, and a few nodes have no row at all.
        nodes = as_distinct(np.concatenate([np.arange(len(classes) - len(test)), test]), n_nodes, "test.index")
        features = sp.csr_array((features.data, (nodes[features.row], features.col)), (n_nodes, features.shape[1]))
        graph = Graph.from_edges(source, target, n_nodes)
    except OSError as error:
        raise InputError(f"cannot read {stem}.*: {error}") from error
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{stem}.* are not Planetoid's files: {error}") from error
    label, split = np.full(n_nodes, np.nan), np.full(n_nodes, None, object)
    label[nodes] = np.where(classes.any(1), classes.argmax(1), np.nan)
    split[:n_train], split[n_train : n_train + _N_VALIDATION], split[test] = "train", "val", "test"
    return GraphData(
        graph, features, nodes={"label": pl.Series(label, nan_to_null=True).cast(pl.Int64), "split": split}
    )
