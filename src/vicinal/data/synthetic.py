"""Generated example tables."""

import numpy as np
import polars as pl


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
