"""What outlasts one run of the loop during a fit: the checkpoint, the team, and whether the user asked to stop."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from vicinal import storage
from vicinal.errors import InputError
from vicinal.training.team import Team, leads_its_machine

_MOST_SPENT_SAVING = 0.05


@storage.storable("snapshot")
@dataclass(frozen=True)
class Snapshot:
    """A run between two steps. Once it is finished, only its weights and history are needed."""

    weights: dict[str, np.ndarray]
    history: np.ndarray  # a row for each epoch
    kept_epoch: int | None = None  # None while the run goes on
    best: dict[str, np.ndarray] = field(default_factory=dict)
    optimiser: list[np.ndarray] = field(default_factory=list)
    generators: list[np.ndarray] = field(default_factory=list)
    step_losses: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))  # of this epoch so far


@dataclass
class Session:
    """A fit's runs always come in the same order, so a checkpoint is the list of their snapshots."""

    team: Team = field(default_factory=Team)
    checkpoint: Path | None = None
    identity: str = ""  # of the data and the options
    every: float = 0.0  # seconds
    precision: torch.dtype | None = None
    is_asked_to_stop: bool = False
    has_stopped: bool = False
    runs: list[Snapshot] = field(default_factory=list)
    n_started: int = 0
    bar: float = -math.inf  # the merit that a rival has reached; a run gives up once it cannot

    def __post_init__(self) -> None:
        self.due = time.monotonic() + self.every

    def resume(self, device: torch.device) -> bool:
        """From rank 0's checkpoint, if there is one."""
        path = self.checkpoint
        if path is None:
            raise InputError("--resume needs the checkpoint, or the model file, that the stopped run was given")
        content = self.team.from_first(storage.read(path) if self.team.rank == 0 and path.exists() else b"", device)
        if content:
            saved = storage.loads(content, path)
            if not isinstance(saved, dict) or saved.get("identity") != self.identity:
                raise InputError(f"{path} is not the checkpoint of a run with this data and these options")
            self.runs = saved["runs"]
        return bool(content)

    def start_run(self) -> Snapshot | None:
        if self.has_stopped:
            raise KeyboardInterrupt
        self.n_started += 1
        return self.runs[self.n_started - 1] if self.n_started <= len(self.runs) else None

    def record(self, snapshot: Callable[[], Snapshot], *, now: bool = False, keep: bool = False) -> None:
        """Save the current run if that is due, or ``now``. ``keep`` holds it for later saves in any case."""
        if self.checkpoint is None or not leads_its_machine():
            return
        is_due = now or time.monotonic() >= self.due
        if is_due or keep:
            started, self.runs[self.n_started - 1 :] = time.monotonic(), [snapshot()]
        if is_due:
            storage.save(self.checkpoint, {"identity": self.identity, "runs": self.runs})
            self.due = time.monotonic() + (
                self.every and max(self.every, (time.monotonic() - started) / _MOST_SPENT_SAVING)
            )

    @contextmanager
    def active(self) -> Iterator[Session]:
        """Ctrl-C then stops training after the current step; a second one, or one outside training, stops at once."""
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)
        if self.has_stopped:
            raise KeyboardInterrupt

    @contextmanager
    def stopping_gently(self) -> Iterator[None]:
        def ask(*_: object) -> None:
            self.is_asked_to_stop = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        is_ours = self is _current.get() and threading.current_thread() is threading.main_thread()
        if not is_ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, ask)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


_current: ContextVar[Session | None] = ContextVar("session", default=None)


def current_session() -> Session:
    return _current.get() or Session()
