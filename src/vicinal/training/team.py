"""Data-parallel training on ``torch.distributed``. A team of one does nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.distributed as distributed
from torch import Tensor

from vicinal.errors import InputError, TeamError


class Team:
    """The processes of the default group, if ``joins`` and there is one."""

    def __init__(self, joins: bool = False) -> None:
        self.is_joined = joins and distributed.is_available() and distributed.is_initialized()
        self.rank, self.size = (distributed.get_rank(), distributed.get_world_size()) if self.is_joined else (0, 1)

    def share(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.rank :: self.size]

    def sum_(self, tensor: Tensor) -> Tensor:
        if self.is_joined:
            with _naming_a_loss():
                distributed.all_reduce(tensor)
        return tensor

    def sums(self, tensors: list[Tensor]) -> list[Tensor]:
        """In one message."""
        if not self.is_joined:
            return tensors
        parts = self.sum_(torch.cat([each.flatten() for each in tensors])).split([each.numel() for each in tensors])
        return [part.view(each.shape) for part, each in zip(parts, tensors, strict=True)]

    def from_first(self, content: bytes, device: torch.device) -> bytes:
        """Rank 0's bytes."""
        if not self.is_joined:
            return content
        size = int(self.sum_(torch.tensor(len(content) * (self.rank == 0), device=device)))
        own = np.frombuffer(content, np.uint8) if self.rank == 0 else np.zeros(size, np.uint8)
        return self.sum_(torch.tensor(own, device=device)).cpu().numpy().tobytes() if size else b""

    def check_agrees(self, identity: str, device: torch.device) -> None:
        differs = torch.tensor(float(self.from_first(identity.encode(), device) != identity.encode()), device=device)
        if self.sum_(differs):
            raise InputError("the ranks differ in their data or their options; give each the same")


def leads_its_machine() -> bool:
    """Such a process writes the files, so that each machine has them whether or not they share a disk."""
    return os.environ.get("LOCAL_RANK", "0") == "0"


@contextmanager
def _naming_a_loss() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TeamError(
            "lost contact with another rank, which may have been stopped. Launch the same command on every machine "
            f"with --resume to go on. PyTorch said: {str(error).splitlines()[0][:200]}"
        ) from error


@contextmanager
def under_torchrun(device: Any) -> Iterator[None]:
    """Join the other processes, if ``torchrun`` started this one: by Gloo on CPUs and by NCCL on GPUs."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield
        return
    on_gpu = torch.cuda.is_available() and str(device) != "cpu"
    if on_gpu:
        if (local := int(os.environ["LOCAL_RANK"])) >= torch.cuda.device_count():
            raise InputError(f"each rank needs a GPU of its own, and this machine has {torch.cuda.device_count()}")
        torch.cuda.set_device(local)
    with _naming_a_loss():
        distributed.init_process_group("nccl" if on_gpu else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()
