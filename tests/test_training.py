import copy

import numpy as np
import pytest
import torch
from examples import close, random_graph
from sklearn import metrics as reference

from vicinal import SparseMatrix, nn
from vicinal.models import Network, Recipe
from vicinal.training import metrics
from vicinal.training.adam import Adam
from vicinal.training.loop import train
from vicinal.training.scores import Outcome, measure, score
from vicinal.training.stopping import Validation


@pytest.mark.parametrize("convolution", [nn.GCNConv, nn.SAGEConv, None])
@pytest.mark.parametrize(
    "extras", [{}, {"skip": True, "norm": "layer", "head": True}, {"norm": "batch", "embed": True}]
)
@pytest.mark.parametrize("n_nodes", [1, 8, 40])
def test_computing_only_the_needed_rows_changes_no_output_or_gradient(convolution, extras, n_nodes):
    if convolution is None and extras.get("norm") == "batch":
        extras = {"embed": True}  # without a graph, a batch is the chosen rows
    graph, x, nodes = random_graph(60, 0.05), torch.randn(60, 6).relu(), torch.randperm(60)[:n_nodes].numpy()
    network = Network(convolution, 6, 3, hidden=8, layers=3, dropout=0, **extras)
    field = network.receptive_field(graph, nodes)
    pruned, whole = network(field.inputs(SparseMatrix.of(x)), field), network(x, graph)[nodes]
    close(pruned, whole)
    for pair in zip(
        *(torch.autograd.grad(y.square().sum(), list(network.parameters())) for y in (pruned, whole)), strict=True
    ):
        close(*pair, 1e-3)


def test_adam_takes_pytorchs_steps():
    ours, x = torch.nn.Linear(5, 3), torch.randn(20, 5)
    theirs = copy.deepcopy(ours)
    adam = Adam(list(ours.parameters()), [0.1, 0], 0.01)
    standard = torch.optim.Adam([{"params": theirs.weight, "weight_decay": 0.1}, {"params": theirs.bias}], lr=0.01)
    for _ in range(30):
        adam.step(adam.gradients(ours(x).square().mean()))
        standard.zero_grad()
        theirs(x).square().mean().backward()
        standard.step()
    close(ours.weight, theirs.weight, 1e-6)
    close(ours.bias, theirs.bias, 1e-6)


def scripted_run(losses, **settings):
    network, seen, script = torch.nn.Linear(1, 1), [], iter(losses)

    def validate():
        seen.append(network.bias.item())
        loss = next(script)
        return Validation(-loss, loss)

    recipe = Recipe(None, epochs=len(losses), weight_decay=0, **settings)
    run = train(network, recipe, lambda *_: [lambda: network(torch.ones(1)).sum()], validate)
    return run, seen, network.bias.item()


def test_early_stopping_restores_the_best_epoch():
    run, seen, final = scripted_run([5, 3, 4, 4, 4, 1], patience=3)
    assert (len(run.history), run.kept_epoch, final) == (5, 2, seen[1])


def test_the_papers_rule_stops_above_the_recent_mean_and_keeps_the_last_epoch():
    run, seen, final = scripted_run([9, 8, 7, 7.2, 7.5, 1], patience=2, stop_on_trend=True)
    assert (len(run.history), final) == (5, seen[4])


def test_no_patience_runs_every_epoch_and_never_validates():
    run, seen, _ = scripted_run([1, 2, 3, 4], patience=None)
    assert (len(run.history), seen) == (4, [])


def test_metrics_agree_with_scikit_learn(rng):
    weights, truth, p = rng.integers(4, size=200).astype(float), rng.integers(3, size=200), rng.dirichlet([1] * 3, 200)
    binary, q, numbers = truth % 2, p[:, 0].round(1), rng.normal(size=200)
    two = np.c_[1 - q, q]
    for ours, arguments, expected in [
        (metrics.accuracy, (truth, p), reference.accuracy_score(truth, p.argmax(1), sample_weight=weights)),
        (
            metrics.balanced_accuracy,
            (truth, p),
            reference.balanced_accuracy_score(truth, p.argmax(1), sample_weight=weights),
        ),
        (metrics.macro_f1, (truth, p), reference.f1_score(truth, p.argmax(1), average="macro", sample_weight=weights)),
        (metrics.log_loss, (truth, p), reference.log_loss(truth, p, sample_weight=weights)),
        (metrics.auc, (binary, two), reference.roc_auc_score(binary, q, sample_weight=weights)),
        (metrics.average_precision, (binary, two), reference.average_precision_score(binary, q, sample_weight=weights)),
        (metrics.rmse, (numbers, q), reference.root_mean_squared_error(numbers, q, sample_weight=weights)),
        (metrics.mae, (numbers, q), reference.mean_absolute_error(numbers, q, sample_weight=weights)),
        (metrics.r2, (numbers, q), reference.r2_score(numbers, q, sample_weight=weights)),
    ]:
        with np.errstate(invalid="ignore"):
            assert ours(*arguments, weights[None])[0] == pytest.approx(expected), ours


def test_micro_f1_pools_the_targets(rng):
    truth, q = rng.integers(2, size=(50, 3)), rng.random((50, 3))
    outcomes = [Outcome(np.ones(50, bool), truth[:, at], np.c_[1 - q[:, at], q[:, at]]) for at in range(3)]
    assert measure(None, outcomes)[0] == pytest.approx(reference.f1_score(truth, q > 0.5, average="micro"))


def test_intervals(rng):
    every = np.ones(1000, bool)
    right = Outcome(every, (np.arange(1000) < 815).astype(int), np.tile([0, 1.0], (1000, 1)))
    assert score(metrics.FOR_CLASSES, [right])["accuracy"] == pytest.approx(
        {"value": 0.815, "low": 0.790, "high": 0.838}, abs=1e-3
    )
    errors = rng.exponential(size=1000)
    mae = score(metrics.FOR_NUMBERS, [Outcome(every, errors, np.zeros(1000))])["mae"]
    assert mae["high"] - mae["low"] == pytest.approx(2 * 1.96 * errors.std() / 1000**0.5, rel=0.15)
