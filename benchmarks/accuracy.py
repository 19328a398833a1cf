"""Accuracy beside the published figures: python benchmarks/accuracy.py [MODEL...] [--part val]

Each run chooses its epoch on the validation rows. Develop a recipe with --part val, and score the test rows once.
"""

import argparse
import time

import datasets
import numpy as np

import vicinal

CITATIONS = ("cora", "citeseer", "pubmed")
# model: seeds, and the published accuracy on the public split of each citation graph
PUBLISHED = {
    "gcn": (20, (81.5, 70.3, 79.0)),
    "cheb": (10, (81.2, 69.8, 74.4)),
    "monet": (10, (81.7, None, 78.8)),
    "gat": (10, (83.0, 72.5, 79.0)),
    "sgc": (10, (81.0, 71.9, 78.9)),
    "appnp": (10, (83.7, 71.5, 79.3)),
    "gcnii": (10, (85.5, 73.4, 80.3)),
    "lgcn": (10, (83.3, 73.0, 79.5)),
    "structure-aware": (10, (None, None, None)),
    "sage": (10, (None, None, None)),
    "dcnn": (10, (86.8, None, None)),  # on random thirds, and on Cora alone
}


def cell(model, name, n_seeds, published, part):
    if model == "dcnn" and name != "cora":
        return "-"
    data, started, runs = datasets.planetoid(name), time.perf_counter(), []
    for seed in range(n_seeds):
        thirds = np.random.default_rng(seed).permutation(np.resize(["train", "val", "test"], len(data.ids)))
        estimator = vicinal.NodeClassifier(model=model, seed=seed, baselines=False, verbose=False)
        runs.append(
            100 * estimator.fit(data, "label", thirds if model == "dcnn" else None).scores_[part]["accuracy"]["value"]
        )
    seconds = (time.perf_counter() - started) / n_seeds
    return f"{np.mean(runs):.1f} ± {np.std(runs):.1f}{f' ({published})' if published else ''}, {seconds:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--part", choices=["val", "test"], default="test")
    arguments = parser.parse_args()
    print("| Model | Seeds | Cora | Citeseer | PubMed |\n|---|---|---|---|---|")
    for model in arguments.models:
        n_seeds, figures = PUBLISHED[model]
        cells = (
            cell(model, name, n_seeds, figure, arguments.part) for name, figure in zip(CITATIONS, figures, strict=True)
        )
        print(f"| `{model}` | {n_seeds} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
