"""Cross-validated scores on whole graphs: python benchmarks/graphs_accuracy.py [MODEL:DATA...] [--part val]

Each fold chooses its epoch on a tenth of its training graphs. Develop a recipe with --part val.
"""

import argparse
import time

import datasets
import numpy as np

import vicinal

REPEATS = 5
CASES = [
    *(f"patchy-san:{name}" for name in ("MUTAG", "PTC_MR", "PROTEINS", "NCI1")),
    *(f"auto:{name}" for name in ("NCI1", "IMDB-BINARY", "PROTEINS", "ESOL")),
    "fingerprint:ESOL",
]


def trees_on_morgan_counts(graphs, target):
    from rdkit.Chem import rdFingerprintGenerator
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import KFold, cross_val_predict

    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    x = np.array([morgan.GetCountFingerprintAsNumPy(molecule) for molecule in graphs.contents.molecules])
    y = graphs.columns[target].cast(float).to_numpy()
    trees = HistGradientBoostingRegressor(max_iter=400, min_samples_leaf=5)
    guess = cross_val_predict(trees, x[:, np.count_nonzero(x, 0) >= 5], y, cv=KFold(5, shuffle=True, random_state=0))
    return np.sqrt(np.mean((guess - y) ** 2))


def row(model, name, part):
    (graphs, target), started = datasets.collection(name), time.perf_counter()
    estimator, cv, metric = (
        (vicinal.GraphRegressor, 5, "rmse") if name == "ESOL" else (vicinal.GraphClassifier, 10, "accuracy")
    )
    baselines, unit = model == "auto" and part == "test", 1 if name == "ESOL" else 100
    scores = (
        estimator(model=model, cv=cv, metric=metric, baselines=baselines, verbose=False).fit(graphs, target).scores_
    )
    spread = f" ± {unit * np.std(scores['folds'][metric]):.2g}" if part == "test" else ""
    others = [f"{key} {unit * each[metric]['value']:.3g}" for key, each in scores.get("baselines", {}).items()]
    seconds = time.perf_counter() - started
    if baselines and name == "ESOL":
        others.append(f"boosted trees on Morgan counts {trees_on_morgan_counts(graphs, target):.3g}")
    value = unit * scores[part][metric]["value"]
    return f"| `{model}` | {name} | {value:.3g}{spread} | {', '.join(others)} | {seconds:.0f} s |"


def repeated(model, name, part):
    """On the smallest sets one cross-validation is a noisy figure, so it is repeated with other folds."""
    graphs, target = datasets.collection(name)
    fits = (
        vicinal.GraphClassifier(model=model, cv=10, seed=seed, baselines=False, verbose=False)
        for seed in range(REPEATS)
    )
    values = [100 * each.fit(graphs, target).scores_[part]["accuracy"]["value"] for each in fits]
    spread = f"the mean of {REPEATS} runs from {min(values):.1f} to {max(values):.1f}"
    return f"| `{model}` | {name} | {np.mean(values):.1f}, {spread} | | |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--part", choices=["val", "test"], default="test")
    arguments = parser.parse_args()
    print("| Model | Data | Accuracy or RMSE | Baselines | Time |\n|---|---|---|---|---|")
    for case in arguments.cases:
        print((repeated if case.endswith(("MUTAG", "PTC_MR")) else row)(*case.split(":"), arguments.part), flush=True)


if __name__ == "__main__":
    main()
