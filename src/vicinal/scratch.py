"""Arrays that live in a temporary file, so that the system can page them out."""

import math
import os
import tempfile
from typing import Any

import numpy as np

from vicinal.errors import InputError

_SMALL = 1 << 24  # bytes


def scratch_array(shape: Any, dtype: Any) -> np.ndarray:
    """As ``np.empty``. The file has no name, so it goes with the array, or with the process however that ends."""
    shape = tuple(np.atleast_1d(shape).tolist())
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if n_bytes < _SMALL:
        return np.empty(shape, dtype)
    try:
        with tempfile.TemporaryFile() as file:
            if hasattr(os, "posix_fallocate"):  # a full disk would otherwise end the process at some later write
                os.posix_fallocate(file.fileno(), 0, n_bytes)
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
    except OSError as error:
        raise InputError(
            f"cannot keep {n_bytes / 1e9:.1f} GB in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with room"
        ) from error


class Spool:
    """An array whose length is known only at the end. It doubles its room as it fills."""

    def __init__(self, dtype: Any) -> None:
        self._room, self._length = np.empty(0, dtype), 0

    def add(self, values: np.ndarray) -> None:
        if (length := self._length + len(values)) > len(self._room):
            earlier, self._room = self.array(), scratch_array(2 * length, self._room.dtype)
            self._room[: self._length] = earlier
        self._room[self._length : length], self._length = values, length

    def array(self) -> np.ndarray:
        return self._room[: self._length]
