"""``auto`` beside three fixed rivals: python benchmarks/auto_accuracy.py [SET...] [--seeds N] [--effort high]

The rivals are a 2-layer GCN, a residual GCN, and scikit-learn's boosted trees on neighbour aggregates.
"""

import argparse
import time

import numpy as np
from node_sets import SETS
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import vicinal
from vicinal.data.supervision import Request
from vicinal.training.aggregates import Aggregates
from vicinal.training.objectives import objective_for

METRICS = {
    "minesweeper": "auc",
    "humloc": "average_precision",
    "proteins": "average_precision",
    "numeric_regression": "r2",
}
GCN = {"model": "gcn", "hidden": 64, "epochs": 500, "patience": 50, "weight_decay": 5e-5}
RIVALS = {"gcn": GCN, "residual": {**GCN, "layers": 3, "skip": True, "norm": "layer"}}


def trees(model, data, target, split, metric):
    """On the features that the GCN had."""
    is_class = isinstance(model, vicinal.NodeClassifier)
    supervision = Request.of(data.node_table, data.graph.n_nodes, target, split).supervise(
        classification=is_class, seed=0, needs_validation=True
    )
    objective = objective_for(supervision.targets)
    labels = supervision.labels
    parts = supervision.split
    view = model.fitted_.view(data)
    x = Aggregates.fit(view.graph, view.x, parts.train, objective.as_numbers(labels[parts.train]), 0).of(
        view.graph, view.x
    )
    guesses = []
    for y, own in zip(labels.T, supervision.targets, strict=True):
        val = parts.val[np.isin(y[parts.val], y[parts.train])] if is_class else parts.val
        kind = HistGradientBoostingClassifier if is_class else HistGradientBoostingRegressor
        fitted = kind(max_iter=300, max_features=0.3, l2_regularization=1, early_stopping=True, random_state=0)
        fitted.fit(x[parts.train], y[parts.train], X_val=x[val], y_val=y[val])
        guesses.append(np.zeros((len(parts.test), len(own.classes))) if is_class else fitted.predict(x[parts.test]))
        if is_class:
            guesses[-1][:, fitted.classes_.astype(int)] = fitted.predict_proba(x[parts.test])
    return objective.value(metric, labels[parts.test], guesses)


def row(name, n_seeds, effort):
    metric = METRICS.get(name, "accuracy")
    kind = vicinal.NodeRegressor if "regression" in name else vicinal.NodeClassifier
    scores, seconds = [], 0
    for seed in range(n_seeds):
        task, started = SETS[name](seed), time.perf_counter()
        models = [kind(effort=effort, seed=seed, verbose=False).fit(*task)]
        seconds += (time.perf_counter() - started) / n_seeds
        if effort == "normal":
            models += [
                kind(seed=seed, metric=metric, verbose=False, baselines=False, **each).fit(*task)
                for each in RIVALS.values()
            ]
        scores.append([each.scores_["test"][metric]["value"] for each in models])
        scores[-1] += [trees(models[1], *task, metric)] if effort == "normal" else []
    means, spread = 100 * np.mean(scores, 0), 100 * np.std(scores, 0)[0]
    return [
        name,
        metric,
        n_seeds,
        f"{means[0]:.1f} ± {spread:.1f}",
        *(f"{each:.1f}" for each in means[1:]),
        f"{seconds:.0f} s",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--effort", default="normal")
    arguments = parser.parse_args()
    print("| Data | Metric | Seeds | auto | GCN | Residual GCN | Trees | Fit |")
    for name in arguments.sets:
        print("|", " | ".join(map(str, row(name, arguments.seeds, arguments.effort))), "|", flush=True)
