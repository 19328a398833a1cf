"""The spectrum of some columns, before and after a filter."""

from dataclasses import dataclass

import numpy as np

from vicinal.report.figures import BLUE, drawing, plain_log_axis
from vicinal.storage import PathLike

MOST_PANELS = 6


@dataclass(frozen=True)
class Spectrum:
    title: str
    names: list[str]
    frequencies: np.ndarray
    gain: np.ndarray
    before: np.ndarray  # (frequencies, columns)
    after: np.ndarray


def draw_spectrum(spectrum: Spectrum, path: PathLike) -> None:
    with drawing(path, 7.5, 2.2 + 1.5 * len(spectrum.names)) as figure:
        top, *panels = figure.subplots(1 + len(spectrum.names), sharex=True)
        top.plot(spectrum.frequencies, spectrum.gain, color="black")
        top.set(title=spectrum.title, ylabel="gain", ylim=(0, 1.05))
        for panel, name, before, after in zip(panels, spectrum.names, spectrum.before.T, spectrum.after.T, strict=True):
            panel.fill_between(spectrum.frequencies, before, color="0.8", label="before")
            panel.plot(spectrum.frequencies, after, color=BLUE, label="after")
            peak = max(before.max(), 1e-30)
            panel.set(ylim=(peak / 1e4, peak * 2), ylabel="energy density", title=name)
            plain_log_axis(panel)  # after the limits, as a constant column has no energy to scale by
        panels[0].legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 0.95))
        panels[-1].set(
            xlabel="graph frequency (Laplacian eigenvalue): smooth to rough", xlim=(0, spectrum.frequencies[-1])
        )
