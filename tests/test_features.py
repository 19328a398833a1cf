import datetime

import networkx as nx
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import scipy.stats
import torch
from examples import close

from vicinal import Graph, GraphData, InputError, SparseMatrix, read_graph
from vicinal.data.features import FeatureEncoder
from vicinal.data.structure import structural_features


def table(columns, **rules):
    n = len(next(iter(columns.values())))
    return read_graph({"source": [0], "target": [1]}, {"id": range(n), **columns}, **rules)


def encoded(columns, later=None, **rules):
    encoder, notes = FeatureEncoder.fit(table(columns, **rules), [])
    x = encoder.encode(table(later or columns, **rules), "sum")
    return x, " ".join(notes)


def test_numbers_are_scaled_and_gaps_flagged():
    x, _ = encoded({"x": ["1", " 3", "N/A", "1e300", "$2"]})
    close(x, [[-(1.5**0.5), 0], [1.5**0.5, 0], [0, 1], [0, 1], [0, 0]])


def test_a_long_tail_is_drawn_in(rng):
    values = rng.lognormal(3, 2, 1000)
    x = encoded({"income": values})[0].flatten()
    assert abs(scipy.stats.skew(x)) < 1.5 < 8 < scipy.stats.skew(values)
    assert x.argsort().tolist() == values.argsort().tolist()


def test_booleans_in_any_spelling():
    close(encoded({"ok": [True, False, True]}, {"ok": ["YES", "no", "True"]})[0], encoded({"ok": [1, 0, 1]})[0])


def test_an_unseen_category_is_all_zeros():
    close(encoded({"kind": ["a", "a", "B", "b"]}, {"kind": ["b", "new", " A"]})[0], [[0, 1], [0, 0], [1, 0]])


def test_text_becomes_words():
    x, notes = encoded({"title": ["Red apple", "green APPLE!", "red car", "a blue sky"]})
    assert "text: 'title'" in notes
    close(x, [[0.5**0.5, 0.5**0.5], [1, 0], [0, 1], [0, 0]])


def test_constants_and_identifiers_are_dropped():
    columns = {
        "same": [5] * 6,
        "token": list("uvwxyz"),
        "customerId": [90, 17, 3, 55, 41, 8],
        "counter": [1, 2, 3, 4, 5, 6],
        "paid": [90, 17, 3, 55, 41, 8],
    }
    x, notes = encoded(columns)
    assert x.shape == (6, 1)
    assert "number: 'paid'" in notes
    assert encoded(columns, keep=["counter", "token"])[0].shape == (6, 8)
    assert encoded(columns, ignore="paid")[0].tolist() == [[1]] * 6  # a network needs some input


def test_a_sparse_block_stays_sparse_and_only_it_is_row_normalised(rng):
    words = (rng.random((200, 60)) < np.r_[0.9, [0.1] * 59]).astype(int)
    age = rng.normal(40, 10, 200)
    x, _ = encoded({"age": age, **{f"w{at}": column for at, column in enumerate(words.T)}})
    assert isinstance(x, SparseMatrix)
    close(x.to_scipy().toarray(), np.c_[scipy.stats.zscore(age), words / words.sum(1, keepdims=True)])


def test_dense_and_sparse_arrays_encode_alike(rng):
    words, graph = (rng.random((50, 80)) < 0.1) * rng.integers(1, 4, (50, 80)), Graph.from_edges([0], [1], 50)
    results = []
    for features in (words, sp.coo_matrix(words), torch.tensor(words).to_sparse()):
        data = GraphData(graph, features)
        results.append(FeatureEncoder.fit(data, [])[0].encode(data, "sum").to_scipy().toarray())
    close(results[0], results[1])
    close(results[0], results[2])


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M"],
)
def test_dates_in_any_spelling(spelling):
    days = [datetime.date(2020, 1, 25), datetime.date(2019, 7, 2), datetime.date(2021, 3, 4)]
    close(encoded({"day": [day.strftime(spelling) for day in days]})[0], encoded({"day": days})[0])


def test_ambiguous_dates_need_a_format_unless_their_order_settles_it():
    shuffled = {"day": ["03/02/2020", "01/02/2020", "02/01/2020"]}
    with pytest.raises(InputError, match=r"row 0, column 'day'.*--date-format"):
        encoded(shuffled)
    close(encoded(shuffled, date_format="%d/%m/%Y")[0], encoded({"day": ["2020-02-03", "2020-02-01", "2020-01-02"]})[0])
    close(encoded({"day": ["05/01/2020", "01/02/2020"]})[0], encoded({"day": ["2020-01-05", "2020-02-01"]})[0])


def test_a_stray_word_among_numbers_is_an_error():
    with pytest.raises(InputError, match="row 30, column 'kg': '7 kg' is not a number"):
        encoded({"kg": [*map(str, np.arange(30) / 2), "7 kg"]})


def test_a_column_of_vectors_is_many_columns(rng):
    vectors = rng.normal(size=(10, 3))
    close(encoded({"embedding": pl.Series(vectors)})[0], scipy.stats.zscore(vectors))


def test_structural_features_agree_with_networkx():
    reference = nx.powerlaw_cluster_graph(60, 3, 0.5, seed=0)
    features = structural_features(Graph.from_scipy(nx.to_scipy_sparse_array(reference)))
    close(np.exp(features[:, -3]) / 60, list(nx.pagerank(reference, tol=1e-10).values()), 1e-3)
    close(np.expm1(features[:, -2]), list(nx.triangles(reference).values()))
    close(features[:, -1], list(nx.clustering(reference).values()))
