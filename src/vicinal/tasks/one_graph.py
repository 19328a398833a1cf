"""What the estimators that work on one graph share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vicinal import memory
from vicinal.data import GraphData, Store
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.errors import InputError, check_choice, listing
from vicinal.models import NodeNetwork, Recipe
from vicinal.tasks.estimator import Estimator
from vicinal.training.loop import Run
from vicinal.training.plan import default_budget
from vicinal.training.view import NodeData


@dataclass(kw_only=True, eq=False, repr=False)
class OneGraphEstimator(Estimator):
    """Adds these keywords to :class:`Estimator`. Giving ``batch_size``, ``fanouts`` or ``sampler`` asks for sampling.

    Args:
        graph_features: Features computed from the graph. "structure" carries over to any graph; "communities" adds
            coordinates that tie the model to this one; "none" adds nothing. "auto" chooses as the task's page says.
        memory: Such as "4GB". Training samples, and prediction goes in chunks, if the whole graph would need more.
        batch_size: Nodes, or pairs of them, in a training step.
        fanouts: Neighbours to sample at each hop, first hop first; -1 takes all.
        sampler: "neighbours", "weighted", "layers" or "subgraph".
    """

    graph_features: str = "auto"
    memory: int | str | None = None
    batch_size: int | None = None
    fanouts: Sequence[int] | None = None
    sampler: str | None = None

    def _budget(self, data: NodeData, device: torch.device) -> int:
        return default_budget(device, isinstance(data, Store)) if self.memory is None else memory.n_bytes(self.memory)

    def _stated(self) -> frozenset[str]:
        """The settings that a plan must leave as the user gave them."""
        return frozenset(
            name for name in ("epochs", "patience", "learning_rate") if getattr(self, name) not in (None, "auto")
        )

    def _encoders(
        self, data: GraphData, reserved: list[str], recipe: Recipe, *, otherwise: str
    ) -> tuple[FeatureEncoder, EdgeEncoder | None, list[str]]:
        """``otherwise`` names the graph features for nodes that have none of their own."""
        check_choice("--graph-features", self.graph_features, ("auto", "none", "structure", "communities"))
        encoder, notes = FeatureEncoder.fit(data, ["split"])
        kind = (
            self.graph_features if self.graph_features != "auto" else "none" if encoder.has_own_features else otherwise
        )
        if kind == "none" and not encoder.has_own_features:
            raise InputError("the nodes have no usable columns, so --graph-features cannot be 'none'")
        encoder = encoder if kind == "none" else encoder.with_structure(data)
        encoder = encoder.with_communities(data, self.seed) if kind == "communities" else encoder
        edges, edge_notes = EdgeEncoder.fit(data, reserved) if recipe.uses_edge_features else (None, [])
        return encoder, edges, [*notes, *edge_notes]

    def _remarks(
        self,
        data: NodeData,
        encoder: FeatureEncoder,
        network: NodeNetwork,
        recipe: Recipe,
        run: Run,
        unused: Sequence[str],
    ) -> list[str]:
        remarks = []
        if encoder.communities is not None:
            remarks.append("features from the graph's structure and communities; the model is tied to this graph")
        elif encoder.structure is not None:
            remarks.append("features from the graph's structure; they carry over to other graphs")
        if data.graph.weighted and not network.uses_weights and not recipe.uses_edge_features:
            remarks.append(f"{self.model} cannot use the edge weights")
        if unused and not recipe.uses_edge_features:
            remarks.append(f"{self.model} cannot use the edge columns {listing(unused, 4)}; see --weight")
        return [*remarks, f"{self.model}: kept epoch {run.kept_epoch} of {len(run.history)}"]

    def _as_in_training(self, data: GraphData) -> GraphData:
        self._check_fitted()
        check_graph_data(data)
        return self._weighted_as_in_training(data.read_as(self.fitted_.rules))


def check_graph_data(data: object) -> None:
    if not isinstance(data, GraphData):
        raise InputError(f"expected what read_graph or GraphData(graph, features) returns, not {type(data).__name__}")
