"""PATCHY-SAN's network."""

from dataclasses import replace

from torch import Tensor

from vicinal import nn, ops
from vicinal.models.packed import Packed
from vicinal.models.whole import GraphEncoder
from vicinal.nn.base import check_positive

_SPAN = 10  # fields that the second convolution sees at once


class PatchySan(GraphEncoder):
    """A convolution over each field, and one of half as many channels along their sequence (Niepert et al., 2016).

    ``width`` is by default the size of a typical graph over the ``stride``. The edge channels are the edges' features,
    and join the node channels before the first activation.
    """

    def __init__(
        self,
        in_features: int,
        *,
        hidden: int,
        layers: int,
        typical_size: int,
        edge_features: int = 0,
        size: int = 10,
        width: int | None = None,
        stride: int = 1,
        labeling: str = "wl",
        channels: int = 16,
    ) -> None:
        super().__init__()
        check_positive(stride=stride, width=1 if width is None else width, channels=channels)
        self.size, self.stride, self.labeling = size, stride, labeling
        self.width, narrow = width or -(-typical_size // stride), -(-channels // 2)
        self.span = min(_SPAN, self.width)
        self.first = nn.FieldConv(in_features, channels, size, edge_features=edge_features)
        self.second = nn.Linear(self.span * channels, narrow)
        self.out_features = (self.width - self.span + 1) * narrow

    def prepared(self, graphs: Packed) -> Packed:
        from vicinal.graph.fields import receptive_fields  # loads Numba

        x, sizes = ops.dense(graphs.x, graphs.context), {"width": self.width, "size": self.size, "stride": self.stride}
        fields = receptive_fields(graphs.graph, x, graphs.edges, labeling=self.labeling, **sizes)
        return replace(graphs, fields=fields)

    def forward(self, batch: Packed) -> Tensor:
        h = ops.activate(self.first(batch.x, batch.graph, batch.fields, batch.edges))
        return ops.activate(self.second(h.unfold(1, self.span, 1).flatten(2))).flatten(1)
