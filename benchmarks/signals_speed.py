"""An epoch of T-GCN and of ChebNet, beside the same models from PyG's layers: python benchmarks/signals_speed.py

PyG's epoch is its median step times the number of steps.
"""

import numpy as np
import scipy.sparse as sp
import signals_data
import torch
import worker
from side_by_side import QUIET, main, our_epoch, their_step

import vicinal

WINDOWS, IMAGES, HIDDEN = 32, 100, 64


def our_tgcn():
    model = vicinal.Forecaster(model="tgcn", horizon=3, window=12, batch_size=WINDOWS, epochs=3, **QUIET)
    return our_epoch(model.fit(signals_data.los_loop()))


def our_chebnet():
    images, digits = (each[:8000] for each in signals_data.mnist())
    model = vicinal.SignalClassifier(model="cheb", batch_size=IMAGES, epochs=3, **QUIET)
    return our_epoch(model.fit(vicinal.read_signals(images, grid="28x28"), digits, ["train"] * 8000))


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

    return 44 * their_step(torch.nn.ModuleList([first, second, head]), loss)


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
    return 80 * their_step(parts, worker.compiled(loss, variant))


if __name__ == "__main__":
    main(
        {
            "T-GCN epoch, Los-loop": (our_tgcn, pyg_tgcn, ["default", "compiled", "CSR", "CSR, compiled"]),
            "ChebNet epoch, 8,000 images": (our_chebnet, pyg_chebnet, ["default", "compiled", "prepared"]),
        }
    )
