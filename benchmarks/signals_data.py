"""The public sets of signals, as tables."""

import gzip
import io
import zipfile

import numpy as np
import polars as pl
from datasets import DATA

import vicinal


def los_loop():
    return vicinal.read_signals(DATA / "los_loop/los_speed.csv.gz", adjacency=DATA / "los_loop/los_adj.csv")


def chickenpox():
    return vicinal.read_signals(DATA / "chickenpox/cases.csv", DATA / "chickenpox/edges.csv")


def sparse_counts(seed=0, n=30, steps=1500):
    """Generated: rare cases that breed more, in their own district and the next ones on a ring."""
    random, counts = np.random.default_rng(seed), np.zeros((steps, n))
    for step in range(1, steps):
        before = counts[step - 1]
        counts[step] = random.poisson(0.04 + 0.35 * before + 0.2 * (np.roll(before, 1) + np.roll(before, -1)))
    return vicinal.read_signals(counts)


def tennessee(name):
    with zipfile.ZipFile(DATA / "tennessee_eastman/tep.zip") as archive:
        values = np.loadtxt(archive.open(f"{name}.dat"))
    return values.T if name == "d00" else values


def skab():
    with zipfile.ZipFile(DATA / "skab/skab.zip") as archive:
        names = [name for name in archive.namelist() if name.endswith(".csv") and "free" not in name]
        return [pl.read_csv(io.BytesIO(archive.read(name)), separator=";") for name in names]


def mnist():
    """10,000 images and their digits."""
    images, labels = (
        np.frombuffer(gzip.decompress((DATA / f"mnist/t10k-{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset)
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 784), labels
