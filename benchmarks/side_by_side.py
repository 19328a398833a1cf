"""A table of times and memory, with each contender in a process of its own."""

import subprocess
import sys
import warnings

import numpy as np
import torch
import worker
from speed import cell

QUIET = {"baselines": False, "verbose": False, "device": "cpu", "patience": None}


def our_epoch(model):
    return np.median([each.seconds for each in model.history_[1:]])


def their_step(modules, loss):
    optimiser = torch.optim.Adam(modules.parameters(), fused=True)

    def step():
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    return median_seconds(step, 20)


def median_seconds(function, repeats=3):
    return np.median(worker.timed(function, 1 + repeats, "cpu")[1:])


def measured(name, variant):
    done = subprocess.run([sys.executable, sys.argv[0], "--one", name, variant], capture_output=True, text=True)
    print(f"  {name}, {variant}: {done.stdout.strip() or done.stderr[-300:]}", file=sys.stderr)
    seconds, n_bytes = map(float, (done.stdout or "inf 0").split())
    return {"seconds": seconds, "bytes": n_bytes, "variant": variant}


def main(cases):
    """A case is a function that gives vicinal's seconds, one that gives a variant of the peer's, and those variants."""
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--one"]:
        (ours, theirs, _), variant = cases[sys.argv[2]], sys.argv[3]
        return print(ours() if variant == "vicinal" else theirs(variant), worker.peak_bytes())
    print("| Case | vicinal | The peer at its best |\n|---|---|---|")
    for name, (*_, variants) in cases.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            ours, *others = (measured(name, each) for each in ("vicinal", *variants))
            best = min(others, key=lambda each: each["seconds"], default=None)
            print(f"| {name} | {cell(ours)} | {cell(best, ours)}{': ' + best['variant'] if best else ''} |", flush=True)
