"""The benchmarks' inputs, from the folder that VICINAL_SHARED names (default: ../shared)."""

import os
import runpy
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import vicinal

SHARED = Path(os.environ.get("VICINAL_SHARED", Path(__file__).parents[2] / "shared"))
DATA = SHARED / "data"


def planetoid(name):
    return vicinal.read_planetoid(DATA / "planetoid", name)


def collection(name):
    """A TU collection or ESOL, and its target."""
    if name == "ESOL":
        return vicinal.read_graphs(DATA / "esol/delaney-processed.csv"), "measured log solubility in mols per litre"
    return vicinal.read_graphs(DATA / "tu" / f"{name}.zip"), "label"


def arrays(name):
    """The adjacency matrix, the features, the labels and the training nodes."""
    random = np.random.default_rng(0)
    if name in ("large", "small"):
        adjacency = runpy.run_path(str(SHARED / "yardsticks.py"))["large_graph"](*[4000, 28_000] * (name == "small"))
        n = adjacency.shape[0]
        train = np.flatnonzero(random.random(n) < 0.54)
        return adjacency, random.standard_normal((n, 128), np.float32), random.integers(40, size=n), train
    if name in ("cora", "citeseer", "pubmed"):
        data = planetoid(name)
        train = (data.nodes["split"] == "train").arg_true().to_numpy().astype(int)
        return data.graph.to_scipy(), data.features, data.nodes["label"].fill_null(0).to_numpy(), train
    file = np.load(DATA / "gnn_benchmark" / f"{name}.npz")
    adjacency, features = (
        sp.csr_array(tuple(file[f"{key}_{part}"] for part in ("data", "indices", "indptr")), file[f"{key}_shape"])
        for key in ("adj", "attr")
    )
    adjacency = sp.csr_array(sp.triu(adjacency + adjacency.T, 1) > 0, dtype=np.float32)
    train = np.flatnonzero(random.random(adjacency.shape[0]) < 0.6)
    return adjacency + adjacency.T, features.astype(np.float32), file["labels"].astype(int), train
