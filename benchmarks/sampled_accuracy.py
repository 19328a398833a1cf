"""Test accuracy with sampling and with two ranks: python benchmarks/sampled_accuracy.py [fastgcn] [physics] [ranks]"""

import json
import os
import socket
import subprocess
import sys
import tempfile

import datasets
import numpy as np

import vicinal


def accuracy(data, target, split, n_seeds, **keywords):
    models = (vicinal.NodeClassifier(seed=seed, baselines=False, verbose=False, **keywords) for seed in range(n_seeds))
    runs = [100 * model.fit(data, target, split).scores_["test"]["accuracy"]["value"] for model in models]
    return f"{np.mean(runs):.1f} ± {np.std(runs):.1f}, {n_seeds} seeds"


def fastgcn():
    for name in ("cora", "pubmed"):
        data = datasets.planetoid(name)
        yield (
            f"`fastgcn` on {name}",
            accuracy(data, "label", data.nodes["split"].fill_null("train"), 5, model="fastgcn"),
        )


def physics():
    adjacency, features, labels, _ = datasets.arrays("coauthor_physics")
    data = vicinal.GraphData(vicinal.Graph.from_scipy(adjacency), features)
    yield "`sage` on Coauthor Physics, full-batch", accuracy(data, labels, None, 2, model="sage")
    yield "The same, sampled 15-10", accuracy(data, labels, None, 2, model="sage", fanouts=[15, 10])


def ranks():
    adjacency, features, labels, _ = datasets.arrays("amazon_photo")
    nodes = {"id": np.arange(len(labels)), "label": labels, "word": features.toarray()}
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as server:
        vicinal.prepare(f"{folder}/store", dict(zip(("source", "target"), adjacency.nonzero(), strict=True)), nodes)
        fit = ["-m", "vicinal", "fit", "nodes", "--store", f"{folder}/store", "--target", "label", "--model", "sage"]
        fit += ["--batch-size", "512", "--no-baselines", "--no-verbose", "--json"]
        torchrun = [
            "-m",
            "torch.distributed.run",
            "--nnodes=2",
            "--master-addr=127.0.0.1",
            f"--master-port={server.getsockname()[1]}",
        ]
        server.close()
        launches = {"one process": [fit], "two ranks": [[*torchrun, f"--node-rank={rank}", *fit] for rank in range(2)]}
        for name, commands in launches.items():
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            processes = [
                subprocess.Popen([sys.executable, *each], stdout=subprocess.PIPE, env=environment) for each in commands
            ]
            scores = [json.loads(process.communicate()[0]) for process in processes]
            assert all(each == scores[0] for each in scores)
            yield f"`sage` on Amazon Photo's store, {name}", f"{100 * scores[0]['test']['accuracy']['value']:.1f}"


if __name__ == "__main__":
    print("| Case | Accuracy |\n|---|---|")
    for case in (fastgcn, physics, ranks):
        for row in case() if case.__name__ in sys.argv or len(sys.argv) == 1 else []:
            print("| {} | {} |".format(*row), flush=True)
