"""The sampled training loop that the peers share."""

import time
from itertools import pairwise

import torch
import torch.nn.functional as F


def sage_epoch(make_layer, call, batches, case, data):
    """As vicinal's "sage" recipe has it, with dropout before every layer."""
    widths = [data.features.shape[1], case["hidden"], case["hidden"], int(data.labels.max()) + 1]
    labels = torch.from_numpy(data.labels)
    layers = torch.nn.ModuleList(make_layer(*pair) for pair in pairwise(widths))
    optimiser = torch.optim.Adam(
        layers.parameters(), lr=0.005, weight_decay=5e-4, fused=torch.__version__ >= "2.4" or None
    )
    started = time.perf_counter()
    for h, structure, targets in batches:
        for depth, layer in enumerate(layers):
            h = call(layer, F.dropout(h.relu_() if depth else h, 0.5), structure, depth)
        optimiser.zero_grad()
        F.cross_entropy(h[: len(targets)], labels[targets]).backward()
        optimiser.step()
    return time.perf_counter() - started
