"""Every node task that the benchmarks use: public ones, and generated tables. Each gives data, target and split."""

import gzip
import json
from functools import partial

import datasets
import numpy as np
import polars as pl
import scipy.sparse as sp
from datasets import DATA

import vicinal
from vicinal import Graph, GraphData


def at_random(n, seed):
    """60/20/20."""
    return np.array(["train", "train", "train", "val", "test"])[np.random.default_rng(seed).permutation(n) % 5]


def planetoid(name, seed):
    return datasets.planetoid(name), "label", None


def benchmark(name, seed):
    adjacency, features, labels, _ = datasets.arrays(name)
    return GraphData(Graph.from_scipy(adjacency), features), labels, at_random(len(labels), seed)


def heterophilous(name, seed):
    file = np.load(DATA / f"heterophilous/{name}.npz")
    labels, parts = file["node_labels"], ["train", "val", "test"]
    split = np.select([file[f"{part}_masks"][seed] for part in parts], parts, "")
    return GraphData(Graph.from_edges(*file["edges"].T, len(labels)), file["node_features"]), labels, split


def email(seed):
    data = vicinal.read_graph(*(DATA / f"formats/email-Eu-core{end}.txt" for end in ("", "-department-labels")))
    return data, "column_2", at_random(data.graph.n_nodes, seed)


def humloc(seed):
    data = vicinal.read_graph(DATA / "humloc/edges.csv.gz", DATA / "humloc/nodes.csv")
    return data, [name for name in data.nodes.columns if name.startswith("loc_")], None


def facebook(seed):
    nodes, edges = (pl.read_csv(DATA / f"facebook_pages/{name}.csv") for name in ("nodes", "edges"))
    words = json.loads(gzip.decompress((DATA / "facebook_pages/features.json.gz").read_bytes()))
    rows, columns = np.array([(int(node), word) for node, own in words.items() for word in own]).T
    features = sp.csr_array((np.ones(len(rows), np.float32), (rows, columns)))
    data = GraphData(Graph.from_edges(*edges.to_numpy().T, len(nodes)), features)
    return data, nodes["page_type"], at_random(len(nodes), seed)


def proteins(seed):
    edges = np.loadtxt(DATA / "ppi_homo_sapiens/PPI.ungraph", int)
    groups = (DATA / "ppi_homo_sapiens/PPI.cmty").read_text().splitlines()
    n = edges.max() + 1
    labels = np.array([np.isin(np.arange(n), np.array(group.split(), int)) for group in groups]).T
    return GraphData(Graph.from_edges(*edges.T, n)), pl.DataFrame(labels), at_random(n, seed)


def numeric(regression, seed, n=6000):
    """Generated: skewed columns, most of them noise, with thresholds and products of a node's and its neighbours'."""
    random = np.random.default_rng(seed)
    graph = Graph.from_edges(*random.integers(n, size=(2, 3 * n)), n)
    x = random.normal(size=(n, 30))
    around = graph.normalized("random_walk").matrix.to_scipy() @ x
    y = (x[:, 0] > 0.5) * 2 + x[:, 1] * x[:, 2] + 3 * around[:, 3] * (x[:, 4] > 0) + 2 * abs(around[:, 5])
    y = y + 0.3 * random.normal(size=n)
    return GraphData(graph, np.exp(x)), y if regression else y > np.median(y), at_random(n, seed)


SETS = {
    **{name: partial(planetoid, name) for name in ("cora", "citeseer", "pubmed")},
    **{
        name: partial(benchmark, name)
        for name in ("amazon_photo", "amazon_computers", "coauthor_cs", "coauthor_physics")
    },
    **{name: partial(heterophilous, name) for name in ("minesweeper", "squirrel_filtered")},
    "email": email,
    "humloc": humloc,
    "facebook": facebook,
    "proteins": proteins,
    "numeric_classes": partial(numeric, False),
    "numeric_regression": partial(numeric, True),
}
