"""The training loop."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from vicinal.errors import InputError, TeamError
from vicinal.models import Recipe
from vicinal.ops.random import generator
from vicinal.ops.replay import Replayed
from vicinal.training.adam import Adam
from vicinal.training.progress import progress_bar
from vicinal.training.session import Session, Snapshot, current_session
from vicinal.training.stopping import KeepBest, Validation, is_hopeless, stopping_rule

Step = Callable[[], Tensor]  # gives a batch's loss; in a team, this rank's part of it


@dataclass(frozen=True)
class Epoch:
    loss: float
    validation: Validation | None
    seconds: float


@dataclass(frozen=True)
class Run:
    history: list[Epoch]
    kept_epoch: int  # counted from 1
    overall: Validation | None = None  # if the run is one of several, theirs together

    @property
    def standing(self) -> Validation | None:
        return self.overall or (self.history[self.kept_epoch - 1].validation if self.history else None)


def train(
    network: Module,
    recipe: Recipe,
    steps: Callable[[int, int], Iterable[Step]],
    validate: Callable[[], Validation] | None,
    *,
    label: str | None = None,
    static: bool = False,
) -> Run:
    """Train in place, and leave the network in evaluation mode.

    ``steps(epoch, first)`` yields an epoch's steps from that one on, the same whenever it is asked. Without
    ``validate`` or patience, every epoch runs. ``label`` titles the progress bar; without one there is no bar.
    ``static`` promises that every step does the same operations on the same tensors, so that a small one is replayed.
    """
    session = current_session()
    snapshot = session.start_run()
    if snapshot is not None and snapshot.kept_epoch is not None:
        load_weights(network, snapshot.weights).eval()
        return Run(_epochs(snapshot.history), snapshot.kept_epoch)
    training = _Training(network, recipe, validate, session, snapshot)
    if static and not recipe.anneal and not session.team.is_joined:
        (step,) = steps(0, 0)
        replayed = Replayed(lambda: training.descend(step))
        losses: Callable[[int, int], Iterable[Tensor]] = lambda _, first: [] if first else [replayed()]  # noqa: E731
    else:
        losses = lambda epoch, first: map(training.descend, steps(epoch, first))  # noqa: E731
    with (
        progress_bar(label, recipe.epochs, len(training.history)) as advance,
        torch.enable_grad(),
        session.stopping_gently(),
    ):
        try:
            for epoch in training.epochs(losses):
                advance(epoch.loss)
        except TeamError:  # the failed step changed nothing
            session.record(training.snapshot, now=True)
            raise
    return training.finish()


def in_batches(
    loss: Callable[[np.ndarray], Tensor], rows: np.ndarray, size: int, seed: int, most: int | None = None
) -> Callable[[int, int], Iterator[Step]]:
    """The ``steps`` that go through the rows, or ``most`` of them, in a new order every epoch."""

    def steps(epoch: int, first: int) -> Iterator[Step]:
        order = np.random.default_rng([seed, epoch]).permutation(rows)[:most]
        return (partial(loss, part) for part in np.array_split(order, -(-len(order) // size))[first:])

    return steps


def weights_of(network: Module) -> dict[str, np.ndarray]:
    return _arrays(network.state_dict())


def load_weights(network: Module, weights: dict[str, np.ndarray]) -> Module:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return network


def _arrays(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in tensors.items()}


def _epochs(rows: np.ndarray) -> list[Epoch]:
    return [Epoch(loss, Validation(*rest) if rest else None, seconds) for loss, seconds, *rest in rows.tolist()]


class _Training:
    def __init__(
        self,
        network: Module,
        recipe: Recipe,
        validate: Callable[[], Validation] | None,
        session: Session,
        snapshot: Snapshot | None,
    ) -> None:
        names, parameters = zip(*network.named_parameters(), strict=True)
        self.network, self.recipe, self.validate, self.session = network.train(), recipe, validate, session
        self.optimiser = Adam(list(parameters), recipe.decays(list(names)), recipe.learning_rate)
        self.device, self.stopping = parameters[0].device, stopping_rule(recipe) if validate else None
        self.generators = [each for each in dict.fromkeys([generator(), generator(self.device)]) if each is not None]
        self.history: list[Epoch] = []
        self.step_losses: list[Tensor] = []
        self.best: dict[str, Tensor] = {}
        self.must_stop = False
        if snapshot is not None:
            self._restore(snapshot)
        for each in self.generators if session.team.rank else []:  # the ranks start alike, but drop other units
            each.manual_seed(hash((each.initial_seed(), session.team.rank, int(self.optimiser.steps))) % 2**63)

    def epochs(self, losses: Callable[[int, int], Iterable[Tensor]]) -> Iterator[Epoch]:
        recipe, session = self.recipe, self.session
        while len(self.history) < recipe.epochs and not self._is_done():
            started, done = time.perf_counter(), len(self.history)
            if recipe.anneal:
                self.optimiser.learning_rate = recipe.learning_rate * (1 + math.cos(math.pi * done / recipe.epochs)) / 2
            for loss in losses(done, len(self.step_losses)):
                self.step_losses.append(loss)
                session.has_stopped = self.must_stop if session.team.is_joined else session.is_asked_to_stop
                session.record(self.snapshot, now=session.has_stopped)
                if session.has_stopped:
                    return
            mean = (self.step_losses[0] if len(self.step_losses) == 1 else torch.stack(self.step_losses).mean()).item()
            if not math.isfinite(mean):
                raise InputError("training diverged: the loss is no longer finite. Try a lower --learning-rate")
            self._agree_on_statistics()
            validation, self.step_losses = self._validated(), []
            self.history.append(Epoch(mean, validation, time.perf_counter() - started))
            yield self.history[-1]

    def _is_done(self) -> bool:
        if self.stopping is None or self.stopping.is_done or self.session.bar == -math.inf:
            return bool(self.stopping and self.stopping.is_done)
        return is_hopeless(
            [each.validation for each in self.history if each.validation], self.recipe.epochs, self.session.bar
        )

    def descend(self, step: Step) -> Tensor:
        with self._precision():
            loss = step()
        gradients, loss = self.optimiser.gradients(loss), loss.detach()
        if self.session.team.is_joined:  # all ranks must stop at one step, so the wish to stop travels with it
            wish = loss.new_tensor(self.session.is_asked_to_stop)
            *gradients, loss, wish = self.session.team.sums([*gradients, loss, wish])
            self.must_stop, loss = bool(wish), loss.clone()
        self.optimiser.step(gradients)
        return loss

    def _precision(self) -> AbstractContextManager[Any]:
        dtype = self.session.precision
        return nullcontext() if dtype is None else torch.autocast(self.device.type, dtype, cache_enabled=False)

    def _agree_on_statistics(self) -> None:
        team = self.session.team
        if team.is_joined and (buffers := [each for each in self.network.buffers() if each.is_floating_point()]):
            for buffer, total in zip(buffers, team.sums(buffers), strict=True):
                buffer.copy_(total / team.size)

    def _validated(self) -> Validation | None:
        if self.stopping is None or self.validate is None:
            return None
        with torch.no_grad():
            self.network.eval()
            validation = self.validate()
            self.network.train()
        self.stopping.note(validation)
        if isinstance(self.stopping, KeepBest) and self.stopping.kept_epoch == self.stopping.epoch:
            self.best = {name: value.clone() for name, value in self.network.state_dict().items()}
        return validation

    def finish(self) -> Run:
        if self.best:
            self.network.load_state_dict(self.best)
        kept = self.stopping.kept_epoch if isinstance(self.stopping, KeepBest) else len(self.history)
        if not self.session.has_stopped:
            self.session.record(lambda: Snapshot(weights_of(self.network), self._table(), kept), keep=True)
        self.network.eval()
        return Run(self.history, kept)

    def _table(self) -> np.ndarray:
        return np.array([(epoch.loss, epoch.seconds, *(epoch.validation or ())) for epoch in self.history])

    def snapshot(self) -> Snapshot:
        return Snapshot(
            weights_of(self.network),
            self._table(),
            best=_arrays(self.best),
            optimiser=[each.cpu().numpy().copy() for each in self.optimiser.state],
            generators=[each.get_state().numpy() for each in self.generators],
            step_losses=torch.stack(self.step_losses).cpu().numpy() if self.step_losses else np.empty(0, np.float32),
        )

    def _restore(self, snapshot: Snapshot) -> None:
        load_weights(self.network, snapshot.weights)
        self.history = _epochs(snapshot.history)
        self.step_losses = [*torch.tensor(snapshot.step_losses, device=self.device)]
        self.best = {name: torch.tensor(value, device=self.device) for name, value in snapshot.best.items()}
        for tensor, value in zip(self.optimiser.state, snapshot.optimiser, strict=True):
            tensor.copy_(torch.tensor(value))
        for each, state in zip(self.generators, snapshot.generators, strict=False):  # the device may be another now
            each.set_state(torch.tensor(state))
        for epoch in self.history:
            if self.stopping and epoch.validation:
                self.stopping.note(epoch.validation)
