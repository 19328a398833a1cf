"""Full disks, read-only folders, rivals for a file, threads, forks and copies."""

import copy
import os
import pickle
import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import pytest
import torch
from examples import close, random_graph
from polars.testing import assert_frame_equal
from sklearn.base import clone

import vicinal
from vicinal import nn, ops
from vicinal.data.synthetic import factory
from vicinal.ops.cpu import memory

QUICK = {"epochs": 3, "effort": "low", "baselines": False, "verbose": False}
TASKS = {
    "NodeClassifier": ("graph", "status"),
    "LinkPredictor": ("graph",),
    "EdgeRegressor": ("graph", "lag"),
    "NodeEmbedder": ("graph",),
    "GraphRegressor": ("molecules", "y"),
    "Forecaster": ("signals",),
    "FaultDetector": ("signals",),
    "SignalRegressor": ("signals", "supply_1"),
}


@pytest.fixture(scope="module")
def inputs(network):
    return {
        "graph": vicinal.read_graph(network[1].with_columns(lag=pl.int_range(pl.len()) % 7 / 2), network[0]),
        "molecules": vicinal.read_graphs({"smiles": ["C" * n + "O" for n in range(1, 30)], "y": np.arange(29) / 3}),
        "signals": vicinal.read_signals(factory(150), coordinates={"id": factory(2).columns[1:], "x": range(6)}),
    }


def fitted(kind, inputs, **keywords):
    name, *target = TASKS[kind]
    return getattr(vicinal, kind)(**QUICK, **keywords).fit(inputs[name], *target), inputs[name]


@pytest.mark.parametrize("kind", TASKS)
def test_estimators_and_their_data_survive_copying(kind, inputs, tmp_path):
    model, data = fitted(kind, inputs)
    expected = model.predict(data)
    joblib.dump((model, data), tmp_path / "both")
    both = model, data
    for twin, its_data in (
        pickle.loads(pickle.dumps(both)),
        copy.deepcopy(both),
        map(copy.copy, both),
        joblib.load(tmp_path / "both"),
    ):
        assert_frame_equal(twin.predict(its_data), expected, check_exact=True)
    assert_frame_equal(clone(model).fit(data, *TASKS[kind][1:]).predict(data), expected, check_exact=True)


def test_threads_fit_and_predict_as_one_does(inputs):
    def predicted(kind):
        model, data = fitted(kind, inputs)
        return model.predict(data)

    with ThreadPoolExecutor(4) as pool:
        for kind, result in zip(TASKS, list(pool.map(predicted, TASKS)), strict=True):
            assert_frame_equal(result, predicted(kind), abs_tol=1e-4)
        model, data = fitted("NodeClassifier", inputs)
        for result in pool.map(model.predict, [data] * 8):
            assert_frame_equal(result, model.predict(data))


def test_layers_run_in_forked_loader_workers():
    graph, layer, x = random_graph(400), nn.GCNConv(256, 256).requires_grad_(False), torch.randn(4, 400, 256)
    expected = layer(x, graph)
    loader = torch.utils.data.DataLoader(
        x, None, collate_fn=lambda each: layer(each, graph), num_workers=2, multiprocessing_context="fork", timeout=60
    )
    close(torch.stack(list(loader)), expected, 1e-3)


def test_a_reused_buffer_is_never_one_that_is_still_held():
    graph, x = random_graph(400), torch.randn(400, 256)
    kept = ops.spmm(graph, x)[5:, 3]
    before, address = kept.clone(), memory.empty(400, 256).ctypes.data
    assert memory.empty(400, 256).ctypes.data == address
    for _ in range(4):
        ops.spmm(graph, -x)
    assert torch.equal(kept, before)


@pytest.mark.parametrize(
    "command",
    [
        "fit nodes --target status --epochs 1 --model gcn -o old",
        "fit nodes --target status --epochs 1 --model gcn --report old.html",
        *(f"predict model -o old.{suffix}" for suffix in ("csv", "parquet", "xlsx", "jsonl")),
        "explain model --node m0001 --plot old.png",
        "prepare -o store",
    ],
)
def test_a_full_disk_is_one_message_and_harms_nothing(command, cli, write, network, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = ["--nodes", write("n.csv", network[0]), "--edges", write("e.csv", network[1])]
    cli("fit", "nodes", *tables, "--target", "status", "--epochs", 1, "--model", "gcn", "-o", "model")
    assert cli(*command.split(), *tables)[0] == 0
    before, limits = (
        {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()},
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))  # a write past it fails as on a full disk
    try:
        status, _, message = cli(*command.split(), *tables)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, "error: cannot write" in message) == (2, True), message
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_two_writers_of_one_path_leave_one_whole_file(inputs, tmp_path):
    models, path = [fitted("NodeClassifier", inputs, seed=seed)[0] for seed in range(2)], tmp_path / "model"
    models[0].save(path)
    writers = [threading.Thread(target=lambda model=model: [model.save(path) for _ in range(20)]) for model in models]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        found = vicinal.load(path)
        assert found.scores_ == models[found.seed].scores_
    assert list(tmp_path.iterdir()) == [path]


def test_an_install_and_a_home_that_cannot_be_written(tmp_path, write, network):
    """Files stand where the caches' folders would go, which stops even root."""
    shutil.copytree(Path(vicinal.__file__).parent, tmp_path / "vicinal", ignore=shutil.ignore_patterns("__pycache__"))
    for package in (tmp_path / "vicinal").rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    home = str(write("home", ""))
    tables = ["--nodes", write("n.csv", network[0]), "--edges", write("e.csv", network[1])]
    command = [sys.executable, "-m", "vicinal", "filter", *tables, "--plot", "p.png", "-o", "out.csv"]
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "XDG_CONFIG_HOME": home}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert pl.read_csv(tmp_path / "out.csv").height == 600
