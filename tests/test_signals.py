"""Forecasts, faults and labels for whole signals."""

import json
from functools import cache

import numpy as np
import polars as pl
import pytest
import torch
from examples import close, random_graph
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import vicinal
from vicinal import FaultDetector, Forecaster, InputError, SignalClassifier, SignalRegressor, nn, ops, read_signals
from vicinal.data.synthetic import factory, factory_pipes
from vicinal.models import FORECAST_MODELS, SIGNAL_MODELS

QUIET = {"verbose": False, "baselines": False}
PLANT = factory(2400)
SENSORS = PLANT.columns[1:]


def plant(frame=PLANT):
    return read_signals(frame, factory_pipes(), directed=True)


@cache
def forecaster(model="auto"):
    return Forecaster(model=model, horizon=3, epochs=2, season=30, **QUIET).fit(plant(PLANT[:400]))


@cache
def detector(model="auto"):
    return FaultDetector(model=model, epochs=1, **QUIET).fit(plant(PLANT[:1800]))


@given(st.integers(15, 79), st.sampled_from([0.0, 1e9, None]), st.sampled_from(["auto", "tgcn"]), st.booleans())
def test_later_rows_change_no_earlier_forecast_or_score(cut, value, model, has_gaps):
    before = PLANT[:90].filter(pl.int_range(90) % 11 != 5).head(80) if has_gaps else PLANT[:80]
    after = before.with_columns(
        pl.when(pl.int_range(80) < cut).then(pl.col(name)).otherwise(value).alias(name) for name in SENSORS
    )
    for changed in (after, before[:cut]):
        old, new = (
            forecaster(model).predict(read_signals(each), rolling=True, interval=0.9) for each in (before, changed)
        )
        is_earlier = pl.col("time") - pl.duration(minutes=pl.col("step")) < before["time"][cut]
        assert old.filter(is_earlier).height
        assert_frame_equal(old.filter(is_earlier), new.filter(is_earlier), rel_tol=1e-5)
        old, new = (detector(model).predict(read_signals(each))[:cut] for each in (before, changed))
        assert_frame_equal(old, new, rel_tol=1e-4)


@pytest.mark.parametrize("learn_graph", ["auto", "embeddings"])
def test_the_test_rows_change_nothing_that_is_learned(learn_graph):
    rows = PLANT[:300]
    changed = pl.concat([rows[:240], rows[240:].with_columns(pl.col(SENSORS) * -3)])
    first, second = (
        Forecaster(epochs=2, learn_graph=learn_graph, **QUIET).fit(read_signals(each)) for each in (rows, changed)
    )
    assert_frame_equal(*(each.predict(read_signals(rows), interval=0.8) for each in (first, second)), check_exact=True)


@pytest.mark.parametrize("name", FORECAST_MODELS)
def test_every_forecaster_saves_and_matches_columns_by_name(name, tmp_path):
    model = Forecaster(model=name, horizon=2, window=3, epochs=1, **QUIET).fit(plant(PLANT[:60]))
    model.save(tmp_path / "model")
    shuffled = read_signals(PLANT[:40].reverse().select(*SENSORS[::-1], "time", extra=1).rename(str.upper))
    assert_frame_equal(vicinal.load(tmp_path / "model").predict(shuffled), model.predict(read_signals(PLANT[:40])))


def test_scores_are_those_of_the_written_forecasts(rng):
    rows = PLANT.with_columns(
        pl.when(pl.Series(rng.random(len(PLANT)) > 0.1)).then(pl.col(name)).alias(name) for name in SENSORS
    )
    model = Forecaster(horizon=2, epochs=6, verbose=False).fit(plant(rows))
    written = model.predict(plant(rows), rolling=True).filter(
        pl.col("time") - pl.duration(minutes=pl.col("step")) >= rows["time"][1919]
    )
    both = written.join(rows.cast({"time": written["time"].dtype}), "time", suffix="_read")
    errors = both.select(pl.col(name) - pl.col(f"{name}_read") for name in SENSORS).to_numpy()
    test, baselines = model.scores_["test"], model.scores_["baselines"]
    close([test["mae"]["value"], test["rmse"]["value"]], [np.nanmean(abs(errors)), np.nanmean(errors**2) ** 0.5])
    assert test["mae"]["value"] < baselines["no_graph"]["mae"]["value"] < baselines["last_value"]["mae"]["value"]
    assert 0.86 < test["coverage"]["value"] < 0.94


def test_sparse_counts_and_a_trend(rng):
    counts, trend = rng.poisson(0.15, (500, 8)), np.arange(500)[:, None] * [0.5, -2] + rng.normal(size=(500, 2))
    for values in (trend, counts):
        model = Forecaster(epochs=8, verbose=False).fit(read_signals(values))
        for metric in ("mae", "rmse"):
            others = (model.scores_["baselines"][name][metric]["value"] for name in ("last_value", "seasonal"))
            assert model.scores_["test"][metric]["value"] < min(others)
    assert model.predict(read_signals(counts), rolling=True, interval=0.9).to_numpy().min() >= 0


def test_constant_missing_and_short():
    rows = PLANT[:300].with_columns(still=7.5)
    forecasts, faults = (kind(epochs=1, **QUIET).fit(read_signals(rows)) for kind in (Forecaster, FaultDetector))
    assert forecasts.predict(read_signals(rows))["still"].to_list() == [7.5]
    assert faults.predict(read_signals(rows.with_columns(still=7.6))).select("alarm", "sensor").unique().rows() == [
        (True, "still")
    ]
    empty = read_signals(rows.with_columns(pressure_1=None))
    assert np.isfinite(forecasts.predict(empty).drop("time").to_numpy()).all()
    assert faults.predict(empty)["alarm"].mean() < 0.03
    for model in (forecasts, faults):
        with pytest.raises(InputError, match="no column for 'supply_2'"):
            model.predict(read_signals(rows.drop("supply_2")))
        with pytest.raises(InputError, match="steps of 0:05:00, but the model was trained on steps of 0:01:00"):
            model.predict(read_signals(rows[::5]))
        with pytest.raises(InputError, match="steps"):
            type(model)().fit(read_signals(rows[:4]))
    with pytest.raises(InputError, match="covers 5 steps, but the model's window needs 12"):
        forecasts.predict(read_signals(rows[:5]))
    assert faults.predict(read_signals(rows[:1])).height == 1


def test_a_split_column_must_follow_time():
    parts = ["train"] * 60 + ["val"] * 15 + ["test"] * 25
    model = Forecaster(epochs=1, **QUIET).fit(read_signals(PLANT[:100].with_columns(split=pl.Series(parts))))
    assert "split by time: 60 train, 15 val, 25 test" in model.summary_
    with pytest.raises(InputError, match=r"row 25.*time order"):
        model.fit(read_signals(PLANT[:100].with_columns(split=pl.Series(parts[::-1]))))


@pytest.mark.parametrize("rate", [0.01, 0.1])
def test_the_false_alarm_rate_holds_on_new_rows(rate):
    model = FaultDetector(false_alarm_rate=rate, **QUIET).fit(plant(), read_signals(factory(3000, seed=1)))
    assert rate / 4 < model.predict(read_signals(factory(8000, seed=2)))["alarm"].mean() < rate * 1.5


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("fault", ["spike", "drift", "broken relation"])
def test_a_fault_is_found_and_placed(fault, sensor):
    rows, spread = PLANT[1800:], PLANT[sensor].std()
    values, span = rows[sensor].to_numpy().copy(), slice(300, 301) if fault == "spike" else slice(450, 600)
    if fault == "broken relation":  # readings as plausible as ever, but from another hour
        values[300:] = PLANT[sensor][:300]
    else:
        values[300:] += spread * (5 * (np.arange(300) == 0) if fault == "spike" else np.linspace(0, 2, 300))
    found = detector().predict(read_signals(rows.with_columns(pl.Series(sensor, values))))
    assert found["alarm"][span].mean() > 0.8
    assert found[span]["sensor"].mode()[0] == sensor
    assert fault != "spike" or found["alarm"][330:].mean() < 0.05


def test_long_series_are_scored_in_pieces_alike(monkeypatch):
    whole = detector().predict(read_signals(PLANT))
    monkeypatch.setattr("vicinal.tasks.signals.evidence._CELLS_AT_ONCE", 600)
    assert_frame_equal(detector().predict(read_signals(PLANT)), whole)


def bars(rng, n=240):
    """Noisy 7 x 7 images with a bar anywhere."""
    images, is_across = rng.normal(size=(n, 7, 7)) * 0.3, np.arange(n) % 2 == 0
    images[np.arange(n), rng.integers(7, size=n)] += 1
    images[~is_across] = images[~is_across].swapaxes(1, 2)
    frame = pl.DataFrame(images.reshape(n, -1), orient="row")
    return frame.with_columns(id=pl.int_range(n) * 7, way=pl.Series(np.where(is_across, "across", "down")))


@pytest.mark.parametrize("name", SIGNAL_MODELS)
def test_every_classifier_learns_and_saves(name, rng, tmp_path):
    images = bars(rng)
    model = SignalClassifier(model=name, hidden=8, epochs=6, **QUIET).fit(read_signals(images, grid="7x7"), "way")
    assert name == "mlp" or model.scores_["test"]["auc"]["value"] > 0.7
    model.save(tmp_path / "model")
    again = vicinal.load(tmp_path / "model").predict(read_signals(images[:9, ::-1].drop("way")))
    assert again.columns == ["id", "prediction", "p_across", "p_down"]
    assert_frame_equal(again, model.predict(read_signals(images))[:9], abs_tol=1e-5)


def test_regression_on_a_learned_graph():
    model = SignalRegressor(epochs=4, verbose=False).fit(read_signals(PLANT[:800]), "pressure_1")
    assert "pressure_1" not in model.sensors_
    assert model.scores_["test"]["r2"]["value"] > 0.8 > model.scores_["baselines"]["trivial"]["r2"]["value"]


@pytest.mark.parametrize("hidden", [3, 16, 21])
@pytest.mark.parametrize("convolution", [nn.GCNConv, nn.DiffusionConv, None])
def test_the_graph_gru_against_its_formula(convolution, hidden, monkeypatch):
    monkeypatch.setattr(ops.gates, "_WORTH_COMPILING", 0)
    cell, graph = nn.GraphGRU(convolution, 2, hidden), random_graph()
    x, h = (3 * torch.randn(40, 12, width, requires_grad=True) for width in (2, hidden))
    on, grad = [graph] * bool(convolution), torch.randn_like(h)
    r, u = torch.stack([cell.gates(each, *on) for each in torch.cat([x, h], 2)]).sigmoid().chunk(2, 2)
    c = torch.stack([cell.candidate(each, *on) for each in torch.cat([x, r * h], 2)]).tanh()
    actual, expected = cell(x, graph, h), u * h + (1 - u) * c
    close(actual, expected)
    for ours, theirs in zip(
        *(torch.autograd.grad(y, [x, h, *cell.parameters()], grad) for y in (actual, expected)), strict=True
    ):
        close(ours, theirs, 1e-3)


def test_the_commands(cli, write, tmp_path):
    signals, model, out = write("s.csv", PLANT[:200]), tmp_path / "model", tmp_path / "out.csv"
    status, printed, _ = cli(
        "fit", "forecast", "--signals", signals, "--horizon", 2, "--epochs", 1, "--json", "-o", model
    )
    assert status == 0
    assert list(json.loads(printed)["baselines"]) == ["trivial", "last_value", "seasonal", "no_graph"]
    lines = cli("predict", model, "--signals", signals, "--plot", tmp_path / "p.png")[1].splitlines()
    assert lines[0] == ",".join(["time", "step", *SENSORS])
    assert [line[:21] for line in lines[1:]] == ["2026-03-02 03:20:00,1", "2026-03-02 03:21:00,2"]
    assert cli("inspect", model, "-o", out, "--plot", tmp_path / "g.svg")[0] == 0
    assert_frame_equal(pl.read_csv(out), vicinal.load(model).edges_)
    assert cli("predict", model, "--edges", out)[::2] == (
        2,
        "error: this model predicts for signals; give them with --signals\n",
    )
    assert cli("fit", "faults", "--signals", signals, "--calibrate", signals, "--edges", out, "-o", model)[0] == 0
    assert cli("predict", model, "--signals", signals)[1].startswith("time,score,alarm,sensor\n2026-03-02T00:00:00")
    assert cli("fit", "signals", "--signals", signals, "--target", "supply_1", "--epochs", 1, "-o", model)[0] == 0
    assert cli("predict", model, "--signals", signals)[1].startswith("id,prediction\n0,")


def test_the_factory_demo_finds_its_fault(cli, tmp_path):
    assert "named most often is pressure_2" in cli("demo", "factory", "-o", tmp_path)[1]
    assert (tmp_path / "synthetic_alarms.png").stat().st_size > 10_000
