"""Link training beside PyG, and recommending beside the bare product: python benchmarks/links_speed.py [epoch] [top]"""

import sys
import time
import warnings
from pathlib import Path

import datasets
import numpy as np
import scipy.sparse as sp
import torch
import worker

import vicinal

EPOCHS = 20


def pyg_epochs(adjacency, features, variant):
    """GAE's two layers, with as many new non-edges as links at each step. vicinal's recipe draws twice as many."""
    from contenders import with_pyg
    from torch_geometric.nn import GAE

    links = torch.from_numpy(np.array(sp.triu(adjacency, 1).nonzero(), np.int64))
    (first, one), (second, two) = with_pyg.layers(
        "gcn", [features.shape[1], 32, 16], adjacency, variant, "cpu", bias=False
    )
    x, model = torch.from_numpy(features.toarray()), GAE(torch.nn.ModuleList([first, second]))
    x = x.to_sparse_csr() if "sparse features" in variant else x
    optimiser, encode = (
        torch.optim.Adam(model.parameters(), 0.01, fused=True),
        worker.compiled(lambda: two(one(x).relu()), variant),
    )

    def step():
        optimiser.zero_grad()
        model.recon_loss(encode(), links).backward()
        optimiser.step()

    return np.median(worker.timed(step, 1 + EPOCHS, "cpu")[1:])


def fitted(adjacency, features, **keywords):
    data = vicinal.GraphData(vicinal.Graph.from_scipy(adjacency), features)
    return data, vicinal.LinkPredictor(val_share=0, test_share=0, device="cpu", verbose=False, **keywords).fit(data)


def epoch():
    for name in ("cora", "amazon_computers"):
        adjacency, features, *_ = datasets.arrays(name)
        ours = np.median(
            [each.seconds for each in fitted(adjacency, features, model="gae", epochs=1 + EPOCHS)[1].history_[1:]]
        )
        variants = ("default", "CSR", "CSR, compiled", "sparse features", "CSR, sparse features")
        theirs, variant = min((pyg_epochs(adjacency, features, variant), variant) for variant in variants)
        yield (
            f"GAE epoch, {name}",
            f"{1000 * ours:.1f} ms",
            f"{1000 * theirs:.1f} ms (**{theirs / ours:.1f}x**): PyG, {variant}",
        )


def timed(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def bare_product(z):
    tile = torch.empty(256, 2048)
    for rows in z.split(256):
        for columns in z.split(2048):
            torch.mm(rows, columns.T, out=tile.view(-1)[: len(rows) * len(columns)].view(len(rows), -1))


def top():
    adjacency, features, *_ = datasets.arrays("large")
    for name in ("gcn", "auto"):
        data, model = fitted(adjacency, features, model=name, epochs=1)
        Path("/proc/self/clear_refs").write_text("5")  # the peak so far is training's
        seconds = timed(lambda data=data, model=model: model.predict(data, top=10))
        own = f"{seconds:.0f} s, {worker.peak_bytes() / 1e9:.2f} GB"
        bare = timed(lambda: bare_product(torch.randn(len(features), 64))) if name == "gcn" else None
        yield f"Top 10 for the large graph, `{name}`", own, f"{bare:.0f} s: the bare blocked product" if bare else "-"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Case | vicinal | Peer |\n|---|---|---|")
    for case in (top, epoch):
        for row in case() if case.__name__ in sys.argv or len(sys.argv) == 1 else []:
            print("| {} | {} | {} |".format(*row), flush=True)
