"""Networks that predict for whole graphs."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, ModuleList, Parameter

from vicinal import nn, ops
from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph
from vicinal.graph.quotient import Quotients, counts_of
from vicinal.models.network import NORMS, NodeNetwork, activated
from vicinal.models.packed import Packed

READOUTS = ("sum", "mean", "max", "attention", "sum+mean", "sum+max", "sum+mean+max")
_FEW_COLOURS = 0.05  # for each node of a whole collection, in some round; a batch has several times as many


class GraphEncoder(Module):
    """Called as ``encoder(batch)``, it gives ``out_features`` numbers for each graph."""

    out_features: int
    uses_weights = False

    def prepared(self, graphs: Packed) -> Packed:
        """With whatever is worth working out once for a whole collection."""
        return graphs if self.uses_weights else replace(graphs, graph=graphs.graph.with_weights(None))  # type: ignore[arg-type]

    def node_states(self, batch: Packed) -> list[Tensor]:
        """At each depth that is read out."""
        raise InputError("this model computes nothing for single nodes")


class GraphPredictor(Module):
    """An encoder, and a dense layer that sees its result beside the features of the graph as a whole."""

    def __init__(self, encoder: GraphEncoder, context: int, out_features: int, *, hidden: int, dropout: float) -> None:
        super().__init__()
        self.encoder, self.dropout = encoder, dropout
        self.dense, self.head = nn.Linear(encoder.out_features + context, hidden), nn.Linear(hidden, out_features)

    def embed(self, batch: Packed) -> Tensor:
        return ops.activate(self.dense(torch.cat([self.encoder(batch), batch.context], 1)))

    def forward(self, batch: Packed) -> Tensor:
        return self.head(ops.dropout(self.embed(batch), self.dropout, self.training))


class ReadOut(GraphEncoder):
    """Reads out each of the node states. Sums are divided by the size of a typical graph, to start near 1."""

    def __init__(self, widths: list[int], readout: str, typical_size: int) -> None:
        super().__init__()
        check_choice("--readout", readout, READOUTS)
        self.kinds, self.scale = readout.split("+"), 1 / typical_size
        self.out_features = sum(widths) * len(self.kinds)
        self.readouts = ModuleList(
            ModuleList(nn.AttentionReadout(width) if kind == "attention" else nn.Readout(kind) for kind in self.kinds)
            for width in widths
        )

    def forward(self, batch: Packed) -> Tensor:
        states = zip(self.node_states(batch), self.readouts, strict=True)
        return self._joined(
            [readout(state, batch.graph) for state, readouts in states for readout in readouts.children()]
        )

    def _joined(self, pooled: list[Tensor]) -> Tensor:
        return torch.cat(
            [each * self.scale if kind == "sum" else each for each, kind in zip(pooled, cycle(self.kinds))], 1
        )


class Stack(ReadOut):
    """A dense layer and then convolutions, read out at every depth, as GIN is. ``None`` ignores the edges."""

    def __init__(
        self,
        convolution: Callable[[int, int], nn.Convolution] | None,
        in_features: int,
        *,
        hidden: int,
        layers: int,
        skip: bool,
        norm: str | None,
        readout: str,
        typical_size: int,
    ) -> None:
        check_choice("norm", norm, NORMS)
        widths, convolutions, make_norm = [hidden], [], NORMS[norm]
        embed = nn.Linear(in_features, hidden)
        for _ in range(layers if convolution else 0):
            assert convolution is not None
            convolutions.append(convolution(widths[-1], hidden))
            widths.append(convolutions[-1].out_features)
        super().__init__(widths, readout, typical_size)
        self.embed, self.layers, self.skip = embed, ModuleList(convolutions), skip
        self.norms = ModuleList(map(make_norm, widths[1:]) if make_norm else [])
        self.uses_weights = any(layer.uses_weights for layer in convolutions)

    def prepared(self, graphs: Packed) -> Packed:
        """With the nodes' colours, where enough nodes share one that computing by colour is quicker."""
        graphs = super().prepared(graphs)
        x, only_sums = graphs.x, bool(self.layers) and all(isinstance(layer, nn.GINConv) for layer in self.layers)
        if not (only_sums and isinstance(x, Tensor) and x.is_cpu) or graphs.graph.weighted or "attention" in self.kinds:
            return graphs
        from vicinal.graph.colouring import row_names, wl_colours  # loads Numba

        along = None if graphs.edges is None else row_names(graphs.edges.numpy())
        names = wl_colours(graphs.graph, len(self.layers), row_names(x.numpy()), along)
        colours = np.array([np.unique(each, return_inverse=True)[1] for each in names], np.int32)
        is_worth_it = (colours[1:].max(1, initial=0) < _FEW_COLOURS * graphs.graph.n_nodes).any()
        return replace(graphs, colours=colours) if is_worth_it else graphs

    def _states(self, x: ops.Features, steps: list[tuple[Graph, Tensor | None]]) -> list[Tensor]:
        states = [ops.activate(self.embed(x))]
        for depth, (layer, (graph, edges)) in enumerate(zip(self.layers, steps, strict=True)):
            h = layer(states[-1], graph, *([] if edges is None else [edges]))
            h = activated(h, self.norms[depth] if self.norms else None, "relu", counts=counts_of(graph))
            is_residual = self.skip and h.shape[1] == states[-1].shape[1]
            states.append(h + ops.dense(ops.target_rows(graph, states[-1]), h) if is_residual else h)
        return states

    def node_states(self, batch: Packed) -> list[Tensor]:
        return self._states(batch.x, [(batch.graph, batch.edges)] * len(self.layers))

    def forward(self, batch: Packed) -> Tensor:
        if batch.colours is None:
            return super().forward(batch)
        shared, edges = Quotients.of(batch.graph, batch.colours), batch.edges
        steps = [(each, None if edges is None else edges[each.edge_numbers]) for each in shared.layers]
        states = zip(self._states(batch.x[shared.examples], list(steps)), shared.readouts, strict=True)
        return self._joined([ops.spmm(members, state, kind) for state, members in states for kind in self.kinds])


class Pooled(ReadOut):
    """Any network for nodes, with its outputs read out."""

    def __init__(self, network: NodeNetwork, width: int, *, readout: str, typical_size: int) -> None:
        super().__init__([width], readout, typical_size)
        self.network, self.uses_weights = network, network.uses_weights

    def node_states(self, batch: Packed) -> list[Tensor]:
        return [self.network(batch.x, batch.graph, batch.edges)]


class Fingerprint(GraphEncoder):
    """Neural fingerprints (Duvenaud et al., NeurIPS 2015): each node adds a softmax over the slots at each depth."""

    def __init__(
        self, in_features: int, *, hidden: int, layers: int, typical_size: int, edge_features: int = 0, slots: int = 128
    ) -> None:
        super().__init__()
        widths, self.out_features = [in_features, *[hidden] * layers], slots
        self.layers = ModuleList(nn.FingerprintConv(n, hidden, edge_features=edge_features) for n in widths[:-1])
        self.norms = ModuleList(nn.BatchNorm(hidden) for _ in range(layers))
        self.writers, self.readout = ModuleList(nn.Linear(width, slots) for width in widths), nn.Readout()
        self.scale = slots**0.5 / typical_size

    def node_states(self, batch: Packed) -> list[Tensor]:
        states = [ops.dense(batch.x, batch.context)]
        for layer, norm in zip(self.layers, self.norms, strict=True):
            states.append(norm(layer(states[-1], batch.graph, batch.edges), relu=True))
        return states

    def fingerprint(self, batch: Packed) -> Tensor:
        votes = [writer(state).softmax(1) for writer, state in zip(self.writers, self.node_states(batch), strict=True)]
        return self.readout(sum(votes), batch.graph)

    def forward(self, batch: Packed) -> Tensor:
        return self.scale * self.fingerprint(batch)


class Diffusion(GraphEncoder):
    """DCNN's graph form (Atwood & Towsley, NeurIPS 2016): tanh(w_h * the mean of P^h X), for h = 0..layers."""

    uses_weights = True

    def __init__(self, in_features: int, *, hidden: int, layers: int, typical_size: int) -> None:
        super().__init__()
        self.gain, self.readout = Parameter(torch.ones(layers + 1, in_features)), nn.Readout("mean")
        self.out_features = self.gain.numel()

    def node_states(self, batch: Packed) -> list[Tensor]:
        states = [ops.dense(batch.x, self.gain)]
        while len(states) < len(self.gain):
            states.append(ops.spmm(batch.graph.normalized("random_walk"), states[-1]))
        return states

    def forward(self, batch: Packed) -> Tensor:
        means = torch.stack([self.readout(state, batch.graph) for state in self.node_states(batch)], 1)
        return (self.gain * means).tanh().flatten(1)
