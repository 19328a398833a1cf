"""What all plots share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vicinal.errors import check_choice
from vicinal.storage import PathLike, atomic_write, check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, RED, GREY = "#2166ac", "#c9352b", "0.55"
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "date.converter": "concise",
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
}


def check_picture(path: PathLike) -> str:
    """The format to write, if the file can be written."""
    check_writable(path)
    check_choice(f"the ending of {path}", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))
    return Path(path).suffix.lower()[1:]


@contextmanager
def drawing(path: PathLike | None, width: float, height: float) -> Iterator[Figure]:
    """A figure that is written to ``path``, if there is one, once it is drawn. Users' text is never read as maths."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        if path is not None:
            kind = check_picture(path)
            with atomic_write(path) as file:
                figure.savefig(file, format=kind, dpi=130)


def shortened(text: object, most: int = 28) -> str:
    return str(text) if len(str(text)) <= most else f"{str(text)[: most - 1]}\u2026"


def plain_log_axis(axes: Any) -> None:
    """Matplotlib's own labels for a logarithmic axis are maths."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
