"""Links, edge labels and embeddings beside PyG, and recommending: python benchmarks/links_speed.py [WORD...]"""

import multiprocessing
import tempfile
import time
from functools import partial

import datasets
import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
import worker
from side_by_side import QUIET, main, our_epoch, their_step

import vicinal

EPOCHS = 21
BITCOIN, BITCOIN_WIDTHS = datasets.DATA / "bitcoin_otc/edges.csv", [12, 0, 12]  # of the nodes, edges and rows
ON_DENSE = ["default", "compiled", "CSR", "CSR, compiled"]
ON_SPARSE = [*ON_DENSE, "sparse features", "CSR, sparse features", "sparse features, compiled"]


def graph_data(name):
    adjacency, features, *_ = datasets.arrays(name)
    return vicinal.GraphData(vicinal.Graph.from_scipy(adjacency), features)


def pyg_encoder(layer, widths, adjacency, features, variant, dropout=0.0, **keywords):
    from contenders import with_pyg

    (first, one), (second, two) = with_pyg.layers(layer, widths, adjacency, variant, "cpu", **keywords)
    x = torch.from_numpy(features.toarray())
    x = x.to_sparse_csr() if "sparse features" in variant else x
    return torch.nn.ModuleList([first, second]), lambda: two(F.dropout(one(x).relu(), dropout))


def our_gae(name):
    return our_epoch(
        vicinal.LinkPredictor(model="gae", val_share=0, test_share=0, epochs=EPOCHS, **QUIET).fit(graph_data(name))
    )


def pyg_gae(name, variant):
    """With as many new non-edges as links at each step. vicinal's recipe draws twice as many."""
    from torch_geometric.nn import GAE

    adjacency, features, *_ = datasets.arrays(name)
    links = torch.from_numpy(np.array(sp.triu(adjacency, 1).nonzero(), np.int64))
    layers, encode = pyg_encoder("gcn", [features.shape[1], 32, 16], adjacency, features, variant, bias=False)
    model, encode = GAE(layers), worker.compiled(encode, variant)
    return their_step(model, lambda: model.recon_loss(encode(), links))


def our_edge_labels():
    data = vicinal.read_graph(BITCOIN)
    model = vicinal.EdgeClassifier(model="sage", known_labels=False, epochs=EPOCHS, **QUIET)
    assert model.fit(data, "sign", ["train"] * data.row_ends.shape[1]).fitted_.widths == BITCOIN_WIDTHS, (
        model.fitted_.widths
    )
    return our_epoch(model)


def pyg_edge_labels(variant):
    """The same GraphSAGE and MLP, on inputs of the same widths."""
    ends = np.unique(np.loadtxt(BITCOIN, str, delimiter=",", skiprows=1)[:, :2].T, return_inverse=True)[1]
    (n_nodes, n_rows), (n_in, _, n_own), nn = (ends.max() + 1, ends.shape[1]), BITCOIN_WIDTHS, torch.nn
    adjacency = sp.csr_matrix((np.ones(n_rows), ends), (n_nodes, n_nodes))
    features, (source, target) = sp.csr_array(torch.randn(n_nodes, n_in).numpy()), torch.from_numpy(ends)
    layers, encode = pyg_encoder("sage", [n_in, 64, 32], adjacency + adjacency.T, features, variant, 0.2)
    mlp = nn.Sequential(
        nn.Linear(64 + n_own, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)
    )
    own, signs = torch.randn(n_rows, n_own), torch.randint(2, (n_rows,))

    def loss():
        z = encode()
        first, second = z.index_select(0, source), z.index_select(0, target)
        return F.cross_entropy(mlp(torch.cat([first * second, first + second, own], 1)), signs)

    return their_step(layers.append(mlp), worker.compiled(loss, variant))


def our_embeddings():
    return our_epoch(vicinal.NodeEmbedder(model="gcn", hidden=256, epochs=EPOCHS, **QUIET).fit(graph_data("pubmed")))


def pyg_embeddings(variant):
    """Each node against five on a walk from it and five others."""
    adjacency, features, *_ = datasets.arrays("pubmed")
    layers, encode = pyg_encoder("gcn", [features.shape[1], 256, 128], adjacency, features, variant, bias=False)
    starts, ends = (torch.from_numpy(each).long() for each in (adjacency.indptr, adjacency.indices))
    degree, nodes = starts.diff(), torch.arange(adjacency.shape[0])

    def loss(others):
        z = encode()
        near, far = (z.index_select(0, others).view(10, *z.shape) * z).sum(2).chunk(2)
        return F.softplus(-near).mean() + 20 * F.softplus(far).mean()

    def drawn():
        walk = [nodes]
        for _ in range(5):
            walk.append(ends[starts[walk[-1]] + (torch.rand(len(nodes)) * degree[walk[-1]]).long()])
        return torch.cat([*walk[1:], torch.multinomial(degree**0.75, 5 * len(nodes), replacement=True)])

    loss = worker.compiled(loss, variant)
    return their_step(layers, lambda: loss(drawn()))


def seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def save_trained(name, path):
    vicinal.LinkPredictor(model=name, val_share=0, test_share=0, epochs=1, **QUIET).fit(graph_data("large")).save(path)


def our_top(name):
    """Another process trains, as the memory that training has freed would still count against this one."""
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(save_trained, (name, f"{folder}/model"))
        model = vicinal.load(f"{folder}/model", device="cpu")
    data = graph_data("large")
    return seconds(lambda: model.predict(data, top=10))


def bare_product(_):
    z, tile = torch.randn(datasets.arrays("large")[0].shape[0], 64), torch.empty(256 * 2048)

    def product():
        for rows in z.split(256):
            for columns in z.split(2048):
                torch.mm(rows, columns.T, out=tile[: len(rows) * len(columns)].view(len(rows), -1))

    return seconds(product)


if __name__ == "__main__":
    main(
        {
            **{
                f"GAE epoch, {name}": (partial(our_gae, name), partial(pyg_gae, name), ON_SPARSE)
                for name in ("cora", "amazon_computers")
            },
            "Edge labels' epoch, Bitcoin OTC": (our_edge_labels, pyg_edge_labels, ON_DENSE),
            "Embeddings' epoch, PubMed": (our_embeddings, pyg_embeddings, ON_SPARSE),
            "Top 10 on the large graph, gcn": (partial(our_top, "gcn"), bare_product, ["the bare blocked product"]),
            "Top 10 on the large graph, auto": (partial(our_top, "auto"), None, []),
        }
    )
