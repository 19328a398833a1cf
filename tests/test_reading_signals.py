"""Tables of signals, their times and their graphs."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

from vicinal import Forecaster, InputError, read_signals
from vicinal.data.signals.clock import Clock, calendar_features
from vicinal.data.signals.seasons import find_season
from vicinal.data.signals.series import Series
from vicinal.graph import builders, estimation
from vicinal.training.embeddings import embedding_graph

ABC = {"a": [1.5, 2, 4], "b": [2.5, 1, 0], "c": [0.5, 7, 1]}
DIRECTED = [[0, 2, 0], [0, 0, 3], [0, 0, 0]]


def series(source, **keywords):
    data = read_signals(source, **keywords)
    clock = Clock.of(data)
    return Series.of(data, data.sensors([clock.column or ""])[0], clock), clock


def matrix(signals=ABC, **keywords):
    data = read_signals(signals, **keywords)
    return data.layout.among(data.sensors([])[0], data.table, 1).graph.to_dense().numpy()


@pytest.mark.parametrize(
    "text",
    [
        "0,2,0\n0,0,3\n0,0,0\n",
        "1,2,0\n0,1,3\n0,0,1\n",
        "a,b,c\n0,2,0\n0,0,3\n0,0,0\n",
        "C;B;A\n0;0;0\n3;0;0\n0;2;0\n",
        ",a,b,c\nc,0,0,0\na,0,2,0\nb,0,0,3\n",
        "sensor,a,b,c\na,,2,\nb,,,3\nc,,,\n",
        "c,sensor,b,a,note\n0,a,2,0,x\n3,b,0,0,y\n0,c,0,0,z\n",
        "a,0,2,0\nb,0,0,3\nc,0,0,0\n",
        ",0,1,2\n0,0,2,0\n1,0,0,3\n2,0,0,0\n",
    ],
)
def test_spellings_of_an_adjacency_matrix(text, write):
    np.testing.assert_array_equal(matrix(adjacency=write("a.csv", text)), DIRECTED)


def test_other_ways_to_give_the_same_graph(write):
    for given in (np.array(DIRECTED), sp.csr_array(DIRECTED)):
        np.testing.assert_array_equal(matrix(adjacency=given), DIRECTED)
    edges = write("e.csv", "from,to,weight\nB,c,3\na,b,2\n")
    np.testing.assert_array_equal(matrix(edges=edges, directed=True), DIRECTED)
    np.testing.assert_array_equal(matrix(edges=edges, ignore="c"), [[0, 2], [2, 0]])


def test_distances_become_affinities():
    edges = {"source": ["a", "b", "a"], "target": ["b", "c", "c"], "km": [0, 1, 2]}
    np.testing.assert_allclose(matrix(edges=edges, distance="km")[[0, 1, 0], [1, 2, 2]], np.exp([0, -1, -4]), rtol=1e-6)


def test_coordinates_on_the_globe_wrap_round():
    places = {"index": [0, 1, 2], "name": ["c", "b", "a"], "lat": [0, 0, 0], "lon": [170, -179.5, 179.5]}
    assert matrix(coordinates=places)[0].argmax() == 1


def test_nearest_neighbours_against_the_formula(rng):
    points = rng.random((30, 2))
    lengths = np.linalg.norm(points[:, None] - points, axis=2)
    fourth = np.sort(lengths)[:, 4:5]
    expected = np.exp(-((lengths / fourth.mean()) ** 2)) * ((lengths <= fourth) & (lengths > 0))
    np.testing.assert_allclose(
        builders.nearest_neighbours(points, 4).to_dense(), np.maximum(expected, expected.T), atol=1e-6
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"edges": {"source": ["a"], "target": ["z"]}}, "row 0.*id 'z' is not in"),
        ({"edges": {"source": ["a"], "target": ["b"], "weight": [-1]}}, "b -> a has a negative weight"),
        ({"edges": {"source": ["a"], "target": ["b"], "d": [-1]}, "distance": "d"}, "distance must be"),
        ({"adjacency": np.eye(2)}, "2 by 2, but there are 3 sensors"),
        ({"adjacency": {"a": [0, 1, 1], "b": [1, 0, 1], "z": [1, 1, 0]}}, "no column for 'c'"),
        ({"coordinates": {"id": ["a", "b", "z"], "x": [0, 1, 2]}}, "no row for 'c'"),
        ({"grid": "2x2"}, "needs 4 columns"),
        ({"grid": "many"}, "such as 28x28"),
        ({"grid": "1x3", "adjacency": np.eye(3)}, "only one of"),
    ],
)
def test_a_wrong_graph_is_named(keywords, message):
    with pytest.raises(InputError, match=message):
        matrix(**keywords)


def test_a_header_of_numbers_and_a_table_without_one(write, shared):
    assert read_signals(shared / "los_loop/los_speed.csv.gz").table.frame.shape == (2016, 207)
    assert len(read_signals(write("s.txt", "0.5 1.25\n0.25 2\n"))) == 2


def test_a_trailing_minus(write):
    assert series(write("s.csv", "v\n2.5-\n1-\n3\n"))[0].values.ravel().tolist() == [-2.5, -1, 3]


def test_unsorted_repeated_and_skipped_times(write):
    minutes, values = [3, 0, 1, 1, 2, 6, 7, 8], [3, 0, 0, 2, 2, 6, 7, 8]
    text = "When;v\n" + "".join(f"13.02.2021 10:0{m};{v},0\n" for m, v in zip(minutes, values, strict=True))
    found, clock = series(write("s.csv", text))
    assert found.ticks.tolist() == found.values[:, 0].tolist() == [0, 1, 2, 3, 6, 7, 8]
    assert clock.later(found.moments[-1:], np.array([2])).to_list() == [datetime(2021, 2, 13, 10, 10)]
    assert [word for word in ("sorted", "averaged", "have no row") if word not in " ".join(found.notes)] == []


def test_a_long_table_and_a_missing_time_are_refused():
    with pytest.raises(InputError, match="a row for each step and a column for each sensor"):
        series({"time": np.arange(10).repeat(3), "value": np.arange(30.0) / 7})
    with pytest.raises(InputError, match=r"row 1.*the time is missing"):
        series({"time": [1, None, 3], **ABC})


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2020-11-01", "2020-12-01", "2021-01-01"], date(2021, 3, 1)),
        (["2020-11", "2020-12", "2021-01"], date(2021, 3, 1)),
        (["2020-09-30", "2020-10-31", "2020-11-30"], date(2021, 1, 31)),
        (["2020-01-01", "2020-04-01", "2020-07-01"], date(2021, 1, 1)),
        ([0.1, 0.2, 0.3], 0.5),
        ([2001, 2002, 2003], 2005),
    ],
)
def test_two_steps_later(times, expected):
    found, clock = series({"date": times, **ABC})
    assert found.ticks.tolist() == [0, 1, 2]
    assert clock.later(found.moments[-1:], np.array([2])).to_list() == [expected]


def test_a_gap_of_centuries_takes_no_memory(rng):
    times = np.append(np.arange(60), 10**12 + np.arange(60))
    data = read_signals({"time": times, "v": rng.random(120)})
    assert Forecaster(epochs=1, verbose=False).fit(data).predict(data)["time"][0] == 10**12 + 60


def test_the_weekend():
    days = pl.Series([datetime(2024, 1, 1) + timedelta(days=n) for n in range(7)]).dt.epoch("ms").to_numpy()
    assert calendar_features(1.0 * days, ["weekend"]).ravel().tolist() == [0] * 5 + [1] * 2


def test_seasons(rng):
    noise = rng.normal(size=(900, 5))
    assert find_season(*series(noise + np.sin(np.arange(900) * 2 * np.pi / 37)[:, None] * 2)) == (37, True)
    assert not find_season(*series(noise))[1]


def test_kernels_against_their_formulas(rng):
    x = rng.normal(size=(50, 6)) @ rng.normal(size=(6, 6))
    z = (x - x.mean(0)) / x.std(0)
    squares = ((z[:, :, None] - z[:, None]) ** 2).sum(0)
    reach = squares.max(1) ** 0.5
    for self_tuning, scale in ((False, reach.mean() ** 2), (True, np.outer(reach, reach))):
        graph = estimation.gaussian_kernel(x, 5, self_tuning=self_tuning)
        np.testing.assert_allclose(graph.to_dense(), np.exp(-squares / scale) - np.eye(6), atol=1e-5)


def test_lagged_correlation_finds_the_direction(rng):
    x = rng.normal(size=(2000, 4))
    for follower in (1, 2, 3):
        x[2:, follower] += x[:-2, follower - 1]
    assert (estimation.lagged_correlation(x, 1).to_dense() > 0.3).nonzero().tolist() == [[0, 1], [1, 2], [2, 3]]


@pytest.mark.parametrize(
    "learn", [estimation.gaussian_kernel, estimation.partial_correlation, lambda x, k: embedding_graph(x, k, 0)]
)
def test_a_learned_graph_finds_the_groups_and_leaves_a_constant_alone(learn, rng):
    x = rng.normal(size=(600, 4)).repeat(3, 1) + 0.5 * rng.normal(size=(600, 12))
    x[rng.random(x.shape) < 0.05] = np.nan
    expected = np.pad(np.kron(np.eye(4), np.ones((3, 3))) - np.eye(12), (0, 1))
    np.testing.assert_array_equal(learn(np.column_stack([x, np.full(600, 0.1)]), 2).to_dense() > 0, expected)
