"""Links, edge labels and embeddings: python benchmarks/links_accuracy.py [CASE...] [--part val] [--seeds N]"""

import argparse

import datasets
import numpy as np
import polars as pl

import vicinal

QUIET = {"verbose": False}


def mean(runs, *path):
    values = []
    for scores in runs:
        for key in path:
            scores = scores[key]
        values.append(100 * scores["value"])
    return f"{np.mean(values):.1f} ± {np.std(values):.1f}"


def links(name, data, model, part, n_seeds):
    runs = [vicinal.LinkPredictor(model=model, seed=seed, **QUIET).fit(data).scores_ for seed in range(n_seeds)]
    metrics = {"AUC": "auc", "AP": "average_precision", "MRR": "mrr"}
    own = ", ".join(f"{label} {mean(runs, part, metric)}" for label, metric in metrics.items())
    theirs = ", ".join(f"{label} {mean(runs, 'baselines', 'adamic_adar', metric)}" for label, metric in metrics.items())
    return f"Links of {name}, `{model}`", n_seeds, own + f"; Adamic-Adar: {theirs}" * (part == "test")


def cora(part, n_seeds):
    data = vicinal.read_graph(datasets.DATA / "cora/edges.csv", datasets.DATA / "cora/nodes.csv.gz", ignore="label")
    return (links("Cora", data, model, part, n_seeds) for model in ("gae", "auto"))


def featureless(part, n_seeds):
    for name, path in (("ca-GrQc", "formats/ca-GrQc.txt"), ("Facebook pages", "facebook_pages/edges.csv")):
        yield links(name, vicinal.read_graph(datasets.DATA / path), "auto", part, 1)


def random_graphs(part, n_seeds):
    listings = {"once": lambda rows: rows, "doubled": lambda rows: pl.concat([rows, rows])}
    listings["both ways"] = lambda rows: pl.concat([rows, rows.with_columns(source="target", target="source")])
    for name, listed in listings.items():
        runs = {"Links": [], "Random edge labels": []}
        for seed in range(n_seeds):
            random = np.random.default_rng(seed)
            source, target = np.nonzero(np.triu(random.random((600, 600)) < 0.02, 1))
            rows = listed(
                pl.DataFrame({"source": source, "target": target, "label": random.integers(2, size=len(source))})
            )
            keywords = {"seed": seed, "baselines": False, **QUIET}
            runs["Links"].append(vicinal.LinkPredictor(**keywords).fit(vicinal.read_graph(rows.drop("label"))).scores_)
            runs["Random edge labels"].append(
                vicinal.EdgeClassifier(**keywords).fit(vicinal.read_graph(rows), "label").scores_
            )
        yield from (
            (f"{task} of Erdős-Rényi graphs, listed {name}", n_seeds, f"AUC {mean(own, part, 'auc')}")
            for task, own in runs.items()
        )


def bitcoin(part, n_seeds):
    data, runs = vicinal.read_graph(datasets.DATA / "bitcoin_otc/edges.csv"), []
    for seed in range(min(n_seeds, 3)):
        split = np.where(np.random.default_rng(seed).random(data.row_ends.shape[1]) < 0.2, "test", "train")
        runs.append(vicinal.EdgeClassifier(seed=seed, **QUIET).fit(data, "sign", split).scores_)
    yield "Signs of Bitcoin OTC, 20% hidden, `auto`", len(runs), f"AUC {mean(runs, part, 'auc')}"


def embeddings(part, n_seeds):
    from sklearn.linear_model import LogisticRegression

    cora, runs = datasets.planetoid("cora"), []
    labels, split = cora.nodes["label"].to_numpy(), cora.nodes["split"].to_numpy()
    for seed in range(min(n_seeds, 3)):
        data = vicinal.GraphData(cora.graph, cora.features)
        x = vicinal.NodeEmbedder(seed=seed, **QUIET).fit(data).transform(data).drop("id").to_numpy()
        classifier = LogisticRegression(max_iter=1000).fit(x[split == "train"], labels[split == "train"])
        runs.append({"value": classifier.score(x[split == part], labels[split == part])})
    yield "Logistic regression on Cora's embeddings", len(runs), f"accuracy {mean(runs)}"


def main():
    cases = {case.__name__: case for case in (cora, featureless, bitcoin, embeddings, random_graphs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--part", choices=["val", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    print("| Case | Seeds | Score |\n|---|---|---|")
    for name in arguments.cases:
        for row in cases[name](arguments.part, arguments.seeds):
            print("| {} | {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
