"""Generated example tables."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

DRIFTING = "pressure_2"
_FACTORY = [f"{what}_{vessel}" for vessel in (1, 2) for what in ("supply", "temperature", "pressure")]


def computer_network(n_machines: int = 2000, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Machines and their links. Faults cluster in racks, and one machine's readings show a fault only faintly."""
    random = np.random.default_rng(seed)
    rack_size = 20
    rack = np.arange(n_machines) // rack_size
    faulty = random.random(n_machines) < np.where(random.random(rack[-1] + 1) < 0.25, 0.92, 0.02)[rack]
    ids = np.array([f"m{number:04}" for number in range(n_machines)])
    status = np.where(faulty, "faulty", "healthy")
    machines = pl.DataFrame(
        {
            "id": ids,
            "role": random.choice(["web", "database", "cache"], n_machines),
            "temperature": random.normal(55 + 4 * faulty, 6).round(1),
            "latency_ms": random.lognormal(2 + 0.4 * faulty, 0.6).round(2),
            "errors": random.poisson(1 + 0.7 * faulty),
            "status": pl.Series(status).set(pl.Series(random.random(n_machines) < 0.4), None),  # not yet inspected
        }
    )
    source = np.repeat(np.arange(n_machines), 4)
    in_rack = np.minimum(rack[source] * rack_size + random.integers(rack_size, size=len(source)), n_machines - 1)
    target = np.where(random.random(len(source)) < 0.9, in_rack, random.integers(n_machines, size=len(source)))
    pairs = np.unique(np.sort([source, target], axis=0)[:, source != target], axis=1)
    return machines, pl.DataFrame({"source": ids[pairs[0]], "target": ids[pairs[1]]})


def factory(n_steps: int, drift_from: int | None = None, seed: int = 0) -> pl.DataFrame:
    """A reading a minute from two vessels. Supply cools and fills a vessel, and the first feeds the second.

    From ``drift_from`` one gauge reads a little higher every minute, within its usual range at first.
    """
    random, states = np.random.default_rng(seed), np.zeros((n_steps, 6))
    for step, shock in enumerate(random.normal(size=(n_steps - 1, 3))):
        supply, heat, pressure, fed, next_heat, next_pressure = states[step]
        states[step + 1] = (
            0.9 * supply + 0.4 * shock[0],
            0.8 * heat - 0.15 * supply + 0.25 * shock[1],
            0.5 * pressure + 0.6 * supply + 0.3 * heat,
            0.3 * fed + 0.7 * pressure,
            0.8 * next_heat + 0.15 * heat - 0.1 * fed + 0.2 * shock[2],
            0.5 * next_pressure + 0.6 * fed + 0.3 * next_heat,
        )
    states += 0.08 * random.normal(size=states.shape)
    if drift_from is not None:
        states[drift_from:, _FACTORY.index(DRIFTING)] += 0.004 * np.arange(n_steps - drift_from)
    readings = states * [4, 3, 0.2, 4, 3, 0.15] + [60, 85, 4, 58, 70, 2.5]
    times = [datetime(2026, 3, 2) + timedelta(minutes=step) for step in range(n_steps)]
    return pl.DataFrame({"time": times, **dict(zip(_FACTORY, readings.round(3).T, strict=True))})


def factory_pipes() -> pl.DataFrame:
    """What acts on what in :func:`factory`."""
    pairs = [(0, 1), (0, 2), (1, 2), (2, 3), (1, 4), (3, 4), (3, 5), (4, 5)]
    return pl.DataFrame([[_FACTORY[end] for end in pair] for pair in pairs], ["source", "target"], orient="row")
