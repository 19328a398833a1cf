"""The side-by-side table of speed and memory: python benchmarks/speed.py [WORD...]

Words pick the cases whose names contain them. DGL runs if DGL_PYTHON names an interpreter that has it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import datasets
import numpy as np
import scipy.sparse as sp

HERE = Path(__file__).parent
PYG = ["default", "CSR", "compiled", "CSR, compiled"]
PYG_SPARSE = [*PYG, "sparse features", "CSR, sparse features", "sparse features, compiled"]

EPOCHS = {
    "Cora, 2 layers of 16": {"data": "cora", "hidden": 16, "layers": 2, "steps": 600},
    "PubMed, 2 layers of 16": {"data": "pubmed", "hidden": 16, "layers": 2, "steps": 300},
    "Amazon Computers, 3 layers of 256": {"data": "amazon_computers", "hidden": 256, "layers": 3, "steps": 30},
    "Coauthor Physics, 3 layers of 256": {"data": "coauthor_physics", "hidden": 256, "layers": 3, "steps": 20},
    "large graph, 3 layers of 256": {"data": "large", "hidden": 256, "layers": 3, "steps": 8},
}
CASES = {f"epoch: {name}": case for name, case in EPOCHS.items()} | {
    f"layer: {layer}, width {width}": {"data": "large", "layer": layer, "width": width, "steps": 8}
    for layer in ("gcn", "sage")
    for width in (16, 33, 64, 127, 256)
}


def stage(name, root):
    """Write a data set where the workers find it, so that making it counts against nobody's memory."""
    folder = root / name
    if not folder.exists():
        folder.mkdir()
        for part, value in zip(("adjacency", "features", "labels", "train"), datasets.arrays(name), strict=True):
            if sp.issparse(value):
                sp.save_npz(folder / part, sp.csr_matrix(value), compressed=False)
            else:
                np.save(folder / part, value)
    return folder


def measure(library, variant, case, folder):
    python = os.environ["DGL_PYTHON"] if library == "dgl" else sys.executable
    command = [python, HERE / "worker.py", library, variant, json.dumps(case), folder]
    done = subprocess.run(command, capture_output=True, text=True)
    result = json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else None
    outcome = cell(result) if result else f"failed: {(done.stderr.splitlines() or ['killed'])[-1][:150]}"
    print(f"  {library} {variant}: {outcome}", file=sys.stderr)
    return result


def cell(result, ours=None):
    if result is None:
        return "-"
    milliseconds = result["seconds"] * 1000
    text = f"{milliseconds:,.0f}" if milliseconds >= 100 else f"{milliseconds:.3g}"
    ratio = f" (**{result['seconds'] / ours['seconds']:.1f}x**)" if ours else ""
    return f"{text} ms{ratio}, {result['bytes'] / 1e9:.2f} GB"


def row(name, case, folder, only):
    ours = measure("vicinal", "", case, folder)
    sparse = "layer" not in case and (folder / "features.npz").exists()
    pyg = {v: measure("pyg", v, case, folder) for v in (PYG_SPARSE if sparse else PYG) if only is None or v in only}
    best = min(filter(pyg.get, pyg), key=lambda variant: pyg[variant]["seconds"], default="")
    dgl_variants = ["default", "sparse features"][: 1 + sparse] if "DGL_PYTHON" in os.environ else []
    dgl = [measure("dgl", variant, case, folder) for variant in dgl_variants]
    best_dgl = min(filter(None, dgl), key=lambda result: result["seconds"], default=None)
    return [
        name,
        cell(ours),
        f"{cell(pyg.get(best), ours)}: {best}",
        cell(pyg.get("default"), ours),
        cell(best_dgl, ours),
    ]


def whole_processes(root):
    def seconds(*command, repeats=3, **environment):
        times = []
        for _ in range(repeats):
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
            times.append(time.perf_counter() - started)
        return float(np.median(times))

    program = Path(sys.executable).with_name("vicinal")
    nodes, edges = datasets.DATA / "cora/nodes.csv.gz", datasets.DATA / "cora/edges.csv"
    tables, model, output = ["--nodes", nodes, "--edges", edges], root / "cora.vicinal", root / "predictions.csv"
    fit = [program, "fit", "nodes", *tables, "--target", "label", "--model", "gcn", "-o", model]
    cache = {"NUMBA_CACHE_DIR": str(root / "kernels")}
    times = {
        "`vicinal --help`": seconds(program, "--help"),
        "`vicinal fit nodes --model gcn`, first run, compiling its kernels": seconds(*fit, repeats=1, **cache),
        "`vicinal fit nodes --model gcn`": seconds(*fit, **cache),
        "`vicinal predict`": seconds(program, "predict", model, *tables, "-o", output, **cache),
        "The usual PyG script": seconds(sys.executable, datasets.SHARED / "yardsticks.py", nodes, edges, output),
    }
    print("\n| Whole process, on Cora's tables | Time |\n|---|---|")
    for name, value in times.items():
        print(f"| {name} | {value:.2f} s |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--pyg", action="append", help="run only this PyG variant, for a quick look while tuning")
    arguments = parser.parse_args()
    print("| Case | vicinal | PyG at its best | PyG's default | DGL at its best |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for name, case in CASES.items():
            if any(word in name for word in arguments.words):
                print(name, file=sys.stderr)
                print("|", " | ".join(row(name, case, stage(case["data"], Path(root)), arguments.pyg)), "|", flush=True)
        if any(word in "process" for word in arguments.words):
            whole_processes(Path(root))


if __name__ == "__main__":
    main()
