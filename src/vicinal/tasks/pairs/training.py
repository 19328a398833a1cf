"""Train a network on pairs of nodes, on the whole graph or on samples of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vicinal import ops
from vicinal.models import PairNetwork, Recipe
from vicinal.sampling.base import ahead
from vicinal.training.batches import Batcher
from vicinal.training.inference import exact_outputs
from vicinal.training.loop import Step, train
from vicinal.training.plan import Plan, Trained
from vicinal.training.stopping import Validation
from vicinal.training.view import View

PAIRS_AT_ONCE = 1 << 16
_MOST_FOR_DOT, _MOST_FOR_MLP = 1 << 21, 1 << 16  # examples in a full-batch step


class Pairs(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    features: Tensor | None
    loss: Callable[[Tensor], Tensor]


class Lesson(NamedTuple):
    """Examples, and the view of the graph that they are to be predicted from."""

    view: View
    n_examples: int
    pairs: Callable[[np.ndarray, int], Pairs]  # of some examples, given a key for any draws


@dataclass(frozen=True)
class PairProblem:
    seed: int
    device: torch.device
    budget: int
    stated: frozenset[str]

    def exactly(self) -> PairProblem:
        """For a refit, which must take the steps that the scored model did."""
        return replace(self, stated=frozenset(["epochs", "learning_rate"]))

    def train(
        self,
        recipe: Recipe,
        build: Callable[[], PairNetwork],
        lessons: Sequence[Lesson],
        validate: Callable[[PairNetwork], Validation] | None,
        label: str | None,
        announce: Callable[[Plan], object] = id,
    ) -> Trained[PairNetwork]:
        """A full-batch epoch takes a step for each lesson; a sampled one goes through them all in batches."""
        n_examples = sum(lesson.n_examples for lesson in lessons)
        with ops.seeded(int(self.seed)):
            network = build().to(self.device)
            plan = Plan.choose(recipe, lessons[0].view, network.encoder, n_examples, self.budget, None)
            announce(plan)
            recipe = plan.adapted(recipe, n_examples // len(lessons), set(self.stated))
            size = plan.batch_size or (_MOST_FOR_DOT if network.mlp is None else _MOST_FOR_MLP)

            @cache
            def runner(at: int) -> Batcher | View:
                view = lessons[at].view
                return (
                    Batcher(network.encoder, plan, view, self.device)
                    if plan.sampler
                    else view.seen_by(network.encoder).to(self.device)
                )

            def prepared(job: tuple[int, np.ndarray, int]) -> Step:
                at, examples, key = job
                (source, target, features, loss), own = lessons[at].pairs(examples, key), runner(at)
                features = None if features is None else features.to(self.device)
                if isinstance(own, View):
                    return lambda: loss(network(network.encoder(own.x, own.graph, own.edges), source, target, features))
                nodes, ends = np.unique([source, target], return_inverse=True)
                vectors = own.prepare(nodes, key)
                return lambda: loss(network(vectors(), *ends, features))

            def steps(epoch: int, first: int) -> Iterator[Step]:
                random, jobs = np.random.default_rng([self.seed, epoch]), []
                for at, lesson in enumerate(lessons):
                    count = lesson.n_examples
                    parts = (
                        np.array_split(random.permutation(count), -(-count // size))
                        if count > size
                        else [np.arange(count)]
                    )
                    jobs += [(at, part, int(random.integers(2**62))) for part in parts]
                jobs = [jobs[at] for at in random.permutation(len(jobs))][first:]
                return (ahead if len(jobs) > 1 else map)(prepared, jobs)

            run = train(network, recipe, steps, validate and (lambda: validate(network)), label=label)
        return Trained(network, recipe, plan, run)


def node_vectors(network: PairNetwork, recipe: Recipe, view: View, budget: int) -> Tensor:
    """Exactly, on the network's device."""
    return exact_outputs(network.encoder, recipe, view, None, budget).to(next(network.parameters()).device)


@torch.no_grad()
def decoded(network: PairNetwork, z: Tensor, ends: np.ndarray, features: Callable[[slice], Tensor | None]) -> Tensor:
    """On the CPU, for any number of pairs. ``features`` gives those of a slice of them."""
    outputs = []
    for start in range(0, max(ends.shape[1], 1), PAIRS_AT_ONCE):
        own = features(part := slice(start, start + PAIRS_AT_ONCE))
        outputs.append(network(z, *ends[:, part], None if own is None else own.to(z.device)).cpu())
    return torch.cat(outputs)
