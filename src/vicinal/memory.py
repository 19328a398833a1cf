"""Amounts of memory."""

import re
from numbers import Real
from pathlib import Path

from vicinal.errors import InputError

_UNITS = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_LEAST = 10**6
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def n_bytes(amount: object) -> int:
    """From a number of bytes, or from text such as "4GB" or "512 MiB"."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt]i?)?b?\s*", str(amount).lower())
    size = float(amount) if isinstance(amount, Real) else float(match[1]) * _UNITS.get(match[2], 1) if match else 0
    if not _LEAST <= size < 1e18:
        raise InputError(f"--memory must be an amount such as 4GB or 500MB, and at least 1MB, not {amount!r}")
    return int(size)


def described(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def installed() -> int:
    """The machine's, or its container's. What is free would change from run to run, and the model with it."""
    import psutil

    texts = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.is_file()]
    return min([psutil.virtual_memory().total, *(int(text) for text in texts if text.isdigit())])
