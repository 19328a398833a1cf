"""Checkpoints, Ctrl-C, SIGKILL and several ranks."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

import vicinal
from vicinal import GraphRegressor, InputError, NodeClassifier, read_graph, read_graphs
from vicinal.training.session import Session


class Crash(BaseException):
    pass


@pytest.fixture
def at_step(monkeypatch):
    """Have something happen once, just after a step."""

    def arrange(number, event):
        counter, record = itertools.count(1), Session.record

        def watched(*args, **kwargs):
            if next(counter) == number:
                event()
            record(*args, **kwargs)

        monkeypatch.setattr(Session, "record", watched)

    return arrange


def crash():
    raise Crash


@pytest.mark.parametrize(
    ("keywords", "step"),
    [({}, 2), ({"model": "gcn"}, 7), ({"batch_size": 64}, 11), ({"batch_size": 64, "refit": True}, 45)],
)
def test_a_resumed_run_ends_with_the_same_bytes(network, tmp_path, at_step, keywords, step):
    data = read_graph(network[1], network[0])

    def fitted(name, **more):
        NodeClassifier(epochs=9, verbose=False, **keywords, **more).fit(data, "status").save(tmp_path / name)
        return (tmp_path / name).read_bytes()

    unbroken = fitted("unbroken")
    at_step(step, crash)
    with pytest.raises(Crash):
        fitted("broken", checkpoint=tmp_path / "checkpoint", checkpoint_every=0)
    assert (tmp_path / "checkpoint").exists()
    assert fitted("resumed", checkpoint=tmp_path / "checkpoint", resume=True) == unbroken
    with pytest.raises(InputError, match="not the checkpoint of a run with this data"):
        fitted("other", checkpoint=tmp_path / "checkpoint", resume=True, seed=1)


def test_cross_validation_resumes(tmp_path, at_step):
    data = read_graphs(
        {"smiles": ["C" * n + end for n in range(1, 9) for end in "NOS"], "y": [n / 7 for n in range(24)]}
    )
    keywords = {"cv": 3, "epochs": 3, "hidden": 8, "baselines": False, "verbose": False}
    expected = GraphRegressor(**keywords).fit(data, "y")
    at_step(5, crash)
    with pytest.raises(Crash):
        GraphRegressor(checkpoint=tmp_path / "c", checkpoint_every=0, **keywords).fit(data, "y")
    resumed = GraphRegressor(checkpoint=tmp_path / "c", resume=True, **keywords).fit(data, "y")
    assert resumed.scores_ == expected.scores_
    assert resumed.predict(data).equals(expected.predict(data))


@pytest.fixture
def command(network, tmp_path):
    vicinal.prepare(tmp_path / "store", network[1], network[0])
    return [
        "fit",
        "nodes",
        "--store",
        str(tmp_path / "store"),
        "--target",
        "status",
        "--batch-size",
        "64",
        "--device",
        "cpu",
        "--json",
    ]


def test_ctrl_c_keeps_the_best_model_so_far(cli, command, tmp_path, at_step):
    command += ["--epochs", 12]
    assert cli(*command, "-o", tmp_path / "unbroken")[0] == 0
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts out ignoring it
    at_step(30, lambda: signal.raise_signal(signal.SIGINT))
    status, out, err = cli(*command, "-o", tmp_path / "model")
    assert (status, "--resume goes on" in err) == (130, True)
    assert vicinal.load(tmp_path / "model").scores_ == json.loads(out)
    assert json.loads(out)["test"]["auc"]["value"] > 0.8
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert cli(*command, "-o", tmp_path / "model", "--resume")[0] == 0
    assert (tmp_path / "model").read_bytes() == (tmp_path / "unbroken").read_bytes()
    assert not (tmp_path / "model.checkpoint").exists()


def test_a_refit_that_is_cut_short_leaves_the_scored_model(network, at_step):
    data, keywords = read_graph(network[1], network[0]), {"model": "gae", "epochs": 9, "verbose": False}
    scored, stopped = vicinal.LinkPredictor(**keywords).fit(data), vicinal.LinkPredictor(refit=True, **keywords)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    at_step(len(scored.history_) + 3, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(data)
    assert stopped.embed(data).equals(scored.embed(data))


def wait_for(path, *processes):
    while not path.exists():
        assert all(process.poll() is None for process in processes), [process.communicate() for process in processes]
        time.sleep(0.01)


def test_sigkill_while_saving_loses_nothing(cli, command, tmp_path):
    command += ["--epochs", "40", "--patience", "40", "--no-baselines"]
    assert cli(*command, "-o", tmp_path / "unbroken")[0] == 0
    process = subprocess.Popen(
        [sys.executable, "-m", "vicinal", *command, "-o", tmp_path / "model", "--checkpoint-every", "0"]
    )
    wait_for(tmp_path / "model.checkpoint", process)
    time.sleep(0.2)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert "going on from" in cli(*command, "-o", tmp_path / "model", "--resume")[2]
    assert (tmp_path / "model").read_bytes() == (tmp_path / "unbroken").read_bytes()


def launch(command, folder, *more):
    """Two nodes of one rank each, on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    return [
        subprocess.Popen(
            [*torchrun, f"--node-rank={rank}", "-m", "vicinal", *command, "-o", folder / f"model{rank}", *more],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"},
        )
        for rank in range(2)
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface has another name")
def test_two_ranks_agree_and_survive_the_loss_of_one(cli, command, tmp_path):
    command += ["--epochs", "60", "--patience", "60", "--norm", "batch"]
    first, second = launch(command, tmp_path, "--checkpoint-every", "0")
    wait_for(tmp_path / "model0.checkpoint", first, second)
    for worker in psutil.Process(second.pid).children():
        worker.kill()
    assert "error: lost contact with another rank" in first.communicate(timeout=60)[1]
    second.communicate(timeout=60)
    assert first.returncode != 0
    assert not (tmp_path / "model0").exists()

    (tmp_path / "model1.checkpoint").unlink(missing_ok=True)  # only the first machine's is needed
    (scores, said), _ = (process.communicate(timeout=120) for process in launch(command, tmp_path, "--resume"))
    assert "going on from" in said
    assert "shared among 2 ranks" in said
    assert (tmp_path / "model0").read_bytes() == (tmp_path / "model1").read_bytes()
    alone = json.loads(cli(*command)[1])
    assert json.loads(scores)["test"]["auc"]["value"] == pytest.approx(alone["test"]["auc"]["value"], abs=0.05)
