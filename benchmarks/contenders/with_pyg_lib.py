"""PyG with its compiled sampler, in an environment of its own. Each layer is trimmed to the rows that it needs."""

import numpy as np
import pyg_lib
import torch
from contenders.loops import sage_epoch
from torch_geometric import nn
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader


def sampler(adjacency, fanouts):
    matrix = [torch.from_numpy(each).long() for each in (adjacency.indptr, adjacency.indices)]
    return lambda nodes: len(
        pyg_lib.sampler.neighbor_sample(*matrix, nodes, fanouts, csc=True, return_edge_id=False)[0]
    )


def trimmed(layer, h, batch, depth):
    n_targets, n_edges = sum(batch.num_sampled_nodes[: 3 - depth]), sum(batch.num_sampled_edges[: 3 - depth])
    source, target = batch.edge_index[:, :n_edges]
    indptr = torch._convert_indices_from_coo_to_csr(target, n_targets)
    return layer((h, h[:n_targets]), torch.sparse_csr_tensor(indptr, source, torch.ones(n_edges), (n_targets, len(h))))


def sampled_epoch(case, data, nodes, batch_size, variant):
    graph = Data(torch.from_numpy(data.features), torch.from_numpy(np.array(data.adjacency.nonzero(), np.int64)))
    loader = NeighborLoader(
        graph, case["fanouts"], input_nodes=torch.from_numpy(nodes), batch_size=batch_size, shuffle=True
    )
    return sage_epoch(
        nn.SAGEConv, trimmed, ((each.x, each, each.n_id[: each.batch_size]) for each in loader), case, data
    )
