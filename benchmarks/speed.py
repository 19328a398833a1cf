"""The side-by-side table of speed and memory: python benchmarks/speed.py [WORD...] [--device cuda]

Words pick the cases whose names contain them. DGL and pyg-lib run if DGL_PYTHON and PYG_LIB_PYTHON name
interpreters that have them.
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
import worker

HERE = Path(__file__).parent
EDGE_LIST = [("pyg", "default"), ("pyg", "compiled")]  # for layers that PyG cannot run on CSR
CSR = [("pyg", "CSR"), ("pyg", "CSR, compiled")]  # from width 64 an edge list is several times slower
DENSE = [*EDGE_LIST, *CSR, ("dgl", "default")]
SPARSE = [*DENSE, ("pyg", "sparse features"), ("pyg", "CSR, sparse features"), ("dgl", "sparse features")]
WIDE = [*CSR, ("dgl", "default")]
BY_HAND = [("torch", "plain PyTorch")]
DEFAULT = ("pyg", "default")
SAMPLING = {"data": "large", "fanouts": [15, 10, 5], "peers": [("pyg_lib", "pyg-lib"), ("dgl", "default")]}
INTERPRETERS = {"dgl": "DGL_PYTHON", "pyg_lib": "PYG_LIB_PYTHON"}


def epoch(data, hidden, layers, steps, peers):
    return {"kind": "epoch", "data": data, "hidden": hidden, "layers": layers, "steps": steps, "peers": peers}


def layer(name, peers, width=64, data="large", **more):
    return {"kind": "layer", "data": data, "layer": name, "width": width, "steps": 7, "peers": peers, **more}


CASES = {
    "epoch: Cora, 2 x 16": epoch("cora", 16, 2, 600, [*SPARSE, ("pyg", "sparse features, compiled")]),
    "epoch: Amazon Computers, 3 x 256": epoch("amazon_computers", 256, 3, 30, SPARSE),
    "epoch: Coauthor Physics, 3 x 256": epoch("coauthor_physics", 256, 3, 20, SPARSE),
    "epoch: large graph, 3 x 256": epoch("large", 256, 3, 8, DENSE),
    **{
        f"width: {name} {n}": layer(name, DENSE if n < 64 else WIDE, n)
        for name in ("gcn", "sage")
        for n in (16, 33, 64, 127, 256)
    },
    **{
        f"layer: {name}": layer(name, [*EDGE_LIST, ("pyg", "prepared"), ("dgl", "default")]) for name in ("gat", "cheb")
    },
    **{
        f"layer: {name}": layer(name, EDGE_LIST)
        for name in ("gatv2", "fingerprint", "graph-conv-product", "message-passing")
    },
    **{f"layer: {name}": layer(name, EDGE_LIST, edge_features=4) for name in ("gine", "graph-network")},
    "layer: monet": layer("monet", EDGE_LIST, edge_features=2),
    **{
        f"layer: {name}": layer(name, CSR)
        for name in (
            "gin",
            "sgc",
            "appnp",
            "gcnii",
            "graph-conv",
            "graph-conv-max",
            "sage-pool",
            "directed",
        )
    },
    **{f"layer: {name}": layer(name, BY_HAND) for name in ("lgcl", "structure-aware", "dcnn", "rank", "deep-sets")},
    "layer: sage-lstm, 4,000 nodes": layer("sage-lstm", [DEFAULT], data="small"),
    "layer: spectral, 4,000 nodes": layer("spectral", BY_HAND, data="small"),
    **{
        f"filter: 64 signals, 30 terms, {dtype}": {
            "kind": "filter",
            "data": "large",
            "terms": 30,
            "dtype": dtype,
            "steps": 3,
            "peers": [("pygsp", "PyGSP")],
        }
        for dtype in ("float32", "float64")
    },
    "sampling: 15-10-5, a million edges": {"kind": "sampling", **SAMPLING, "steps": 100},
    **{
        f"sampled: GraphSAGE epoch, 3 x {n}": {"kind": "sampled", **SAMPLING, "hidden": n, "steps": 1}
        for n in (64, 256)
    },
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


def on_gpu(case):
    """Against PyG alone. An edge list may be its best there, and on a small graph so may CUDA graphs."""
    if case["kind"] not in ("epoch", "layer"):
        return {**case, "device": "cuda", "peers": []}
    peers = [peer for peer in dict.fromkeys([*EDGE_LIST, *case["peers"]]) if peer[0] == "pyg"]
    peers += [("pyg", "compiled, CUDA graphs")] * (case["data"] != "large")
    return {**case, "device": "cuda", "steps": max(case["steps"], 40), "peers": peers}


def measure(library, variant, case, folder):
    try:
        if case["device"] == "cuda":  # the device's memory is counted apart, so one process will do
            result = worker.run(library, variant, case, folder)
        else:
            python = os.environ[INTERPRETERS[library]] if library in INTERPRETERS else sys.executable
            command = [python, HERE / "worker.py", library, variant, json.dumps(case), folder]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(done.stderr or "killed")
            result = json.loads(done.stdout.splitlines()[-1])
    except Exception as error:
        print(f"  {library} {variant}: failed: {str(error).strip().splitlines()[-1][:150]}", file=sys.stderr)
        return None
    print(f"  {library} {variant}: {cell(result)}", file=sys.stderr)
    return result


def cell(result, ours=None):
    if result is None:
        return "-"
    milliseconds = result["seconds"] * 1000
    text = f"{milliseconds:,.0f}" if milliseconds >= 100 else f"{milliseconds:.3g}"
    ratio = f" (**{result['seconds'] / ours['seconds']:.1f}x**)" if ours else ""
    return f"{text} ms{ratio}, {result['bytes'] / 1e9:.2f} GB"


def row(name, case, folder, skipped):
    ours = measure("vicinal", "", case, folder)
    peers = [peer for peer in case["peers"] if not any(word in " ".join(peer) for word in skipped)]
    results = {peer: result for peer in peers if (result := measure(*peer, case, folder))}

    def best(*libraries):
        peer = min(
            (peer for peer in results if peer[0] in libraries), key=lambda p: results[p]["seconds"], default=None
        )
        return f"{cell(results[peer], ours)}: {peer[1]}" if peer else "-"

    return [name, cell(ours), best("pyg", "pyg_lib", "torch", "pygsp"), cell(results.get(DEFAULT), ours), best("dgl")]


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
    auto = [program, "fit", "nodes", *tables, "--target", "label", "-o", model]
    fit = [*auto, "--model", "gcn"]
    cache = {"NUMBA_CACHE_DIR": str(root / "kernels")}
    times = {
        "`vicinal --help`": seconds(program, "--help"),
        "`vicinal fit nodes --model gcn`, first run, compiling its kernels": seconds(*fit, repeats=1, **cache),
        "`vicinal fit nodes --model gcn`": seconds(*fit, **cache),
        "`vicinal fit nodes`, which searches": seconds(*auto, **cache),
        "`vicinal predict`": seconds(program, "predict", model, *tables, "-o", output, **cache),
        "The usual PyG script": seconds(sys.executable, datasets.SHARED / "yardsticks.py", nodes, edges, output),
    }
    print("\n| Whole process, on Cora's tables | Time |\n|---|---|")
    for name, value in times.items():
        print(f"| {name} | {value:.2f} s |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--skip", action="append", default=[], help="leave out the peers whose names contain this")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    skipped = arguments.skip + [library for library, name in INTERPRETERS.items() if name not in os.environ]
    print("| Case | vicinal | PyG at its best, or the named peer | PyG's default | DGL |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for name, case in CASES.items():
            if any(word in name for word in arguments.words):
                case = on_gpu(case) if arguments.device == "cuda" else {**case, "device": "cpu"}
                print(name, file=sys.stderr)
                print("|", " | ".join(row(name, case, stage(case["data"], Path(root)), skipped)), "|", flush=True)
        if arguments.device == "cpu" and any(word in "process" for word in arguments.words):
            whole_processes(Path(root))


if __name__ == "__main__":
    main()
