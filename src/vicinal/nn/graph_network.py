"""Edge embeddings, and the full graph network."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from vicinal import ops
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.graph.batch import gathering
from vicinal.nn.base import glorot, zeros
from vicinal.nn.linear import MLP, Linear
from vicinal.ops.edges import check_edges


class EdgeEmbedding(Module):
    """A vector for each edge j -> i: an MLP of [e_ij, x_i, x_j], in the graph's edge order.

    The two directions of an undirected edge differ. Weights count only if passed among the edge features.
    """

    def __init__(
        self, in_features: int, out_features: int, *, edge_features: int = 0, hidden: int | None = None
    ) -> None:
        super().__init__()
        self.edge_features, hidden = edge_features, hidden or out_features
        self.weight, self.bias = glorot(edge_features + 2 * in_features, hidden), zeros(hidden)
        self.output = Linear(hidden, out_features)

    def forward(
        self, x: ops.Features, graph: Graph, edges: Tensor | None = None, at_target: Tensor | None = None
    ) -> Tensor:
        """``at_target`` is added, before the activation, to the edges into each node."""
        edges, n_in = check_edges(edges, graph, self.edge_features), x.shape[-1]
        of_edge, of_target, of_source = self.weight.split([self.edge_features, n_in, n_in])
        # The nodes' share of the first layer is computed once for each node, not once for each edge.
        own = ops.linear(
            ops.target_rows(graph, x), of_target, self.bias if at_target is None else at_target + self.bias
        )
        hidden = ops.linear(edges.to(of_edge), of_edge) if self.edge_features else None
        hidden = ops.gather(graph, ops.linear(x, of_source), add=ops.gather(graph, own, "target", add=hidden))
        return self.output(ops.activate(hidden))


class GraphState(NamedTuple):
    nodes: Tensor
    edges: Tensor
    graphs: Tensor | None


class GraphNetwork(Module):
    """A graph network block (Battaglia et al., 2018, arXiv:1806.01261). Each phi is an MLP of its arguments, joined.

        e'_ij = phi_e(e_ij, x_i, x_j, g),   x'_i = phi_v(x_i, aggregate of e'_ij, g),   g' = phi_g(g, all x', all e')

    All three come out ``out_features`` wide. There is one g for each graph of a ``GraphBatch``, and the last step
    aggregates within each graph. ``graph_features=None`` drops g, which leaves the edge-embedding network.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        edge_features: int = 0,
        graph_features: int | None = 0,
        aggregate: str = "sum",
    ) -> None:
        super().__init__()
        self.graph_features, self.aggregate, n_global = graph_features, aggregate, graph_features or 0
        self.edge = EdgeEmbedding(in_features, out_features, edge_features=edge_features)
        self.edge_from_graph = glorot(n_global, out_features)
        self.node = MLP(in_features + out_features + n_global, out_features, out_features)
        self.graph = None if graph_features is None else MLP(n_global + 2 * out_features, out_features, out_features)

    def forward(
        self, x: ops.Features, graph: Graph, edges: Tensor | None = None, graphs: Tensor | None = None
    ) -> GraphState:
        graph.check_square("GraphNetwork")
        x, of_nodes, of_edges = ops.dense(x, self.edge_from_graph), gathering(graph), gathering(graph, True)
        shape = (of_nodes.n_targets, self.graph_features or 0)
        graphs = x.new_zeros(shape) if graphs is None and not self.graph_features else graphs
        if graphs is None or graphs.shape != shape:
            raise InputError(f"the graphs' features must have shape {shape}")
        context = ops.spmm(of_nodes.reversed(), graphs)
        edges = self.edge(x, graph, edges, ops.linear(context, self.edge_from_graph) if self.graph_features else None)
        nodes = self.node(torch.cat([x, ops.segment_reduce(edges, graph, reduce=self.aggregate), context], 1))
        if self.graph is None:
            return GraphState(nodes, edges, None)
        pooled = ops.spmm(of_nodes, nodes, self.aggregate), ops.spmm(of_edges, edges, self.aggregate)
        return GraphState(nodes, edges, self.graph(torch.cat([graphs, *pooled], 1)))
