"""Layers that no other library has, as a careful PyTorch user would write them. What depends only on the graph is
done ahead of time, and sums along the edges use CSR products."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn


def csr(matrix):
    matrix = sp.csr_matrix(matrix, dtype=np.float32)
    return torch.sparse_csr_tensor(*map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data)), matrix.shape)


def product(matrix, x):
    return torch.sparse.mm(matrix, x, "sum")


def lgcl(width, adjacency, k=8):
    """Nodes go in buckets of like degree, each padded to its own length."""
    n, degree = adjacency.shape[0], np.diff(adjacency.indptr)
    lengths, buckets = 2 ** np.ceil(np.log2(np.maximum(degree, k))).astype(int), []
    for length in np.unique(lengths):
        nodes, places = np.flatnonzero(lengths == length), np.arange(length)
        entries = np.minimum(adjacency.indptr[nodes, None] + places, adjacency.nnz - 1)
        buckets.append(torch.from_numpy(np.where(places < degree[nodes, None], adjacency.indices[entries], n)))
    restore = torch.from_numpy(np.argsort(np.argsort(lengths, kind="stable")))
    layer = nn.Sequential(nn.Conv1d(width, width, 5), nn.Conv1d(width, width, 5))

    def call(x):
        padded = torch.cat([x, x.new_full((1, width), -torch.inf)])
        top = torch.cat([padded[bucket].topk(k, dim=1).values for bucket in buckets])[restore].nan_to_num(neginf=0)
        return layer(torch.cat([x[:, None], top], 1).mT).squeeze(2)

    return layer, call


def structure_aware(width, adjacency, n_terms=5):
    target, source = torch.from_numpy(np.array((adjacency + sp.eye(adjacency.shape[0])).nonzero(), np.int64))
    layer = nn.ModuleList(nn.Linear(width, width) for _ in range(n_terms + 1))

    def call(x):
        neighbours = x[source]
        relation = (neighbours * layer[-1](x)[target]).sum(1, keepdim=True).tanh()
        terms = [torch.ones_like(relation), relation]
        while len(terms) < n_terms:
            terms.append(2 * relation * terms[-1] - terms[-2])
        return sum(
            linear(torch.zeros_like(x).index_add(0, target, t * neighbours))
            for linear, t in zip(layer, terms, strict=False)
        )

    return layer, call


def dcnn(width, adjacency):
    walk, layer = csr(adjacency.multiply(1 / np.maximum(adjacency.sum(1), 1))), nn.Linear(3 * width, width)
    layer.gain = nn.Parameter(torch.ones(3 * width))

    def call(x):
        once = product(walk, x)
        return layer((torch.cat([x, once, product(walk, once)], 1) * layer.gain).tanh())

    return layer, call


def rank(width, adjacency, k=8):
    n, degree, layer = adjacency.shape[0], np.diff(adjacency.indptr), nn.Linear((k + 1) * width, width)
    ordered = adjacency.indices[np.lexsort((-degree[adjacency.indices], np.repeat(np.arange(n), degree)))]
    entries = np.minimum(adjacency.indptr[:-1, None] + np.arange(k), adjacency.nnz - 1)
    table = torch.from_numpy(np.c_[np.arange(n), np.where(np.arange(k) < degree[:, None], ordered[entries], n)])
    return layer, lambda x: layer(torch.cat([x, x.new_zeros(1, width)])[table].flatten(1))


def deep_sets(width, adjacency):
    inner, outer = (nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)) for _ in range(2))
    own, gathered, matrix = nn.Linear(width, width), nn.Linear(width, width), csr(adjacency)
    return nn.ModuleList([inner, outer, own, gathered]), lambda x: own(x) + gathered(outer(product(matrix, inner(x))))


def spectral(width, adjacency, frequencies=512, n_splines=8):
    from scipy.interpolate import BSpline

    values, vectors = np.linalg.eigh(sp.csgraph.laplacian(adjacency, normed=True).toarray())
    knots = np.pad(np.linspace(0, 1, n_splines - 2), 3, mode="edge")
    splines = BSpline.design_matrix(values[:frequencies].clip(0) / values[frequencies - 1], knots, 3).toarray()
    basis, splines = torch.tensor(vectors[:, :frequencies]).float(), torch.tensor(splines).float()
    layer = nn.ParameterList([torch.randn(n_splines, width, width), torch.zeros(width)])

    def call(x):
        multipliers = torch.einsum("mq,qcf->mcf", splines, layer[0])
        return basis @ torch.einsum("mc,mcf->mf", basis.T @ x, multipliers) + layer[1]

    return layer, call


def layers(name, widths, adjacency, variant, device):
    return [globals()[name.replace("-", "_")](widths[0], adjacency)]
