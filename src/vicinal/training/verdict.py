"""Did the graph help?"""

import numpy as np

from vicinal.training.objectives import Objective
from vicinal.training.scores import measure, resamplings

_RIVALS = {"no_graph": "without the graph", "trees": "for boosted trees on neighbour aggregates"}


def verdict(
    objective: Objective, metric: str, labels: np.ndarray, own: list[np.ndarray], guesses: dict[str, list[np.ndarray]]
) -> str:
    """One sentence or two. A difference counts if 95% of a bootstrap, paired over the rows, agrees on its sign."""
    kind = objective.metrics[metric]
    outcomes = {name: objective.outcomes(labels, each) for name, each in {"own": own, **guesses}.items()}
    values = {name: float(measure(kind, each)[0]) for name, each in outcomes.items()}
    if not np.isfinite(values["own"]):
        return "There are too few held-out rows to say whether the graph helped."
    samples = np.hstack(
        [[measure(kind, each, weights) for each in outcomes.values()] for weights in resamplings(len(labels), len(own))]
    )

    def lead(rival: str) -> int:
        gains = (samples[0] - samples[list(outcomes).index(rival)]) * objective.sign(metric)
        low, high = np.percentile(np.append(gains[np.isfinite(gains)], 0), [2.5, 97.5])
        return int(low > 0) - int(high < 0)

    figures = f"{metric} is {values['own']:#.3g}, against " + " and ".join(
        f"{values[name]:#.3g} {how}" for name, how in _RIVALS.items() if name in values
    )
    if lead("trivial") <= 0:
        return f"The model is not clearly better than the trivial guess ({values['trivial']:#.3g}): {figures}."
    opening = {1: "The graph helped", 0: "The graph made no clear difference", -1: "The graph did harm"}[
        lead("no_graph")
    ]
    return f"{opening}: {figures}." + " The trees did clearly better." * ("trees" in values and lead("trees") < 0)
