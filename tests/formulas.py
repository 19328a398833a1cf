"""Each layer's definition, written densely. A[i, j] weighs the edge from j to i."""

from functools import partial

import torch
from examples import looped, symmetric, walk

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


# name: (a function of the two widths that makes the layer, its formula)
LAYERS = {
    "gcn": (nn.GCNConv, gcn),
    "sage": (nn.SAGEConv, sage),
    "sage, normalised": (partial(nn.SAGEConv, normalize=True), sage),
    **{f"sage, {kind}": (partial(nn.SAGEConv, aggregate=kind), sage) for kind in ("gcn", "pool", "lstm")},
}
