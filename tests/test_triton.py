"""The Triton kernels against their plain definitions: on a GPU, or else in Triton's interpreter."""

import numpy as np
import pytest
import torch

from vicinal import Graph
from vicinal.ops import plain

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
pytest.importorskip("triton")
cuda = pytest.importorskip("vicinal.ops.cuda")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")  # the interpreter's
N = 150


@pytest.fixture(scope="module", params=["hubs", "no edges"])
def matrix(request):
    """Rows that are empty, short, exactly one chunk, and several chunks with ends left over."""
    lengths = [32, 0, 3, 140, 1, 64, 0, 29, 5, 0] if request.param == "hubs" else [0, 0]
    random = np.random.default_rng(0)
    source = np.concatenate([random.permutation(N)[:length] for length in lengths])
    graph = Graph.from_edges(source, np.repeat(np.arange(len(lengths)), lengths), N, n_targets=len(lengths))
    pattern = graph.matrix.pattern.to(DEVICE)
    return pattern.indptr, pattern.indices


def randn(*shape):
    return torch.randn(shape, device=DEVICE)


def agree(name, *args):
    torch.testing.assert_close(
        getattr(cuda, name)(*args), getattr(plain, name)(*args), rtol=1e-4, atol=1e-4, equal_nan=True
    )


@pytest.mark.parametrize("width", [1, 7, 70])
def test_spmm(matrix, width):
    n_rows, n_entries = len(matrix[0]) - 1, len(matrix[1])
    agree("spmm", *matrix, None, randn(width, N).T, randn(width), 1.0)
    agree("spmm", *matrix, randn(n_entries), randn(N, width), randn(n_rows, width), -0.5)


@pytest.mark.parametrize(("heads", "depth"), [(1, 5), (3, 8)])
def test_products_with_heads(matrix, heads, depth):
    n_rows, n_entries = len(matrix[0]) - 1, len(matrix[1])
    values, x, own = randn(n_entries, heads), randn(N, heads, depth), randn(n_rows, heads, depth)
    agree("spmm_heads", *matrix, None, values, x[:, :1], None, 0.0)
    agree("spmm_heads", *matrix, torch.randperm(n_entries, device=DEVICE).int(), values, x, own, 0.2)
    agree("sddmm", *matrix, own, x[:, :1], None, 0.0)
    agree("sddmm", *matrix, own, x, randn(heads, depth), 0.2)


def test_softmax(matrix):
    n_rows, n_entries = len(matrix[0]) - 1, len(matrix[1])
    masked = 100 * randn(n_entries, 3)
    masked[:33] = -torch.inf
    for scores, own in ((masked, None), (randn(N, 3), randn(n_rows, 3))):
        agree("softmax", *matrix, scores, own, 0.2)
        agree("softmax_gradient", *matrix, scores, own, 0.2, randn(n_entries, 3), randn(n_entries, 3))


def test_the_largest_values_with_ties_infinities_and_nan(matrix):
    x = randn(N, 6).round()
    x[:, 0], x[::40, 1], x[::3, 2] = -torch.inf, torch.nan, torch.inf
    agree("spmm_top", *matrix, None, x, 1)
    agree("spmm_top", *matrix, randn(len(matrix[1])).sign(), x[:, 2:], 3)


def test_activation_and_its_bits():
    x = randn(301, 7)
    x[0, 0] = torch.nan
    agree("activate", x, randn(7), True, 0.0, None)
    agree("positive_bits", x)
    agree("keep_where", x, plain.positive_bits(randn(301, 7)), 1.5)


def test_dropout_masks_are_fair_and_follow_their_key():
    ones = torch.ones(200, 200, device=DEVICE)
    keys = torch.tensor([[7], [7], [2**40 + 7]], device=DEVICE)
    first, same, second = (cuda.activate(ones, None, False, 0.3, key) for key in keys)
    assert torch.equal(first, same)
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.7])
    for both in (first * second, first[1:] * first[:-1], first[:, 1:] * first[:, :-1]):
        assert (both > 0).float().mean().item() == pytest.approx(0.49, abs=0.01)


def test_dense_products_keep_float32s_accuracy():
    x, weight, y = randn(150, 70), randn(70, 66), randn(150, 66)
    for actual, expected in (
        (cuda.dense.split_matmul(x, weight, y), x.double() @ weight.double() + y),
        (cuda.dense.split_matmul(x, weight, y[0]), x.double() @ weight.double() + y[0]),
    ):
        assert (actual - expected).norm() < 1e-6 * expected.norm()
