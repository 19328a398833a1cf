"""Each layer's definition, written densely. A[i, j] weighs the edge from j to i."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from examples import inverse, looped, symmetric, walk

from vicinal import nn


def gcn(layer, x, a):
    return symmetric(looped(a)) @ x @ layer.weight + layer.bias


def sage(layer, x, a):
    if layer.aggregate == "gcn":
        return walk(looped(a)) @ x @ layer.weight + layer.bias
    if layer.aggregate == "mean":
        gathered = walk(a) @ x
    elif layer.aggregate == "pool":
        gathered = ((a != 0)[:, :, None] * (x @ layer.pool.weight + layer.pool.bias).relu()).amax(1)
    else:
        gathered = torch.stack([last_state(layer.lstm, x[row != 0]) for row in a])
    y = x @ layer.self_weight + gathered @ layer.weight + layer.bias
    return y / y.norm(dim=1, keepdim=True) if layer.normalize else y


def last_state(ours, neighbours):
    if not len(neighbours):
        return neighbours.new_zeros(len(ours.recurrent))
    weights = {
        "weight_ih_l0": ours.input.weight.T,
        "weight_hh_l0": ours.recurrent.T,
        "bias_ih_l0": ours.input.bias,
        "bias_hh_l0": torch.zeros_like(ours.input.bias),
    }
    lstm = torch.nn.LSTM(neighbours.shape[1], len(ours.recurrent)).double()
    return torch.func.functional_call(lstm, weights, neighbours[ours.input(neighbours).mean(1).argsort()])[0][-1]


def chebyshev(operator, n_terms):
    terms = [torch.eye(len(operator), dtype=operator.dtype), operator]
    while len(terms) < n_terms:
        terms.append(2 * operator @ terms[-1] - terms[-2])
    return terms[:n_terms]


def cheb(layer, x, a):
    identity = torch.eye(len(a), dtype=a.dtype)
    laplacian = {
        "symmetric": identity - symmetric(a),
        "random_walk": identity - walk(a),
        "combinatorial": a.sum(1).diag() - a,
    }
    terms = chebyshev(2 * laplacian[layer.laplacian] / (layer.lambda_max or 2) - identity, len(layer.weight))
    return sum(term @ x @ weight for term, weight in zip(terms, layer.weight, strict=True)) + layer.bias


def spectral(layer, x, a):
    """With every frequency, so that each eigenspace is whole."""
    a = (a + a.T) / 2
    values, vectors = torch.linalg.eigh((a.sum(1) > 0).double().diag() - symmetric(a))
    if layer.splines:  # four cubic B-splines are the Bernstein polynomials
        t = (values / values.max().clamp(min=1e-7))[:, None]
        mixing = torch.cat([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3], 1)
    else:
        mixing = walk(((values[:, None] - values).abs() < 1e-9).double())
    multipliers = torch.einsum("mq,qcf->mcf", mixing, layer.weight[: mixing.shape[1]])
    return torch.einsum("im,mcf,jm,jc->if", vectors, multipliers, vectors, x) + layer.bias


def lgcl(layer, x, a):
    tops = [x[row != 0].sort(0, descending=True).values[: layer.k] for row in a]
    rows = torch.stack(
        [F.pad(torch.cat([own[None], top]), (0, 0, 0, layer.k - len(top))) for own, top in zip(x, tops, strict=True)]
    )
    return F.conv1d(F.conv1d(rows.mT, layer.first.permute(2, 1, 0)), layer.second.permute(2, 1, 0), layer.bias)[:, :, 0]


def structure_aware(layer, x, a):
    m = layer.left if layer.right is None else layer.left @ layer.right.T
    angle, a = (x @ m @ x.T).T.tanh().arccos(), symmetric(looped(a)) if layer.normalize else looped(a)
    return sum((a * (k * angle).cos()) @ x @ weight for k, weight in enumerate(layer.weight)) + layer.bias


def fingerprint(layer, x, a, edges=None):
    sums = a @ x if layer.self_weight is not None else looped(a) @ x
    if edges is not None:
        sums = torch.cat([sums, edges.sum(1)], 1)
    y = torch.einsum("ic,icf->if", sums, layer.weight[a.sum(1).long().clamp(max=len(layer.weight) - 1)]) + layer.bias
    return y if layer.self_weight is None else y + x @ layer.self_weight


def dcnn(layer, x, a):
    hops = [(gain * (walk(a).matrix_power(hop) @ x)).tanh() for hop, gain in enumerate(layer.gain)]
    return torch.cat(hops, 1) @ layer.weight.flatten(0, 1) + layer.bias


def monet(layer, x, a):
    scale = looped(a).sum(1).rsqrt()
    u = (
        torch.stack(torch.meshgrid(scale, scale, indexing="ij"), 2) @ layer.projection.weight + layer.projection.bias
    ).tanh()
    shares = (-0.5 * ((u[:, :, None] - layer.kernel.mean) / layer.kernel.log_spread.exp()).square().sum(3)).exp()
    return torch.einsum("ij,ijm,jc,mcf->if", looped(a), shares, x, layer.weight) + layer.bias


def mlp(layer, x):
    return (x @ layer.first.weight + layer.first.bias).relu() @ layer.second.weight + layer.second.bias


def places(layer, a):
    """For each edge, the places that it ties for: from the first, up to the last."""
    key = torch.where(a != 0, a if layer.key == "weight" else (a != 0).sum(1).double(), -torch.inf)
    return (key[:, None, :] > key[:, :, None]).sum(2), (key[:, None, :] >= key[:, :, None]).sum(2)


def graph_conv(layer, x, a):
    if layer.select:
        first, last = places(layer, a)
        a = a * ((layer.select - first) / (last - first).double()).clamp(0, 1)
    present = (a != 0)[:, :, None]
    z = {
        "sum": lambda: a @ x,
        "weighted_sum": lambda: a @ x,
        "mean": lambda: walk(a) @ x,
        "symmetric": lambda: symmetric(a) @ x,
        "max": lambda: torch.where(present.any(1), torch.where(present, x, -torch.inf).amax(1), 0),
        "product": lambda: torch.where(present, x, 1).prod(1),
        "deep_sets": lambda: mlp(layer.outer, a @ mlp(layer.inner, x)),
    }[layer.aggregate]()
    return x @ (layer.weight if layer.self_weight is None else layer.self_weight) + z @ layer.weight + layer.bias


def rank(layer, x, a):
    first, last = places(layer, a)
    slots = [((a != 0) & (first <= r) & (r < last)) * inverse((last - first).double()) for r in range(layer.k)]
    return x @ layer.weight[0] + sum(slot @ x @ w for slot, w in zip(slots, layer.weight[1:], strict=True)) + layer.bias


def directed(layer, x, a):
    parts = [
        walk(matrix) @ x @ weight for matrix, weight in ((a, layer.along), (a.T, layer.against)) if weight is not None
    ]
    return x @ layer.self_weight + sum(parts) + layer.bias


def diffusion(layer, x, a):
    hops = len(layer.weight) // 2
    walks = [torch.linalg.matrix_power(walk(way), hop + 1) for way in (a, a.T) for hop in range(hops)]
    return x @ layer.weight[0] + sum(p @ x @ w for p, w in zip(walks, layer.weight[1:], strict=True)) + layer.bias


def gat(layer, x, a):
    values = (x @ layer.weight).unflatten(1, (layer.heads, -1))
    if isinstance(layer, nn.GATv2Conv):
        own = (x @ layer.target_weight).unflatten(1, (layer.heads, -1))
        scores = (F.leaky_relu(own[:, None] + values, 0.2) * layer.vector).sum(3)
    else:
        scores = F.leaky_relu(
            (values * layer.target_vector).sum(2)[:, None] + (values * layer.source_vector).sum(2), 0.2
        )
    y = torch.einsum("ijh,jhd->ihd", scores.masked_fill((looped(a) == 0)[:, :, None], -torch.inf).softmax(1), values)
    return (y.flatten(1) if layer.concat else y.mean(1)) + layer.bias


def gin(layer, x, a):
    return mlp(layer.mlp, (1 + layer.eps) * x + a @ x)


def gine(layer, x, a, edges=None):
    messages = (x + layer.edge_bias + (0 if edges is None else edges @ layer.edge_weight)).relu()
    return mlp(layer.mlp, (1 + layer.eps) * x + (a[:, :, None] * messages).sum(1))


def sgc(layer, x, a):
    return symmetric(looped(a)).matrix_power(layer.hops) @ x @ layer.weight + layer.bias


def appnp(layer, x, a):
    step = (1 - layer.alpha) * symmetric(looped(a))
    series = step.matrix_power(layer.steps) + layer.alpha * sum(step.matrix_power(k) for k in range(layer.steps))
    return series @ (x @ layer.linear.weight + layer.linear.bias)


def gcnii(layer, x, a):
    mixed = 0.9 * symmetric(looped(a)) @ x + 0.1 * x
    return (1 - math.log(1.25)) * mixed + math.log(1.25) * mixed @ layer.weight


def widened(kind, **keywords):
    """The other order of multiplication: the layer widens where the suite's narrow."""
    return lambda n_in, n_out: kind(n_in, n_in + 2, **keywords)


AGGREGATES = ("sum", "weighted_sum", "mean", "symmetric", "max", "product", "deep_sets")

# name: (a function of the two widths that makes the layer, its formula)
LAYERS = {
    "gcn": (nn.GCNConv, gcn),
    "sage": (nn.SAGEConv, sage),
    "sage, normalised": (partial(nn.SAGEConv, normalize=True), sage),
    **{f"sage, {kind}": (partial(nn.SAGEConv, aggregate=kind), sage) for kind in ("gcn", "pool", "lstm")},
    "cheb": (partial(nn.ChebConv, terms=6), cheb),
    "cheb, widening": (widened(nn.ChebConv, terms=6, laplacian="random_walk", lambda_max=1.8), cheb),
    "cheb, combinatorial": (partial(nn.ChebConv, laplacian="combinatorial", lambda_max=20), cheb),
    "spectral": (partial(nn.SpectralConv, frequencies=20), spectral),
    "spectral, splines": (partial(nn.SpectralConv, frequencies=20, splines=4), spectral),
    "lgcl": (partial(nn.LGCLConv, k=3), lgcl),
    "structure-aware": (widened(nn.StructureAwareConv), structure_aware),
    "structure-aware, low rank": (partial(nn.StructureAwareConv, rank=2, normalize=True), structure_aware),
    "fingerprint": (partial(nn.FingerprintConv, max_degree=3), fingerprint),
    "fingerprint, the paper's": (partial(nn.FingerprintConv, self_weight=False), fingerprint),
    "dcnn": (nn.DCNNConv, dcnn),
    "monet": (nn.MoNetConv, monet),
    **{f"graph conv, {kind}": (partial(nn.GraphConv, aggregate=kind), graph_conv) for kind in AGGREGATES},
    "graph conv, tied": (partial(nn.GraphConv, tied=True), graph_conv),
    "graph conv, one by weight": (partial(nn.GraphConv, select=1, key="weight"), graph_conv),
    "graph conv, two by degree": (partial(nn.GraphConv, aggregate="sum", select=2), graph_conv),
    "rank": (partial(nn.RankConv, k=3), rank),
    "rank, by weight": (partial(nn.RankConv, k=3, key="weight"), rank),
    **{f"directed, {way}": (partial(nn.DirectedConv, direction=way), directed) for way in ("both", "along", "against")},
    "diffusion": (nn.DiffusionConv, diffusion),
    "diffusion, widening": (widened(nn.DiffusionConv, hops=3), diffusion),
    "gat": (partial(nn.GATConv, heads=5), gat),
    "gat, averaged": (partial(nn.GATConv, heads=2, concat=False), gat),
    "gatv2": (partial(nn.GATv2Conv, heads=3), gat),
    "gin": (partial(nn.GINConv, train_eps=True), gin),
    "gine": (partial(nn.GINEConv, eps=0.3), gine),
    "sgc": (nn.SGConv, sgc),
    "sgc, widening": (widened(nn.SGConv, hops=3), sgc),
    "appnp": (nn.APPNPConv, appnp),
    "gcnii": (lambda n_in, n_out: nn.GCNIIConv(n_in, depth=2), gcnii),
}
