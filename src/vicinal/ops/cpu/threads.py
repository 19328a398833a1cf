"""Run kernels that release the GIL on several threads.

Where it can, this borrows PyTorch's own OpenMP threads. They spin for a while after each PyTorch operation, so
threads of our own would compete with them for the cores, and a second OpenMP runtime can crash the first.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from vicinal.ops.cpu import team
from vicinal.ops.replay import taped

GRAIN = 1 << 17  # multiply-adds that repay waking a thread

_Task = ctypes.CFUNCTYPE(None, ctypes.py_object)
_call_task = _Task(lambda task: task())
# The GNU entry point, which the LLVM and Intel runtimes offer too. It is not found on Windows.
_runtime = ctypes.CDLL(torch._C.__file__)
_omp_parallel = getattr(_runtime, "GOMP_parallel", None)
if _omp_parallel is not None:
    _omp_parallel.argtypes, _omp_parallel.restype = [_Task, ctypes.py_object, ctypes.c_uint, ctypes.c_uint], None
_omp_address = ctypes.cast(_omp_parallel or 0, ctypes.c_void_p).value or 0
_pool = ThreadPoolExecutor(thread_name_prefix="vicinal")


def _after_fork() -> None:
    """Neither OpenMP's threads nor the pool's survive a fork."""
    global _omp_parallel, _pool
    _omp_parallel, _pool = None, ThreadPoolExecutor(thread_name_prefix="vicinal")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def work_alone() -> None:
    """Keep the calling thread from starting a team that would fight the training step's for the cores."""
    torch.get_num_threads()  # PyTorch sets a thread's count when first asked
    if hasattr(_runtime, "omp_set_num_threads"):
        _runtime.omp_set_num_threads(1)


@taped
def run(kernel: Callable[..., None], bounds: Sequence[int], *args: Any) -> None:
    """Call ``kernel(start, stop, *args)`` for each range between ``bounds``."""
    if len(bounds) == 2:
        return kernel(*bounds, *args)
    n_threads = min(torch.get_num_threads(), len(bounds) - 1)
    if n_threads > 1 and _omp_parallel is not None and hasattr(kernel, "overloads"):
        return team.run(_omp_address, n_threads, kernel, np.array(bounds, np.int64), args)
    pending, errors = list(pairwise(bounds))[::-1], []

    def work() -> None:
        try:
            while True:
                try:
                    start, stop = pending.pop()
                except IndexError:
                    return
                kernel(start, stop, *args)
        except BaseException as error:  # Ctrl-C too: ctypes would swallow it
            errors.append(error)
            pending.clear()

    if n_threads > 1 and _omp_parallel is not None:
        _omp_parallel(_call_task, work, n_threads, 0)
    elif n_threads > 1:
        for done in [_pool.submit(work) for _ in range(n_threads)]:
            done.result()
    else:
        work()
    if errors:
        raise errors.pop()


def split_evenly(n_items: int, item_cost: int, per_thread: int = 4) -> list[int]:
    if n_items * item_cost < 2 * GRAIN or torch.get_num_threads() == 1:
        return [0, n_items]
    n_chunks = min(n_items * item_cost // GRAIN, torch.get_num_threads() * per_thread, n_items)
    return [n_items * chunk // n_chunks for chunk in range(n_chunks + 1)]


def split_by_entries(indptr: np.ndarray, entry_cost: int) -> list[int]:
    """Ranges of rows that hold about equally many entries."""
    n_rows, n_entries = len(indptr) - 1, int(indptr[-1])
    shares = split_evenly(n_entries, max(entry_cost, 16))[1:-1]
    return [0, *np.searchsorted(indptr, shares).tolist(), n_rows] if shares else [0, n_rows]
