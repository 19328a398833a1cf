"""A generated graph, from Parquet through one epoch to predictions for all: python benchmarks/scaling.py [NODES...]

It has ten edges for each node, 64 features and 1% labels. Ten million nodes need about 20 GB in TMPDIR. Linux only.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

PART, N_CLASSES = 500_000, 10


def generate(folder, n):
    """Four edges in five join nodes of one class, and one feature shows a node's class faintly."""
    random = np.random.default_rng(0)
    for name in ("nodes", "edges"):
        (folder / name).mkdir()
    for start in range(0, n, PART):
        ids = np.arange(start, min(start + PART, n))
        x = random.standard_normal((64, len(ids)), np.float32)
        x[ids % N_CLASSES, ids - start] += 1
        label = pl.Series(ids % N_CLASSES).set(pl.Series(random.random(len(ids)) > 0.01), None)
        pl.DataFrame({"id": ids, "label": label, **{f"x{at}": own for at, own in enumerate(x)}}).write_parquet(
            folder / f"nodes/{start}.parquet", compression="lz4"
        )
        source, target = random.integers(n, size=(2, 10 * len(ids)))
        target = np.where(random.random(len(target)) < 0.8, target - target % N_CLASSES + source % N_CLASSES, target)
        pl.DataFrame({"source": source, "target": target}).write_parquet(
            folder / f"edges/{start}.parquet", compression="lz4"
        )


def measured(*arguments):
    """The seconds, the peak of the memory that no file backs, and the output."""
    started, peak = time.perf_counter(), 0
    process = subprocess.Popen(
        [sys.executable, "-m", "vicinal", *map(str, arguments)], stdout=subprocess.PIPE, text=True
    )
    while process.poll() is None:
        found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, 1024 * int(found[1]) if found else 0)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - started, peak, process.stdout.read()


def main():
    print("| Nodes | `prepare` | `fit` | `predict` | In all | Accuracy (no graph) |\n|---|---|---|---|---|---|")
    for n in map(int, sys.argv[1:] or [10**6, 10**7]):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            generate(folder, n)
            store, model, output = folder / "store", folder / "model", folder / "predictions.parquet"
            steps = [
                measured("prepare", "--edges", folder / "edges", "--nodes", folder / "nodes", "-o", store),
                measured("fit", "nodes", "--store", store, "--target", "label", "--epochs", 1, "-o", model, "--json"),
                measured("predict", model, "--store", store, "-o", output),
            ]
            right = (
                pl.scan_parquet(output)
                .select((pl.col("prediction") == pl.col("id") % N_CLASSES).sum())
                .collect()
                .item()
            )
        cells = " | ".join(f"{seconds:.0f} s, {peak / 1e9:.1f} GB" for seconds, peak, _ in steps)
        blind = json.loads(steps[1][2])["baselines"]["no_graph"]["accuracy"]["value"]
        print(
            f"| {n:,} | {cells} | {sum(step[0] for step in steps):.0f} s | {right / n:.3f} ({blind:.3f}) |", flush=True
        )


if __name__ == "__main__":
    main()
