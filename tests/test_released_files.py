"""Model files and stores written by a release open in every later one. Add files here; never write these again."""

import contextlib
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

FOLDER = Path(__file__).parent / "fixtures/format-1"
GRAPH, SIGNALS = "--nodes nodes.csv --edges edges.csv", "--signals signals.csv"
# The expected predictions, and what follows "vicinal predict".
CASES = {
    **{name: f"{name}.vicinal {GRAPH}" for name in ("auto", "gat", "gine", "ensemble", "edge-labels", "vectors")},
    "links": f"links.vicinal {GRAPH} --pairs edges.csv",
    "solubility": "solubility.vicinal --graphs molecules.csv",
    "forecast": f"forecast.vicinal {SIGNALS} --interval 0.9",
    "recurrent": f"recurrent.vicinal {SIGNALS}",
    "faults": f"faults.vicinal {SIGNALS}",
    "grades": f"grades.vicinal {SIGNALS}",
    "stored": "gat.vicinal --store store",
}


@pytest.mark.parametrize("name", CASES)
def test_a_released_file_predicts_as_it_did(name, cli):
    with contextlib.chdir(FOLDER):
        status, printed, message = cli("predict", *CASES[name].split())
    assert status == 0, message
    assert_frame_equal(pl.read_csv(printed.encode()), pl.read_csv(FOLDER / f"{name}.csv"), abs_tol=1e-4, rel_tol=1e-4)


def test_every_model_file_is_tried():
    assert {path.name for path in FOLDER.glob("*.vicinal")} == {command.split()[0] for command in CASES.values()}
