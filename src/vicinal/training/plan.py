"""Choose between training on the whole graph and on samples of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch
from torch import Tensor

from vicinal import memory
from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph
from vicinal.models import NodeNetwork, Recipe
from vicinal.models.network import width_of
from vicinal.training.loop import Run
from vicinal.training.view import View

if TYPE_CHECKING:
    from vicinal.sampling import Batch, Sampler

Net = TypeVar("Net", bound=torch.nn.Module)

SAMPLERS = ("neighbours", "weighted", "layers", "subgraph")
STORE_BUDGET = 2 * 10**9  # a store is there to spare memory
_FANOUTS, _LAYER_SIZE, _SUBGRAPH_GROWTH = (15, 10, 5), 400, 40
_BATCH, _LEAST_BATCH, _LEAST_STEPS = 1024, 32, 8
_LEAST_EPOCHS, _LEAST_PATIENCE = 10, 4
_SAMPLED_RATE = 0.005  # a batch's gradient is noisier than the whole graph's


def default_budget(device: torch.device, is_store: bool) -> int:
    host = memory.installed() // 2
    if device.type == "cuda":
        return min(host, int(0.8 * torch.cuda.get_device_properties(device).total_memory))
    return min(host, STORE_BUDGET) if is_store else host


def bytes_needed(recipe: Recipe, view: View, network: NodeNetwork, *, training: bool) -> int:
    """For the whole graph at once, to within a factor of about two."""
    n_nodes, n_edges, x = view.graph.n_nodes, view.graph.n_edges, view.x
    widths = [width_of(layer) for layer in network.modules() if hasattr(layer, "out_features")]
    inputs = 4 * x.numel() if isinstance(x, Tensor) else 24 * x.pattern.n_entries
    has_edge_states = recipe.architecture == "graph-network" or recipe.options.get("aggregate") == "lstm"
    on_edges = recipe.hidden * 4 if has_edge_states else 3 * recipe.options.get("heads", 0)
    kept = (2 * inputs + 4 * n_nodes * sum(widths) * 2 + 4 * n_edges * on_edges * recipe.layers) if training else inputs
    return int(
        kept + 4 * (n_nodes * max(widths) * 3 + n_edges * on_edges) + 80 * n_edges * (recipe.architecture is not None)
    )


@dataclass(frozen=True)
class Plan:
    sampler: str | None = None  # None takes the whole graph
    batch_size: int = 0
    fanouts: tuple[int | None, ...] = ()
    reason: str = ""

    @staticmethod
    def choose(recipe: Recipe, view: View, network: NodeNetwork, n_rows: int, budget: int, n_ranks: int | None) -> Plan:
        needed = bytes_needed(recipe, view, network, training=True)
        reason = f"the whole graph needs about {memory.described(needed)} of the {memory.described(budget)} allowed"
        if recipe.sampler or recipe.batch_size or recipe.fanouts is not None or n_ranks:
            reason = f"shared among {n_ranks} rank{'s' * (n_ranks > 1)}" if n_ranks else "as asked"
        elif needed <= budget:
            return Plan(reason=reason)
        if recipe.tied_to_graph:
            raise InputError(f"this model cannot train on samples of its graph ({reason})")
        sampler = recipe.sampler or ("neighbours" if network.n_hops is not None else "subgraph")
        check_choice("--sampler", sampler, SAMPLERS)
        if sampler != "subgraph" and network.n_hops is None:
            raise InputError("this model's layers reach beyond one hop, so it can train only with --sampler subgraph")
        if sampler == "layers" and (recipe.architecture != "gcn" or recipe.skip):
            raise InputError("--sampler layers suits only GCN, without --skip")
        size = recipe.batch_size or max(min(_BATCH * (n_ranks or 1), n_rows // _LEAST_STEPS), _LEAST_BATCH)
        return Plan(sampler, size, _fanouts(recipe, sampler, network.n_hops or 0, size), reason)

    def adapted(self, recipe: Recipe, n_rows: int, stated: set[str]) -> Recipe:
        """A recipe counts epochs of one step. What the user has not stated is scaled to epochs of many."""
        if self.sampler is None or recipe.sampler == "layers":
            return recipe
        scale = (-(-n_rows // self.batch_size)) ** 0.75
        changes: dict[str, Any] = {
            "epochs": max(round(recipe.epochs / scale), min(_LEAST_EPOCHS, recipe.epochs)),
            "patience": recipe.patience and max(round(recipe.patience / scale), _LEAST_PATIENCE),
            "learning_rate": min(recipe.learning_rate, _SAMPLED_RATE),
        }
        return replace(
            recipe, stop_on_trend=False, **{name: value for name, value in changes.items() if name not in stated}
        )

    def sampler_for(self, graph: Graph) -> Sampler[Batch]:
        from vicinal import sampling

        if self.sampler == "subgraph":
            return sampling.SubgraphSampler(graph, self.fanouts[0] or graph.n_nodes)
        if self.sampler == "layers":
            return sampling.LayerSampler(graph, self.fanouts)
        return sampling.NeighborSampler(graph, self.fanouts, by_weight=self.sampler == "weighted")

    def describe(self) -> str:
        if self.sampler is None:
            return f"full-batch training: {self.reason}"
        sizes = ", ".join("all" if count is None else str(count) for count in self.fanouts)
        return f"sampled training, {self.reason}: batches of {self.batch_size:,}" + f"; {self.sampler} {sizes}" * bool(
            sizes
        )


def _fanouts(recipe: Recipe, sampler: str, n_hops: int, batch_size: int) -> tuple[int | None, ...]:
    from vicinal.sampling.base import limits

    count = 1 if sampler == "subgraph" else n_hops
    if recipe.fanouts is None:
        defaults: dict[str, list[int | None]] = {
            "subgraph": [_SUBGRAPH_GROWTH * batch_size],
            "layers": [*[_LAYER_SIZE] * (count - 1), None],  # the paper works out the first layer's sums beforehand
        }
        return tuple(defaults.get(sampler, [*_FANOUTS, *[3] * count])[:count])
    if not isinstance(recipe.fanouts, list | tuple) or len(recipe.fanouts) != count:
        wanted = "one number, the sub-graph's size" if sampler == "subgraph" else f"a number for each of {count} layers"
        raise InputError(f"--fanouts needs {wanted}, not {recipe.fanouts!r}")
    return tuple(limits("--fanouts", recipe.fanouts))


@dataclass(frozen=True)
class Trained(Generic[Net]):
    network: Net
    recipe: Recipe  # as adapted to the plan
    plan: Plan
    run: Run
