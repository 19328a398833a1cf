"""An epoch of T-GCN and of ChebNet, beside the same models from PyG's layers: python benchmarks/signals_speed.py

Each contender runs in its own process. PyG's epoch is its median step times the number of steps.
"""

import subprocess
import sys
import warnings

import numpy as np
import scipy.sparse as sp
import signals_data
import torch
import worker

import vicinal

QUIET = {"baselines": False, "verbose": False, "device": "cpu", "patience": None}
WINDOWS, IMAGES, HIDDEN = 32, 100, 64


def our_tgcn(epochs):
    model = vicinal.Forecaster(model="tgcn", horizon=3, window=12, batch_size=WINDOWS, epochs=epochs, **QUIET)
    return model.fit(signals_data.los_loop())


def our_chebnet(epochs):
    images, digits = (each[:8000] for each in signals_data.mnist())
    model = vicinal.SignalClassifier(model="cheb", batch_size=IMAGES, epochs=epochs, **QUIET)
    return model.fit(vicinal.read_signals(images, grid="28x28"), digits, ["train"] * 8000)


def pyg_tgcn(variant):
    from contenders import with_pyg

    adjacency = np.loadtxt(signals_data.DATA / "los_loop/los_adj.csv", delimiter=",") - np.eye(207)
    copies = WINDOWS if "CSR" in variant else 1  # a CSR matrix takes no batch, so it is repeated along the diagonal
    matrix = sp.csr_matrix(sp.block_diag([sp.csr_matrix(adjacency, dtype=np.float32)] * copies))
    (first, gates), (second, candidate) = (
        with_pyg.layers("gcn", [1 + HIDDEN, width], matrix, variant, "cpu")[0] for width in (2 * HIDDEN, HIDDEN)
    )
    rows, head = (WINDOWS * 207,) if "CSR" in variant else (WINDOWS, 207), torch.nn.Linear(HIDDEN, 3)
    steps, truth = torch.randn(12, *rows, 1), torch.randn(*rows, 3)

    def cell(x, h):
        reset, update = gates(torch.cat([x, h], -1)).sigmoid().chunk(2, -1)
        return torch.lerp(candidate(torch.cat([x, reset * h], -1)).tanh(), h, update)

    cell = worker.compiled(cell, variant)

    def loss():
        h = torch.zeros(*rows, HIDDEN)
        for x in steps:
            h = cell(x, h)
        return (head(h) - truth).abs().mean()

    return torch.nn.ModuleList([first, second, head]), loss, 44


def pyg_chebnet(variant):
    from contenders import with_pyg
    from torch_geometric.utils import scatter

    from vicinal.graph import builders
    from vicinal.graph.coarsening import coarsen

    graph, stages, parts = builders.nearest_neighbours(builders.grid(28, 28)[1].numpy()), [], torch.nn.ModuleList()
    for widths in ((1, 32), (32, 64)):
        coarse = coarsen(graph, 2)
        parts.extend([with_pyg.cheb(*widths, variant != "default", terms=12), torch.nn.BatchNorm1d(widths[1])])
        stages.append((*parts[-2:], torch.stack(graph.edges()), graph.weight, coarse.clusters, coarse.graph.n_nodes))
        graph = coarse.graph
    nn, width = torch.nn, graph.n_nodes * 64
    parts.append(nn.Sequential(nn.Dropout(0.25), nn.Linear(width, 512), nn.ReLU(), nn.Dropout(0.5), nn.Linear(512, 10)))
    images, digits = torch.randn(IMAGES, 784, 1), torch.randint(10, (IMAGES,))

    def loss():
        h = images
        for layer, norm, edges, weight, clusters, n_clusters in stages:
            h = scatter(layer(h, edges, weight), clusters, 1, n_clusters, "max")
            h = norm(h.flatten(0, 1)).relu().view(h.shape)
        return nn.functional.cross_entropy(parts[-1](h.flatten(1)), digits)

    loss()  # fills the cache of normalisations
    return parts, worker.compiled(loss, variant), 80


def epoch(case, variant):
    if variant == "vicinal":
        return min(each.seconds for each in globals()[f"our_{case}"](2).history_[1:])
    modules, loss, n_steps = globals()[f"pyg_{case}"](variant)
    optimiser = torch.optim.Adam(modules.parameters(), fused=True)

    def step():
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    return n_steps * np.median(worker.timed(step, 20, "cpu")[1:])


def measured(case, variant):
    done = subprocess.run([sys.executable, __file__, case, variant], capture_output=True, text=True)
    print(f"  {case} {variant}: {done.stdout.strip() or done.stderr[-300:]}", file=sys.stderr)
    return (*map(float, done.stdout.split()), variant) if done.stdout else (np.inf, 0, variant)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if len(sys.argv) == 3:
        sys.exit(print(epoch(*sys.argv[1:]), worker.peak_bytes() / 1e9))
    print("| Epoch | vicinal | PyG at its best |\n|---|---|---|")
    for case, variants in (("tgcn", ["CSR", "CSR, compiled"]), ("chebnet", ["prepared"])):
        ours, theirs = (
            measured(case, "vicinal"),
            min(measured(case, each) for each in ["default", "compiled", *variants]),
        )
        print(
            f"| {case} | {ours[0]:.2f} s, {ours[1]:.2f} GB | {theirs[0]:.2f} s (**{theirs[0] / ours[0]:.1f}x**), "
            f"{theirs[1]:.2f} GB: {theirs[2]} |"
        )
