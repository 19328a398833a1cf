"""Run a network for nodes on samples of its graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.graph.memo import habits
from vicinal.models import NodeNetwork, ReceptiveField
from vicinal.training.plan import Plan
from vicinal.training.view import View, gathered


@dataclass
class Batcher:
    """``prepare`` is for another thread: it samples, gathers and derives from the blocks what the layers will need."""

    network: NodeNetwork
    plan: Plan
    view: View
    device: torch.device
    _routine: Callable[[Any], None] | None = field(default=None, init=False)
    _last_blocks: Any = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.view = self.view.seen_by(self.network)
        self._sampler = self.plan.sampler_for(self.view.graph)

    def prepare(self, nodes: np.ndarray, key: int) -> Callable[[], Tensor]:
        """A function that gives the outputs of some distinct nodes."""
        view, edges = self.view, None
        batch = self._sampler.sample(view.rows(nodes), key)
        x, blocks = gathered(view.x, batch.nodes, self.device), batch.blocks
        if view.edges is not None:
            edges = [gathered(view.edges, block.edge_numbers, self.device) for block in blocks]
        if self._routine is not None:
            self._routine(blocks)

        def outputs() -> Tensor:
            if self._routine is None:  # the blocks before these have been through a backward pass too
                self._routine, self._last_blocks = (
                    (habits(self._last_blocks), None) if self._last_blocks else (None, blocks)
                )
            if self.plan.sampler == "subgraph":
                return self.network(x, blocks[0], edges and edges[0])[: len(nodes)]
            return self.network(x, ReceptiveField.sampled(blocks, edges))

        return outputs
