"""Signals: python benchmarks/signals_accuracy.py [forecasts] [faults] [false_alarms] [images]"""

import itertools
import sys
import time

import numpy as np
import signals_data
from scipy.signal import lfilter

import vicinal
from vicinal import read_signals


def forecasts():
    print("| Data | Model | MAE, RMSE | No graph | Last value | Seasonal | In the 90% interval | Fit |")
    los_loop, steps = signals_data.los_loop(), {"horizon": 3, "window": 12}
    for name, data, keywords in (
        *(("Los-loop", los_loop, {"model": model, **steps}) for model in ("auto", "tgcn", "dcrnn")),
        ("Chickenpox", signals_data.chickenpox(), {"model": "auto", "horizon": 1}),
        ("Sparse counts", signals_data.sparse_counts(), {"model": "auto", "horizon": 1}),
    ):
        started, model = time.perf_counter(), vicinal.Forecaster(verbose=False, **keywords).fit(data)
        test, baselines = model.scores_["test"], model.scores_["baselines"]
        parts = (test, *(baselines[each] for each in ("no_graph", "last_value", "seasonal")))
        cells = (f"{part['mae']['value']:.3g}, {part['rmse']['value']:.3g}" for part in parts)
        print(
            "",
            name,
            f"`{model.model}`",
            *cells,
            f"{test['coverage']['value']:.0%}",
            f"{time.perf_counter() - started:.0f} s |",
            sep=" | ",
            flush=True,
        )


def mahalanobis(normal):
    precision, mean = np.linalg.pinv(np.cov(normal.T), 1e-15), normal.mean(0)
    return lambda x: (((x - mean) @ precision) * (x - mean)).sum(1)


def faults():
    normal, held_out = signals_data.tennessee("d00"), signals_data.tennessee("d00_te")
    model = vicinal.FaultDetector(verbose=False).fit(read_signals(normal), read_signals(held_out))
    runs, distance = [signals_data.tennessee(f"d{fault:02}_te") for fault in range(1, 22)], mahalanobis(normal)
    ours = np.array([model.predict(read_signals(run))["score"] for run in runs])
    theirs = np.array([distance(run) for run in runs]) / np.quantile(distance(held_out), 0.99)
    for name, scores, rival in (("vicinal", ours, theirs), ("Mahalanobis", theirs, ours)):
        matched = np.quantile(scores[:, :160], 1 - (rival[:, :160] > 1).mean())
        print(
            f"Tennessee Eastman, {name}: detects {(scores[:, 160:] > 1).mean():.3f} at "
            f"{(scores[:, :160] > 1).mean():.2%} "
            f"false alarms; {(scores[:, 160:] > matched).mean():.3f} at the other's rate"
        )
    for size in (3, 5):
        random, named = np.random.default_rng(size), []
        for trial in range(520):
            x, sensor = runs[random.integers(21)][:160].copy(), trial % 52
            x[120:, sensor] += random.choice([-size, size]) * normal[:, sensor].std()
            alarms = model.predict(read_signals(x))[120:].filter("alarm")
            named.append(len(alarms) and alarms["sensor"][0] == model.sensors_[sensor])
        print(f"An offset of {size} standard deviations: the first alarm names its sensor in {np.mean(named):.1%}")

    truth, alarms = [], {"vicinal": [], "Mahalanobis": []}
    for run in signals_data.skab():  # as SKAB has it, each run's first 400 rows are for training
        x = run.drop("datetime", "anomaly", "changepoint").to_numpy()
        model, distance = vicinal.FaultDetector(verbose=False).fit(read_signals(x[:400])), mahalanobis(x[:280])
        truth.append(run["anomaly"].to_numpy()[400:] > 0)
        alarms["vicinal"].append(model.predict(read_signals(x))["alarm"].to_numpy()[400:])
        alarms["Mahalanobis"].append(distance(x[400:]) > np.quantile(distance(x[280:400]), 0.99))
    truth = np.concatenate(truth)
    for name, raised in {
        **{name: np.concatenate(each) for name, each in alarms.items()},
        "always": truth | True,
    }.items():
        f1 = 2 * (raised & truth).sum() / (raised.sum() + truth.sum())
        print(
            f"SKAB, {name}: F1 {f1:.3f}, detects {raised[truth].mean():.3f}, false alarms {raised[~truth].mean():.3f}"
        )


def false_alarms():
    """On generated normal operation: twelve sensors that mix four sources, which keep so much of their last value."""
    for n_rows, memory in itertools.product((500, 3000), (0, 0.9, 0.99)):
        rates = []
        for seed in range(16):
            random = np.random.default_rng(seed)
            sources = lfilter([(1 - memory**2) ** 0.5], [1, -memory], random.normal(size=(n_rows + 3500, 4)), axis=0)
            x = sources[500:] @ random.normal(size=(4, 12)) + 0.2 * random.normal(size=(n_rows + 3000, 12))
            model = vicinal.FaultDetector(verbose=False).fit(read_signals(x[:n_rows]))
            rates.append(model.predict(read_signals(x[n_rows:]))["alarm"].mean())
        print(f"{n_rows} rows, memory {memory}: {np.mean(rates):.1%} false alarms on new rows")


def images():
    pixels, digits = signals_data.mnist()
    split, on_grid = ["train"] * 8000 + ["test"] * 2000, read_signals(pixels, grid="28x28")
    shuffled = read_signals(pixels[:, np.random.default_rng(0).permutation(784)])
    for name, data in (
        ("cheb", on_grid),
        ("cheb", shuffled),
        *((name, on_grid) for name in ("spectral", "monet", "mlp")),
    ):
        started = time.perf_counter()
        model = vicinal.SignalClassifier(model=name, patience=None, baselines=False, verbose=False)
        accuracy = model.fit(data, digits, split).scores_["test"]["accuracy"]["value"]
        print(
            f"{name}, {'grid' if data is on_grid else 'shuffled'}: {accuracy:.2%} in "
            f"{time.perf_counter() - started:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    for case in (faults, false_alarms, forecasts, images):
        if case.__name__ in sys.argv or len(sys.argv) == 1:
            case()
