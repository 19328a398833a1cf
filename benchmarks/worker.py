"""Time one contender on one case, in a process of its own: worker.py LIBRARY VARIANT CASE_JSON FOLDER."""

import gc
import importlib
import json
import re
import sys
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
import torch

WARM_UP, BATCH = 1, 1024


def load(folder):
    features = folder / "features.npy"
    return SimpleNamespace(
        adjacency=sp.csr_matrix(sp.load_npz(folder / "adjacency.npz")),
        features=np.load(features) if features.exists() else sp.csr_matrix(sp.load_npz(folder / "features.npz")),
        labels=np.load(folder / "labels.npy"),
        train=np.load(folder / "train.npy"),
    )


def timed(step, n_steps, device):
    """Each step's seconds. A slow contender stops after a few timed steps and three seconds."""
    seconds = []
    while len(seconds) < n_steps and (
        len(seconds) < WARM_UP + (9 if device == "cuda" else 2) or sum(seconds[WARM_UP:]) < 3
    ):
        started = time.perf_counter()
        step()
        if device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    return seconds


def compiled(function, variant):
    if "compiled" not in variant:
        return function
    return torch.compile(function, mode="reduce-overhead" if "CUDA graphs" in variant else None)


def epochs(peer, variant, case, data):
    """The paper's GCN, at the case's width and depth, from a peer's layers."""
    n_steps, device = WARM_UP + case["steps"], case["device"]
    if hasattr(peer, "epochs"):
        return peer.epochs(case, data, n_steps)
    widths = [data.features.shape[1], *[case["hidden"]] * (case["layers"] - 1), int(data.labels.max()) + 1]
    layers, calls = zip(*peer.layers("gcn", widths, data.adjacency, variant, device, bias=False), strict=True)
    inputs = dropped_inputs(data.features, variant, device)
    train, labels = (torch.from_numpy(each).to(device) for each in (data.train, data.labels[data.train]))
    groups = [{"params": layer.parameters(), "weight_decay": 0 if at else 5e-4} for at, layer in enumerate(layers)]
    optimiser = torch.optim.Adam(groups, lr=0.01, fused=torch.__version__ >= "2.4" or None)

    def loss():
        h = calls[0](inputs())
        for call in calls[1:]:
            h = call(torch.nn.functional.dropout(h.relu(), 0.5))
        return torch.nn.functional.cross_entropy(h[train], labels)

    loss = compiled(loss, variant)

    def step():
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    return timed(step, n_steps, device)


def dropped_inputs(features, variant, device):
    if sp.issparse(features):
        features = sp.csr_matrix(features.multiply(1 / np.maximum(features.sum(1), 1e-9)))
    if "sparse features" not in variant:
        x = torch.from_numpy(features.toarray() if sp.issparse(features) else features).to(device)
        return lambda: torch.nn.functional.dropout(x, 0.5)
    indptr, indices, values = (
        torch.from_numpy(a).to(device) for a in (features.indptr, features.indices, features.data)
    )
    return lambda: torch.sparse_csr_tensor(indptr, indices, torch.nn.functional.dropout(values, 0.5), features.shape)


def layer_steps(peer, variant, case, data):
    """Forward and backward through one layer, with gradients for its input too."""
    n, width, device = data.adjacency.shape[0], case["width"], case["device"]
    ((layer, call),) = peer.layers(case["layer"], [width, width], data.adjacency, variant, device)
    call = compiled(call, variant)
    x = torch.randn(n, width, device=device, requires_grad=True)
    grad = torch.randn(n, width, device=device)
    edges = [torch.randn(data.adjacency.nnz, case["edge_features"], device=device)] if "edge_features" in case else []

    def step():
        x.grad = None
        layer.zero_grad()
        y = call(x, *edges)
        (y[0] if isinstance(y, tuple) else y).backward(grad)

    return timed(step, WARM_UP + case["steps"], device)


def filter_steps(peer, variant, case, data):
    signals = np.random.default_rng(0).standard_normal((data.adjacency.shape[0], 64), case["dtype"])
    return timed(peer.heat_filter(data.adjacency, signals, case["terms"]), WARM_UP + case["steps"], "cpu")


def sampling_steps(peer, variant, case, data):
    """The seconds that each batch takes for a million of its edges."""
    sample, random, seconds = peer.sampler(data.adjacency, case["fanouts"]), np.random.default_rng(0), []
    for _ in range(WARM_UP + case["steps"]):
        nodes = torch.from_numpy(random.choice(data.train, BATCH, replace=False))
        started, n_edges = time.perf_counter(), sample(nodes)
        seconds.append((time.perf_counter() - started) / n_edges * 1e6)
    return seconds


def sampled_epochs(peer, variant, case, data):
    """GraphSAGE. The warm-up is a few batches, not a whole epoch."""
    return [peer.sampled_epoch(case, data, nodes, BATCH, variant) for nodes in (data.train[: 3 * BATCH], data.train)]


def peak_bytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def run(library, variant, case, folder):
    warnings.simplefilter("ignore")
    peer, on_gpu = importlib.import_module(f"contenders.with_{library}"), case["device"] == "cuda"
    if on_gpu:
        torch.compiler.reset()
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
    kinds = {
        "epoch": epochs,
        "layer": layer_steps,
        "filter": filter_steps,
        "sampling": sampling_steps,
        "sampled": sampled_epochs,
    }
    steps = kinds[case["kind"]]
    seconds = steps(peer, variant, case, load(Path(folder)))
    peak = torch.cuda.max_memory_allocated() - before if on_gpu else peak_bytes()
    return {"seconds": float(np.median(seconds[WARM_UP:])), "bytes": peak}


if __name__ == "__main__":
    library, variant, case, folder = sys.argv[1:]
    print(json.dumps(run(library, variant, json.loads(case), folder)))
