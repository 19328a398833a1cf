"""The table from a model's name to its network and training settings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from typing import Any

from vicinal import nn
from vicinal.errors import InputError, listing
from vicinal.models.network import Network
from vicinal.storage import storable

CONVOLUTIONS: dict[str, Callable[..., nn.Convolution]] = {"gcn": nn.GCNConv, "sage": nn.SAGEConv}


@storable("recipe")
@dataclass(frozen=True)
class Recipe:
    convolution: str | None  # None ignores the graph
    options: dict[str, Any] = field(default_factory=dict)  # the convolution's own keywords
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
    decay_first_only: bool = False
    epochs: int = 500
    patience: int | None = 50
    stop_on_trend: bool = False  # stop when the loss tops its recent mean, and keep the last weights, not the best

    def check_options(self) -> None:
        known = list(signature(CONVOLUTIONS[self.convolution]).parameters)[2:] if self.convolution else []
        for name in self.options.keys() - known:
            raise InputError(f"--options: this model has no option {name!r}; it has {listing(known) or 'none'}")

    def network(self, in_features: int, out_features: int) -> Network:
        return Network(
            None if self.convolution is None else partial(CONVOLUTIONS[self.convolution], **self.options),
            in_features,
            out_features,
            hidden=self.hidden,
            layers=self.layers,
            dropout=self.dropout,
            input_dropout=self.dropout if self.drop_inputs else 0.0,
            activation=self.activation,
            skip=self.skip,
            norm=self.norm,
            embed=self.embed,
            head=self.head,
        )


MODELS: dict[str, Recipe] = {
    "auto": Recipe("sage", layers=3, dropout=0.4, drop_inputs=False, head=True, row_norm="length", weight_decay=5e-5),
    "gcn": Recipe(
        "gcn", {"bias": False}, hidden=16, decay_first_only=True, epochs=200, patience=10, stop_on_trend=True
    ),
    "sage": Recipe("sage"),
    "sage-gcn": Recipe("sage", {"aggregate": "gcn"}),
    "sage-pool": Recipe("sage", {"aggregate": "pool"}, embed=True, row_norm="length"),
    "sage-lstm": Recipe("sage", {"aggregate": "lstm"}, hidden=32, embed=True, row_norm="length"),
    "mlp": Recipe(None, drop_inputs=False, row_norm="length", epochs=300, patience=30),
}
