"""Time and memory of ``fit`` and ``predict`` as the input grows: python benchmarks/growth.py [WORD...]

Each case runs at a tiny size, a usual one and ten times that, from CSV files and for a fixed number of epochs, in a
process of its own. The tiny run goes first in that process too, so that imports and compiling are not counted.
"""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

random = np.random.default_rng(0)


def road(n):
    nodes, side = np.arange(n), int(n**0.5)
    ends = np.hstack([[nodes[:-1], nodes[1:]], [nodes[:-side], nodes[side:]]])
    return ends[:, random.random(ends.shape[1]) < 0.7]


def hubs(n):
    return np.array([np.arange(5 * n) % n, (n * random.random(5 * n) ** 5).astype(int)])


def dense(n):
    return random.integers(n, size=(2, 100 * n))


def components(n):
    nodes = np.arange(2 * n) % n
    return np.array([nodes, np.minimum(nodes // 5 * 5 + random.integers(5, size=2 * n), n - 1)])


def graph(shape, n, width=16, text=False):
    (source, target), x = shape(n), random.normal(size=(n, width)).round(3)
    nodes = pl.DataFrame(x, orient="row").with_columns(id=pl.int_range(n), y=x[:, 0] + random.normal(size=n) > 0)
    if text:
        words = pl.DataFrame((50_000 * random.random((n, 30)) ** 4).astype(int), orient="row")
        nodes = nodes.with_columns(words.select(note="w" + pl.concat_str(pl.all(), separator=" w")))
    edges = pl.DataFrame({"source": source, "target": target, "sign": random.random(len(source)) < 0.5})
    return {"nodes": nodes, "edges": edges}


def featureless(n):
    tables = graph(hubs, n, 1)
    return {"nodes": tables["nodes"].select("id", "y"), "edges": tables["edges"]}


def purchases(n):
    return {"edges": pl.DataFrame(hubs(n).T // [1, 5], ["source", "target"], orient="row")}


def molecules(n):
    parts = random.choice(["C", "CC", "N", "O", "C(=O)", "c1ccccc1", "C(C)", "C(F)"], (n, 9))
    return {"graphs": pl.DataFrame({"smiles": ["".join(row) for row in parts], "y": random.normal(size=n)})}


def series(n_steps, n_sensors):
    x = random.normal(size=(n_steps, n_sensors)).cumsum(0) * 0.1 + random.normal(size=(n_steps, n_sensors))
    return {"signals": pl.DataFrame(x.round(3), orient="row").with_columns(y=x[:, 0] > x[:, 1])}


NODES, FEW = "nodes --target y --epochs 10", "--epochs 2 --effort low"
# The usual size, its tables, what follows "vicinal fit", and further flags for predict.
CASES = {
    "nodes, road": (10_000, partial(graph, road), f"{NODES} --ignore sign", ""),
    "nodes, hubs": (10_000, partial(graph, hubs), f"{NODES} --ignore sign", ""),
    "nodes, dense": (2000, partial(graph, dense), f"{NODES} --ignore sign", ""),
    "nodes, components": (10_000, partial(graph, components), f"{NODES} --ignore sign", ""),
    "nodes, no features": (5000, featureless, f"{NODES} --ignore sign", ""),
    "nodes, wide": (2000, lambda width: graph(road, 500, width), f"{NODES} --ignore sign", ""),
    "nodes, text": (5000, partial(graph, road, text=True), f"{NODES} --ignore sign", ""),
    "links, hubs": (3000, partial(graph, hubs), f"links {FEW}", "--ids ids.csv"),
    "links, bipartite": (3000, purchases, f"links --bipartite {FEW}", "--ids ids.csv"),
    "edges, hubs": (3000, partial(graph, hubs), f"edges --target sign {FEW}", ""),
    "molecules": (1000, molecules, f"graphs --target y {FEW}", ""),
    "forecast, long": (3000, lambda n: series(n, 30), f"forecast --horizon 3 {FEW}", "--rolling"),
    "forecast, wide": (200, lambda n: series(500, n), f"forecast --horizon 3 {FEW}", "--rolling"),
    "faults, long": (20_000, lambda n: series(n, 30), "faults", ""),
    "faults, wide": (200, lambda n: series(1000, n), "faults", ""),
    "signals": (1000, lambda n: series(n, 100), f"signals --target y {FEW}", ""),
}


def megabytes(key):
    return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def commands(name, folder):
    from vicinal.cli import main

    inputs = [
        word for path in Path(folder).glob("*.csv") if path.stem != "ids" for word in (f"--{path.stem}", path.name)
    ]
    for command in (
        ["fit", *CASES[name][2].split(), "-o", "model"],
        ["predict", "model", *CASES[name][3].split(), "-o", "out"],
    ):
        started, printed = time.perf_counter(), io.StringIO()
        try:
            with contextlib.chdir(folder), contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                main([*command, *inputs])
        except SystemExit as stop:
            assert not stop.code, printed.getvalue()
        yield time.perf_counter() - started


def measured(name, tiny, folder):
    list(commands(name, tiny))
    before = megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    return *commands(name, folder), megabytes("VmHWM") - before


def row(name, root):
    usual, tables = CASES[name][:2]
    folders, results = [Path(tempfile.mkdtemp(dir=root)) for _ in range(3)], []
    for folder, size in zip(folders, (max(usual // 20, 50), usual, 10 * usual), strict=True):
        for kind, table in (tables(size) | {"ids": pl.DataFrame({"id": range(50)})}).items():
            table.write_csv(folder / f"{kind}.csv")
        command = [sys.executable, __file__, "--one", name, folders[0], folder]
        results.append(np.array(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split(), float))
    tiny, once, tenfold = results
    cells = [f"{a:.2f} s, {b:.1f} s ({b / a:.0f}x)" for a, b in zip(once[:2], tenfold[:2], strict=True)]
    return [
        name,
        f"{usual:,}",
        f"{tiny[0]:.2f} s",
        *cells,
        f"{once[2]:.0f} MB, {tenfold[2]:,.0f} MB ({tenfold[2] / once[2]:.0f}x)",
    ]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        sys.exit(print(*measured(*sys.argv[2:])))
    print(
        "| Case | Usual size | Tiny `fit` | `fit`: usual, tenfold | `predict` | Added memory "
        "|\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as root:
        for name in CASES:
            if any(word in name for word in sys.argv[1:] or [""]):
                print("|", " | ".join(row(name, root)), "|", flush=True)
