"""A model's network and training settings, as plain values that a model file can hold."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from inspect import Parameter, signature
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from vicinal import nn
from vicinal.errors import InputError, check_choice, listing
from vicinal.graph import Graph
from vicinal.models.forecasting import RecurrentNetwork, Sizes, WindowNetwork
from vicinal.models.network import Network, NodeNetwork
from vicinal.models.pairs import DECODERS, PairNetwork
from vicinal.models.patchy import PatchySan
from vicinal.models.special import GCNII, LGCN, EdgeStateNetwork
from vicinal.models.whole import Diffusion, Fingerprint, GraphEncoder, GraphPredictor, Pooled, Stack
from vicinal.storage import storable

if TYPE_CHECKING:
    from vicinal.models.signals import SignalNetwork

# Model files hold these names.
CONVOLUTIONS: dict[str, Callable[..., nn.Convolution]] = {
    "appnp": nn.APPNPConv,
    "cheb": nn.ChebConv,
    "dcnn": nn.DCNNConv,
    "dcrnn": nn.DiffusionConv,
    "directed": nn.DirectedConv,
    "fingerprint": nn.FingerprintConv,
    "gat": nn.GATConv,
    "gatv2": nn.GATv2Conv,
    "gcn": nn.GCNConv,
    "gin": nn.GINConv,
    "gine": nn.GINEConv,
    "graph-conv": nn.GraphConv,
    "monet": nn.MoNetConv,
    "rank": nn.RankConv,
    "sage": nn.SAGEConv,
    "sgc": nn.SGConv,
    "spectral": nn.SpectralConv,
    "structure-aware": nn.StructureAwareConv,
}
NETWORKS: dict[str, Callable[..., NodeNetwork]] = {"gcnii": GCNII, "graph-network": EdgeStateNetwork, "lgcn": LGCN}
ENCODERS: dict[str, Callable[..., GraphEncoder]] = {
    "diffusion": Diffusion,
    "neural-fingerprint": Fingerprint,
    "patchy-san": PatchySan,
}
_NOT_OPTIONS = (
    "typical_size",
    "in_features",
    "out_features",
    "edge_features",
    "hidden",
    "layers",
    "kernel",
    "coordinates",
)
_LEAST_DECAY = 1e-5
_HEAD = 128  # the least width of the dense layer after a readout


@storable("recipe")
@dataclass(frozen=True)
class Recipe:
    architecture: str | None  # a convolution to stack or a whole network, by name; None ignores the graph
    options: dict[str, Any] = field(default_factory=dict)  # its own keywords
    last_options: dict[str, Any] = field(default_factory=dict)  # those that differ in the output layer
    hidden: int = 64
    layers: int = 2
    dropout: float = 0.5
    drop_inputs: bool = True
    activation: str | None = "relu"
    skip: bool = False
    norm: str | None = None
    embed: bool = False
    head: bool = False
    row_norm: str = "sum"  # what each row of sparse features is scaled to have at 1: its "sum" or its "length"
    learning_rate: float = 0.01
    weight_decay: float = 5e-4  # added to the gradient, as in Adam, not AdamW
    layer_decay: float | None = None  # that of the graph layers, if it differs
    decay_first_only: bool = False
    epochs: int = 500
    patience: int | None = 50
    stop_on_trend: bool = False  # stop when the loss tops its recent mean, and keep the last weights, not the best
    tied_to_graph: bool = False
    batch_size: int | None = None  # None leaves it to the task
    decoder: str | None = None  # for pairs of nodes
    dimensions: int = 64  # of the vectors that it takes
    negatives: int = 1  # for each link
    self_links: bool = False  # whether a node counts as linked to itself, as GAE has it
    dot_bias: float | None = None
    sampler: str | None = None
    fanouts: Sequence[int] | None = None
    decay_rows: int | None = None  # past so many training rows, the weight decay falls in proportion
    anneal: bool = False  # lower the learning rate to 0 along half a cosine
    readout: str | None = None  # for whole graphs, if the network has none of its own
    enriched: bool = False  # for whole graphs: add structural features or descriptors, and average with a kernel
    recurrent: bool = False  # for forecasts: whether the convolution sits in a GRU
    consistency: float = 0.0  # the weight of a loss that draws every node towards its recent, sharpened prediction

    def _keywords(self) -> Mapping[str, Parameter]:
        makers: dict[str, Callable[..., Any]] = {**CONVOLUTIONS, **NETWORKS, **ENCODERS}
        return signature(makers[self.architecture]).parameters if self.architecture in makers else {}

    @property
    def uses_edge_features(self) -> bool:
        return "edge_features" in self._keywords()

    def check(self) -> None:
        is_whole = self.architecture in NETWORKS or self.architecture in ENCODERS
        known = [name for name in self._keywords() if name not in _NOT_OPTIONS and not (is_whole and name == "dropout")]
        for name in self.options.keys() - known:
            raise InputError(f"--options: this model has no option {name!r}; it has {listing(known) or 'none'}")
        for name, value in self.options.items():
            default = self._keywords()[name].default
            kind = type(default) if isinstance(default, bool | str) else Real
            if not isinstance(value, kind) and not (value is None and default is None):
                raise InputError(f"--options: {name} cannot be {value!r}; its default is {default!r}")
        if is_whole and (self.skip or self.norm):
            raise InputError(f"{self.architecture} has its own connections and takes neither --skip nor --norm")
        check_choice("--decoder", self.decoder or "dot", DECODERS)
        if self.architecture in ENCODERS and self.readout:
            raise InputError(f"{self.architecture} has its own readout")

    def _options(self, edge_features: int) -> dict[str, Any]:
        return {**self.options, **({"edge_features": edge_features} if edge_features else {})}

    def _convolution(self, edge_features: int) -> Callable[..., nn.Convolution] | None:
        return (
            None
            if self.architecture is None
            else partial(CONVOLUTIONS[self.architecture], **self._options(edge_features))
        )

    def network(self, in_features: int, out_features: int, edge_features: int = 0) -> NodeNetwork:
        sizes: dict[str, Any] = {"hidden": self.hidden, "layers": self.layers, "dropout": self.dropout}
        if self.architecture in NETWORKS:
            return NETWORKS[self.architecture](in_features, out_features, **sizes, **self._options(edge_features))
        convolution = self._convolution(edge_features)
        return Network(
            convolution,
            in_features,
            out_features,
            **sizes,
            input_dropout=self.dropout if self.drop_inputs else 0.0,
            activation=self.activation,
            skip=self.skip,
            norm=self.norm,
            embed=self.embed,
            head=self.head,
            last_convolution=convolution and partial(convolution, **self.last_options),
        )

    def graph_network(
        self, in_features: int, out_features: int, edge_features: int, context: int, typical_size: int
    ) -> GraphPredictor:
        """For whole graphs, each with ``context`` features of its own. Dropout follows the readout."""
        sizes: dict[str, Any] = {"hidden": self.hidden, "layers": self.layers, "typical_size": typical_size}
        encoder: GraphEncoder
        if self.architecture in ENCODERS:
            encoder = ENCODERS[self.architecture](in_features, **sizes, **self._options(edge_features))
        elif self.architecture in NETWORKS:
            nodes = replace(self, dropout=0.0).network(in_features, self.hidden, edge_features)
            encoder = Pooled(nodes, self.hidden, readout=str(self.readout), typical_size=typical_size)
        else:
            joints: dict[str, Any] = {"skip": self.skip, "norm": self.norm, "readout": self.readout}
            encoder = Stack(self._convolution(edge_features), in_features, **sizes, **joints)
        return GraphPredictor(encoder, context, out_features, hidden=max(self.hidden, _HEAD), dropout=self.dropout)

    def pair_network(
        self,
        in_features: int,
        edge_features: int,
        pair_features: int,
        out_features: int | None,
        directed: bool,
        ordered: bool,
    ) -> PairNetwork:
        """Without ``out_features`` it scores links, by a dot product to which any MLP adds.

        ``directed`` gives a node one vector as a source and another as a target. ``ordered`` is for the MLP.
        """
        if self.decoder is None and out_features:
            return PairNetwork(self.network(in_features, out_features, edge_features), None, None)
        width, mlp = self.dimensions * (1 + directed), None
        encoder = self.network(in_features, width, edge_features)
        is_normalised = self.norm is not None or self.architecture == "graph-network"  # so its vectors start out long
        scale = 3 / self.dimensions if is_normalised else 1.0
        if self.decoder != "dot":
            mlp = nn.MLPDecoder(
                width, out_features or 1, pair_features=pair_features, dropout=self.dropout, directed=ordered
            )
        return PairNetwork(
            encoder,
            None if out_features else nn.DotDecoder(directed=directed, scale=scale, bias=self.dot_bias),
            mlp,
        )

    def forecasting_network(self, sizes: Sizes, graph: Graph) -> WindowNetwork | RecurrentNetwork:
        shape: dict[str, Any] = {"hidden": self.hidden, "layers": self.layers, "dropout": self.dropout}
        if self.recurrent:
            return RecurrentNetwork(self._convolution(0), sizes, graph, **shape)
        return WindowNetwork(sizes, graph if self.architecture else Graph.from_edges([], [], graph.n_nodes), **shape)

    def signal_network(
        self, graph: Graph, levels: Sequence[np.ndarray], out_features: int, positions: Tensor | None
    ) -> SignalNetwork:
        from vicinal.models.signals import SignalNetwork  # loads Numba

        convolution = self._convolution(0)
        if convolution and self.architecture == "monet" and positions is not None:
            kernel = partial(
                nn.GaussianKernel, self.options.get("kernels", 3), positions.shape[1], scatter=0.8, spread=0.6
            )
            make = partial(convolution, coordinates="cartesian", dimensions=positions.shape[1])
            convolution = lambda *widths: make(*widths, kernel=kernel())  # noqa: E731
        else:
            positions = None
        shape: dict[str, Any] = {"hidden": self.hidden, "dropout": self.dropout, "norm": self.norm == "batch"}
        return SignalNetwork(convolution, graph, levels, out_features, **shape, positions=positions)

    def for_rows(self, n_rows: int) -> Recipe:
        if not self.decay_rows or n_rows <= self.decay_rows:
            return self
        return replace(self, weight_decay=max(self.weight_decay * self.decay_rows / n_rows, _LEAST_DECAY))

    def decays(self, names: list[str]) -> list[float]:
        """The weight decay of each of a network's parameters."""
        if self.decay_first_only:
            return [0.0 if at else self.weight_decay for at in range(len(names))]
        in_layers = self.weight_decay if self.layer_decay is None else self.layer_decay
        return [in_layers if name.startswith("layers.") else self.weight_decay for name in names]
