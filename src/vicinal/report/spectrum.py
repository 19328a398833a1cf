"""The spectrum of some columns, before and after a filter."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vicinal.errors import check_choice
from vicinal.storage import PathLike, atomic_write, check_writable

MOST_PANELS = 6


@dataclass(frozen=True)
class Spectrum:
    title: str
    names: list[str]
    frequencies: np.ndarray
    gain: np.ndarray
    before: np.ndarray  # (frequencies, columns)
    after: np.ndarray


def check_picture(path: PathLike) -> str:
    """The format to write, if the file can be written."""
    check_writable(path)
    check_choice(f"the ending of {path}", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))
    return Path(path).suffix.lower()[1:]


def draw_spectrum(spectrum: Spectrum, path: PathLike) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 2.2 + 1.5 * len(spectrum.names)), layout="constrained")
    top, *panels = figure.subplots(1 + len(spectrum.names), sharex=True)
    top.plot(spectrum.frequencies, spectrum.gain, color="black")
    top.set(title=spectrum.title, ylabel="gain", ylim=(0, 1.05))
    for panel, name, before, after in zip(panels, spectrum.names, spectrum.before.T, spectrum.after.T, strict=True):
        panel.fill_between(spectrum.frequencies, before, color="0.8", label="before")
        panel.plot(spectrum.frequencies, after, color="tab:blue", label="after")
        peak = max(before.max(), 1e-30)
        panel.set(ylim=(peak / 1e4, peak * 2), ylabel="energy density")
        panel.set_yscale("log")  # after the limits, as a constant column has no energy to scale by
        panel.set_title(name, loc="left", fontsize="medium", parse_math=False)
    panels[0].legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 0.95))
    panels[-1].set(xlabel="graph frequency (Laplacian eigenvalue): smooth to rough", xlim=(0, spectrum.frequencies[-1]))
    for axes in (top, *panels):
        axes.spines[["top", "right"]].set_visible(False)
    with atomic_write(path) as file:
        figure.savefig(file, format=check_picture(path), dpi=130)
