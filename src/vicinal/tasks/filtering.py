"""Smooth or denoise the columns of a node table."""

import sys
from collections.abc import Sequence

import numpy as np
import polars as pl

from vicinal.data import GraphData
from vicinal.data.cells import to_numbers
from vicinal.data.columns import kind_of
from vicinal.data.numbers import LARGEST
from vicinal.data.rules import names
from vicinal.errors import InputError, check_choice, listing
from vicinal.report.figures import check_picture
from vicinal.report.spectrum import MOST_PANELS, Spectrum, draw_spectrum
from vicinal.spectral import apply_filter, energy_spectrum, responses, smoothness
from vicinal.storage import PathLike

_BY_STRENGTH = {"tikhonov": responses.tikhonov, "heat": responses.heat, "wavelet": responses.wavelet}
_AVERAGING = ("tikhonov", "heat")  # their weights are never negative, so they can average around gaps
_TOO_FAR = 1e-4  # a gap with less weight than this on known values stays empty


def filter_columns(
    data: GraphData,
    columns: str | Sequence[str] | None = None,
    *,
    filter: str = "tikhonov",
    strength: float | None = None,
    cutoff: float | Sequence[float] | None = None,
    laplacian: str = "random_walk",
    exact: bool = False,
    terms: int | None = None,
    plot: PathLike | None = None,
    verbose: bool = True,
) -> pl.DataFrame:
    """The node table with some columns, by default every numeric one, filtered along the graph.

    ``filter`` is "tikhonov", "heat" or "wavelet", which take a ``strength``, or "low-pass", "high-pass" or
    "band-pass", which take a ``cutoff`` or two. The first two also estimate missing values from their neighbours.
    Under the default Laplacian a constant column stays as it is. A directed graph is symmetrised.
    """
    response, table, graph = _response(filter, strength, cutoff), data.node_table, data.graph.symmetrized()
    if plot is not None:
        check_picture(plot)
    chosen = [table.column(name, " for --columns") for name in names(columns) or _numeric_columns(data)]
    x = np.array([to_numbers(table, column).to_numpy() for column in chosen]).T
    x[abs(x) > LARGEST] = np.nan
    known = np.isfinite(x)
    if not known.all() and (filter not in _AVERAGING or laplacian == "symmetric"):
        row, at = np.argwhere(~known)[0]
        problem = "the value is missing. Only heat and tikhonov fill gaps, and not under the symmetric Laplacian"
        raise table.error(int(row), problem, chosen[at].name)
    with data.naming_edges():
        y = apply_filter(graph, np.where(known, x, 0), response, laplacian, exact=exact, terms=terms)
        if not known.all():
            support = apply_filter(graph, known, response, laplacian, exact=exact, terms=terms)
            y = np.divide(y, support, out=np.where(known, x, np.nan), where=support > _TOO_FAR)

    titles = [column.name for column in chosen]
    if verbose:
        before, after = (smoothness(graph, _centred(values))[:MOST_PANELS] for values in (x, y))
        changes = [
            f"{name!r}: roughness {old:.4g} -> {new:.4g}" for name, old, new in zip(titles, before, after, strict=False)
        ]
        symmetrised = ["the graph was symmetrised"] * data.graph.directed
        print(
            *data.summary(), *symmetrised, f"{filter} filter on {listing(titles)}", *changes, sep="\n", file=sys.stderr
        )
    if plot is not None:
        (frequencies, old), (_, new) = (energy_spectrum(graph, _centred(v[:, :MOST_PANELS]), laplacian) for v in (x, y))
        title = f"{filter} filter, {laplacian.replace('_', '-')} Laplacian"
        draw_spectrum(Spectrum(title, titles[:MOST_PANELS], frequencies, response(frequencies), old, new), plot)
    filtered = {name: pl.Series(name, values, nan_to_null=True) for name, values in zip(titles, y.T, strict=True)}
    return pl.DataFrame([data.ids.alias(data.rules.id or "id"), *(table.columns | filtered).values()])


def _response(name: str, strength: float | None, cutoff: float | Sequence[float] | None) -> responses.Response:
    check_choice("--filter", name, (*_BY_STRENGTH, "low-pass", "high-pass", "band-pass"))
    if name in _BY_STRENGTH:
        if cutoff is not None:
            raise InputError(f"the {name} filter takes --strength, not --cutoff")
        return _BY_STRENGTH[name](1.0 if strength is None else strength)
    cutoffs = [] if cutoff is None else np.atleast_1d(cutoff).tolist()
    if strength is not None or len(cutoffs) != 1 + (name == "band-pass"):
        raise InputError(
            f"the {name} filter takes --cutoff {'twice' if name == 'band-pass' else 'once'}, and no --strength"
        )
    return {"low-pass": responses.low_pass, "high-pass": responses.high_pass, "band-pass": responses.band_pass}[name](
        *cutoffs
    )  # type: ignore[operator]


def _numeric_columns(data: GraphData) -> list[str]:
    table = data.node_table
    ignored = [table.find(name) for name in data.rules.ignore or []]
    kinds = {name: kind_of(table, column)[1] for name, column in table.columns.items() if name not in ignored}
    found = [name for name, values in kinds.items() if values is not None and np.isfinite(values).any()]
    if not found:
        raise InputError(f"{table.name} has no numeric column to filter")
    return found


def _centred(values: np.ndarray) -> np.ndarray:
    """Without each column's mean, which would swamp the spectrum; gaps become that mean."""
    known = np.isfinite(values)
    return np.where(known, values - np.where(known, values, 0).sum(0) / known.sum(0).clip(1), 0)
