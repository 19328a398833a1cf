"""PyTorch Geometric. Without "CSR" in the variant it gets an edge list, and "default" leaves caching off."""

from itertools import pairwise

import numpy as np
import torch
from torch_geometric import nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor


def layers(name, widths, adjacency, variant, **keywords):
    n, csr = adjacency.shape[0], "CSR" in variant
    edges, weight = torch.from_numpy(np.array(adjacency.nonzero(), np.int64)), None
    if name == "gcn" and variant != "default":  # normalised once, ahead of time
        edges, weight = gcn_norm(edges, num_nodes=n)
        keywords["normalize"] = False
    graph = (to_torch_csr_tensor(edges, weight, n),) if csr else (edges,) if weight is None else (edges, weight)
    made = [{"gcn": nn.GCNConv, "sage": nn.SAGEConv}[name](*pair, **keywords) for pair in pairwise(widths)]
    return [(layer, lambda x, layer=layer: layer(x, *graph)) for layer in made]
