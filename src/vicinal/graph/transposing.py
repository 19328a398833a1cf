"""A counting sort of a pattern's entries by column. SciPy's checks take longer than this on a batch."""

from typing import Any

from vicinal.jit import kernel


@kernel
def transpose(indptr: Any, indices: Any, starts: Any, rows: Any, origins: Any) -> None:
    """``starts`` comes as zeros, and has two more elements than there are columns."""
    for column in indices[: indptr[-1]]:
        starts[column + 2] += 1
    for column in range(2, len(starts)):
        starts[column] += starts[column - 1]
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            place = starts[indices[entry] + 1]
            rows[place], origins[place], starts[indices[entry] + 1] = row, entry, place + 1
