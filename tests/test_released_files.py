"""Model files written by a release open in every later one. Add files here; never write these again."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import vicinal

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.vicinal")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_released_model_predicts_as_it_did(path):
    data = vicinal.read_graph(path.parent / "edges.csv", path.parent / "nodes.csv")
    predicted = vicinal.load(path).predict(data)
    assert_frame_equal(predicted, pl.read_csv(path.with_suffix(".csv"), schema=predicted.schema), abs_tol=1e-4)
