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
    "sage": (10, (None, None, None)),
    "auto": (10, (None, None, None)),
}


def cell(model, data, n_seeds, published, part):
    started, runs = time.perf_counter(), []
    for seed in range(n_seeds):
        fitted = vicinal.NodeClassifier(model=model, seed=seed, baselines=False, verbose=False).fit(data, "label")
        runs.append(100 * fitted.scores_[part]["accuracy"]["value"])
    seconds = (time.perf_counter() - started) / n_seeds
    return f"{np.mean(runs):.1f} ± {np.std(runs):.1f}{f' ({published})' if published else ''}, {seconds:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--part", choices=["val", "test"], default="test")
    arguments = parser.parse_args()
    sets = [datasets.planetoid(name) for name in CITATIONS]
    print("| Model | Seeds | Cora | Citeseer | PubMed |\n|---|---|---|---|---|")
    for model in arguments.models:
        n_seeds, figures = PUBLISHED[model]
        cells = (cell(model, data, n_seeds, figure, arguments.part) for data, figure in zip(sets, figures, strict=True))
        print(f"| `{model}` | {n_seeds} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
