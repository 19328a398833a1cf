"""Score a way of ranking pairs against held-out links."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from vicinal.graph.pattern import ranges
from vicinal.report.diagnostics import HeldOutRows
from vicinal.sampling import NegativeSampler
from vicinal.training import metrics
from vicinal.training.metrics import Metric
from vicinal.training.scores import Outcome, Scores, measure, score
from vicinal.training.stopping import Validation

Scorer = Callable[[np.ndarray], np.ndarray]  # from (2, pairs) to numbers that rise with the chance of a link

MOST_RANKED, MOST_RIVALS = 1000, 500
_OF_PAIRS: dict[str, Metric | None] = {
    "auc": Metric(metrics.auc),
    "average_precision": Metric(metrics.average_precision),
}
_MEAN = Metric(lambda truth, values, weights: weights @ values / weights.sum(1))


def metric_names(k: int) -> list[str]:
    return [*_OF_PAIRS, "mrr", f"recall@{k}"]


@dataclass(frozen=True)
class HeldOut:
    links: np.ndarray  # (2, links)
    others: np.ndarray  # as many pairs that are linked nowhere in the data
    sampler: NegativeSampler  # on the whole graph
    k: int
    seed: int

    @cached_property
    def pairs(self) -> np.ndarray:
        return np.concatenate([self.links, self.others], 1)

    @cached_property
    def _contests(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some of the links; for each, pairs from its source to nodes that it is not linked to; and whose each is."""
        random = np.random.default_rng(self.seed)
        links = self.links[:, random.permutation(self.links.shape[1])[:MOST_RANKED]]
        n_free = self.sampler.n_free[links[0]]
        counts = n_free.clip(max=MOST_RIVALS)
        ranks = ranges(0 * counts, counts)
        for start, count, free in zip(counts.cumsum() - counts, counts, n_free, strict=True):
            ranks[start : start + count] = random.choice(free, count, replace=False)
        owner = np.repeat(np.arange(len(counts)), counts)
        return links, np.array([links[0, owner], self.sampler.nth(links[0, owner], ranks)]), owner

    def _outcome(self, values: np.ndarray) -> list[Outcome]:
        truth = (np.arange(len(values)) < self.links.shape[1]).astype(int)
        return [Outcome(np.ones(len(values), bool), truth, np.column_stack([values, values]).astype(float))]

    def _ranks(self, scorer: Scorer) -> dict[str, np.ndarray]:
        """Each link's reciprocal rank, and whether it is among the first k. A tie gives their mean over its places."""
        links, rivals, owner = self._contests
        lead = scorer(rivals) - scorer(links)[owner]
        better, tied = (np.bincount(owner[each], minlength=links.shape[1]) for each in (lead > 0, lead == 0))
        harmonic = np.append(0, np.cumsum(1 / np.arange(1, MOST_RIVALS + 2)))
        reciprocal = (harmonic[better + tied + 1] - harmonic[better]) / (tied + 1)
        return {"mrr": reciprocal, f"recall@{self.k}": ((self.k - better) / (tied + 1)).clip(0, 1)}

    def scores(self, scorer: Scorer) -> Scores:
        result = score(_OF_PAIRS, self._outcome(scorer(self.pairs)))
        for name, values in self._ranks(scorer).items():
            result |= score({name: _MEAN}, [Outcome(np.ones(len(values), bool), values, values)])
        return result

    def drawn(self, part: str, scorer: Scorer) -> HeldOutRows:
        (outcome,) = self._outcome(logits := scorer(self.pairs))
        p = np.column_stack([expit(-logits), expit(logits)])
        return HeldOutRows(f"The {part} links, and as many unlinked pairs", outcome.truth, p, ["no link", "link"])

    def validation(self, metric: str, scorer: Scorer) -> Validation:
        (outcome,) = self._outcome(logits := scorer(self.pairs))
        merit = measure(_OF_PAIRS[metric], [outcome])[0] if metric in _OF_PAIRS else self._ranks(scorer)[metric].mean()
        return Validation(float(merit), float(-np.log(expit(np.where(outcome.truth, logits, -logits)) + 1e-12).mean()))
