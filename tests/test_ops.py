import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from examples import close, graphs, path, random_graph, receiving
from hypothesis import given
from hypothesis import strategies as st

from vicinal import Graph, InputError, SparseMatrix, ops
from vicinal.ops.cpu import threads

REDUCTIONS = ["sum", "mean", "max", "min", "product"]
widths = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 40, 63, 64, 65, 100, 129, 200])


def dense_spmm(graph, x, reduce, weight):
    a = torch.zeros(graph.n_nodes, graph.n_targets, dtype=x.dtype).index_put(graph.edges(), weight).T
    present = (receiving(graph) != 0)[:, :, None]
    if reduce in ("sum", "mean"):
        return a @ x / (present.sum(1).clamp(min=1) if reduce == "mean" else 1)
    if reduce == "product":
        return torch.where(present, a[:, :, None] * x, 1).prod(1)
    sign = 1 if reduce == "max" else -1
    best = torch.where(present, sign * a[:, :, None] * x, -torch.inf).amax(1)
    return torch.where(present.any(1), sign * best, 0)


def same_values_and_gradients(ours, reference, *inputs, tolerance=1e-4):
    inputs = [value.requires_grad_() for value in inputs]
    actual, expected = ours(*inputs), reference(*inputs)
    close(actual, expected, tolerance)
    grad = torch.randn_like(actual)
    for a, b in zip(
        torch.autograd.grad(actual, inputs, grad), torch.autograd.grad(expected, inputs, grad), strict=True
    ):
        close(a, b, tolerance)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@given(graph=graphs, width=widths)
def test_spmm_matches_the_dense_formula(backend, reduce, graph, width):
    x = torch.randn(graph.n_nodes, width)
    close(ops.spmm(graph, x, reduce), dense_spmm(graph, x, reduce, graph.weight))
    same_values_and_gradients(
        lambda x, weight: ops.spmm(graph, x, reduce, weight=weight),
        lambda x, weight: dense_spmm(graph, x, reduce, weight),
        x,
        torch.randn(graph.n_edges),
    )


@given(graph=graphs, width=widths)
def test_sddmm_matches_the_dense_formula(backend, graph, width):
    same_values_and_gradients(
        lambda a, b: ops.sddmm(graph, a, b),
        lambda a, b: (a @ b.T)[graph.edges()],
        *torch.randn(2, graph.n_nodes, width),
    )


def test_first_and_second_derivatives_in_float64():
    graph = random_graph(7, n_targets=5)
    x, y, weight = (torch.randn(shape).double().requires_grad_() for shape in ((7, 3), (5, 3), graph.n_edges))
    for reduce in REDUCTIONS:
        assert torch.autograd.gradcheck(lambda x, w, r=reduce: ops.spmm(graph, x, r, weight=w), (x, weight))
    assert torch.autograd.gradgradcheck(lambda x, w: ops.spmm(graph, x, weight=w), (x, weight))
    assert torch.autograd.gradgradcheck(lambda x, y: ops.sddmm(graph, x, y), (x, y))
    assert torch.autograd.gradgradcheck(lambda x: ops.activate(x).square(), x)
    assert torch.autograd.gradcheck(lambda w: ops.segment_softmax(w, graph), weight)


@pytest.mark.parametrize("reduce", REDUCTIONS[:4])
def test_back_ends_agree_on_a_graph_that_needs_several_threads(reduce, rng):
    graph = Graph.from_edges(rng.zipf(1.5, 60_000) % 5000, rng.integers(5000, size=60_000), 5000, rng.random(60_000))

    def plain(x):
        with ops.backend("plain"):
            return ops.spmm(graph, x, reduce)

    same_values_and_gradients(lambda x: ops.spmm(graph, x, reduce), plain, torch.randn(5000, 37), tolerance=2e-3)


def test_vectors_batches_and_strided_inputs(backend):
    graph = random_graph()
    for x in (
        torch.randn(12),
        torch.randn(2, 3, 12, 5),
        torch.randn(5, 12).T,
        torch.ones(1).expand(12, 4),
        torch.ones(12, 0),
    ):
        close(ops.spmm(graph, x), receiving(graph).float() @ x)


def test_a_product_with_zeros_and_negatives(backend):
    graph = Graph.from_edges([0, 1, 2], [3, 3, 3], directed=True)
    x = torch.tensor([[2.0, 0, 0, -1], [-3, 5, 0, -2], [4, -2, 7, 3], [1, 1, 1, 1]])
    same_values_and_gradients(lambda x: ops.spmm(graph, x, "product")[3], lambda x: x[:3].prod(0), x)


@given(graph=graphs, width=widths, k=st.integers(1, 5))
def test_top_k(backend, graph, width, k):
    def reference(x):
        tops = [(row[:, None] * x)[row != 0].sort(0, descending=True).values[:k] for row in receiving(graph).float()]
        return torch.stack([torch.nn.functional.pad(top, (0, 0, 0, k - len(top))) for top in tops])

    same_values_and_gradients(lambda x: ops.top_k(graph, x, k), reference, torch.randn(graph.n_nodes, width))


@given(graph=graphs, width=widths, heads=st.sampled_from([1, 2, 4, 7, 8, 11]), shared=st.booleans())
def test_attention_and_sums_over_heads(backend, graph, width, heads, shared):
    (source, target), n = graph.edges(), graph.n_nodes

    def softmax(scores):
        return torch.cat([scores[target == node].softmax(0) for node in range(n)])

    def leaky(a, b):
        return torch.nn.functional.leaky_relu(a[source] + b[target], 0.2)

    same_values_and_gradients(
        lambda a, b: ops.attention(graph, a, b), lambda a, b: softmax(leaky(a, b)), *9 * torch.randn(2, n, heads)
    )
    same_values_and_gradients(
        lambda a, b, v: ops.attention(graph, a, b, v),
        lambda a, b, v: softmax((leaky(a, b) * v).sum(2)),
        *torch.randn(2, n, heads, width),
        torch.randn(heads, width) / width**0.5,
    )
    same_values_and_gradients(
        lambda x, w: ops.spmm_heads(graph, x, w),
        lambda x, w: torch.zeros(n, heads, width).index_add(0, target, w[:, :, None] * x[source]),
        torch.randn(n, 1 if shared else heads, width),
        torch.randn(graph.n_edges, heads),
    )


@given(graph=graphs, mapped=st.booleans())
def test_rectified_messages_in_chunks(backend, monkeypatch, graph, mapped):
    monkeypatch.setattr("vicinal.ops.edges._CHUNK", 50)
    source, target = graph.edges()
    same_values_and_gradients(
        lambda x, e, w=None: ops.sum_rectified(graph, x, e, w),
        lambda x, e, w=None: torch.zeros_like(x).index_add(0, target, (x[source] + (e if w is None else e @ w)).relu()),
        torch.randn(graph.n_nodes, 5),
        torch.randn(graph.n_edges, 5),
        *[torch.randn(5, 5)] * mapped,
    )


def test_max_keeps_nan_and_infinity(backend):
    graph = Graph.from_edges([0, 1, 2], [3, 3, 3], directed=True)
    x = torch.tensor([[1, -torch.inf], [torch.nan, -torch.inf], [5, -torch.inf], [0, 0]])
    torch.testing.assert_close(ops.spmm(graph, x, "max")[3], torch.tensor([torch.nan, -torch.inf]), equal_nan=True)


@pytest.mark.parametrize("reduce", REDUCTIONS[:4])
def test_segment_reduce(backend, reduce):
    segments, name = torch.tensor([3, 0, 3, 3, 1, 0]), {"max": "amax", "min": "amin"}.get(reduce, reduce)
    same_values_and_gradients(
        lambda x: ops.segment_reduce(x, segments, 5, reduce),
        lambda x: torch.zeros(5, 2, 3).scatter_reduce(
            0, segments.view(6, 1, 1).expand_as(x), x, name, include_self=False
        ),
        torch.randn(6, 2, 3),
    )


def test_segment_softmax(backend):
    graph = random_graph()
    target = graph.edges()[1]

    def reference(x):
        return torch.cat([x[target == node].softmax(0) for node in range(12)])

    for segments in (graph, target):
        same_values_and_gradients(
            lambda x, s=segments: ops.segment_softmax(x, s), reference, torch.randn(len(target), 3) + 500
        )
    close(ops.segment_softmax(torch.tensor([-torch.inf, 0, -torch.inf]), torch.tensor([0, 0, 1])), [0, 1, 0])


@pytest.mark.parametrize("activation", [None, "relu", "elu", "gelu", "tanh"])
@pytest.mark.parametrize("shape", [(300, 7), (3, 1500), (4, 50, 16)])
def test_activate_is_bias_activation_and_dropout(backend, activation, shape):
    function = getattr(torch.nn.functional, activation) if activation else lambda x: x
    with ops.seeded(1):
        mask = ops.dropout(torch.ones(shape), 0.25)
    assert sorted(mask.unique().tolist()) == pytest.approx([0, 4 / 3])

    def fused(x, bias):
        with ops.seeded(1):
            return ops.activate(x, activation, bias=bias, dropout=0.25)

    x, bias = torch.randn(shape), torch.randn(shape[-1])
    same_values_and_gradients(fused, lambda x, bias: function(x + bias) * mask, x, bias)
    close(ops.activate(x, activation, bias=bias, dropout=0.25, training=False), function(x + bias))


@pytest.mark.parametrize("sparse", [False, True])
def test_dropout_masks_are_fair_and_independent(backend, sparse):
    def mask():
        ones = torch.ones(2000, 256)
        kept = (
            ops.dropout(SparseMatrix.of(ones), 0.3).to_scipy().toarray() if sparse else ops.dropout(ones, 0.3).numpy()
        )
        return kept > 0

    first, second = mask(), mask()
    assert first.mean() == pytest.approx(0.7, abs=0.003)
    assert first.mean(0).std() == pytest.approx((0.21 / 2000) ** 0.5, rel=0.2)
    for a, b in [(first, second), (first[1:], first[:-1]), (first[4:], first[:-4]), (first[:, 1:], first[:, :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.006


def test_sparse_dropout_drops_the_same_entries_in_the_backward_pass(backend):
    dropped = ops.dropout(SparseMatrix.of(sp.random_array((50, 30), density=0.3, dtype=np.float32, rng=0)))
    dense = torch.from_numpy(dropped.to_scipy().toarray())
    same_values_and_gradients(
        lambda w, b: ops.linear(dropped, w, b), lambda w, b: dense @ w + b, torch.randn(30, 9), torch.randn(9)
    )


@pytest.mark.parametrize("width", [96, 100, 256])
def test_a_fairly_dense_matrix_is_multiplied_block_by_block(width):
    dense = torch.randn(1500, 2100) * (torch.rand(1500, 2100) < 0.2)
    sparse, inputs = SparseMatrix.of(dense), (torch.randn(2100, width), torch.randn(width))
    same_values_and_gradients(
        lambda w, b: ops.linear(sparse, w, b), lambda w, b: dense @ w + b, *inputs, tolerance=1e-3
    )


@given(st.integers(1, 4500), *[st.sampled_from([1, 7, 8, 9, 16, 31, 33, 64, 65, 100, 600])] * 2)
def test_dense_kernels_on_any_shape(n_rows, height, width):
    x, weight, y = torch.randn(height, n_rows).T, torch.randn(height, width), torch.randn(n_rows, width)
    for add in (None, y[0], y):
        close(ops.dispatch.matmul(x, weight, add), x.double() @ weight.double() + (0 if add is None else add), 1e-3)
    close(ops.dispatch.gram(x, y), x.double().T @ y.double(), 1e-3)


@pytest.mark.parametrize("add_shape", [(9,), (5001, 9), (1, 9)])
def test_tall_dense_product(add_shape):
    inputs = torch.randn(5001, 21), torch.randn(21, 9), torch.randn(add_shape)
    same_values_and_gradients(ops.linear, lambda x, w, add: x @ w + add, *inputs, tolerance=1e-3)


@pytest.mark.parametrize("shape", [(5001, 21), (2100, 500), (30, 4)])
def test_projecting_on_a_basis(backend, shape):
    inputs = torch.randn(shape), torch.randn(shape[0], 9)
    same_values_and_gradients(ops.features.project, lambda basis, x: basis.T @ x, *inputs, tolerance=1e-3)


def test_the_product_and_the_sum_of_pairs(backend):
    same_values_and_gradients(
        lambda a, b: torch.cat(ops.pairs.product_and_sum(a, b)),
        lambda a, b: torch.cat([a * b, a + b]),
        *torch.randn(2, 3000, 33).unbind(),
    )


@pytest.mark.parametrize("ours", [ops.linear, lambda x, w: ops.pairs.product_and_sum(x, x @ w)[0]])
def test_second_derivatives_of_tall_products(ours):
    x, weight = torch.randn(5001, 9), torch.randn(9, 9, requires_grad=True)

    def curvature(function):
        (slope,) = torch.autograd.grad(function(x, weight).square().mean(), weight, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), weight)[0]

    close(curvature(ours), curvature(torch.mm if ours is ops.linear else lambda x, w: x * (x @ w)), 1e-3)


@pytest.mark.parametrize("sizes", [(3, 40), (40, 3)])
def test_propagate_in_either_order(backend, sizes):
    graph = random_graph(9, n_targets=6)
    same_values_and_gradients(
        lambda x, w, b: ops.propagate(graph, x, w, b),
        lambda x, w, b: receiving(graph).float() @ x @ w + b,
        *(torch.randn(shape) for shape in ((9, sizes[0]), sizes, sizes[1])),
    )


def every_operation(graph, x, weight):
    h = ops.activate(ops.linear(x, weight), bias=weight[0])
    attention = ops.segment_softmax(ops.sddmm(graph, h, h) / 50, graph)
    pooled = ops.segment_reduce(attention, graph, reduce="mean")[:, None]
    return (
        sum(ops.spmm(graph, h, reduce, weight=attention) for reduce in ("sum", "mean"))
        + pooled
        + ops.spmm(graph, x, "max")
    )


def test_autocast(backend):
    graph, x, weight = random_graph(), torch.randn(12, 8), torch.randn(8, 8, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        assert ops.propagate(graph, x, weight, weight[0]).dtype == torch.bfloat16
        low = every_operation(graph, x, weight)
    full = every_operation(graph, x, weight)
    close(low, full, 0.1)
    low_grad, full_grad = (torch.autograd.grad(y.sum(), weight)[0] for y in (low, full))
    assert (low_grad - full_grad).norm() < 0.1 * full_grad.norm()


def test_compile_on_a_new_graph_and_whole_on_a_used_one(backend):
    torch.compiler.reset()
    inputs = torch.randn(12, 8), torch.randn(8, 8)
    for fullgraph in (False, True):
        compiled = torch.compile(every_operation, backend="aot_eager", fullgraph=fullgraph)
        for graph in (random_graph(seed=1), random_graph(seed=2)):
            if fullgraph:
                every_operation(graph, *inputs).sum().backward()
            same_values_and_gradients(
                lambda *args, g=graph, f=compiled: f(g, *args),
                lambda *args, g=graph: every_operation(g, *args),
                *inputs,
            )
        torch.compiler.reset()


def test_compiled_dropout_draws_a_new_mask_each_time():
    drop, x = torch.compile(ops.dropout, backend="aot_eager", fullgraph=True), torch.ones(50, 8, requires_grad=True)
    first, second = drop(x), drop(x)
    assert not torch.equal(first, second)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.spmm(path(), torch.ones(2, 4)),
        lambda: ops.spmm(path(), torch.ones(3, 4), weight=torch.ones(3)),
        lambda: ops.spmm(path(), torch.ones(3, 4), "median"),
        lambda: ops.spmm(path(), torch.ones(3, 4, dtype=torch.int64)),
        lambda: ops.spmm(torch.tensor([[0], [1]]), torch.ones(2, 4)),
        lambda: ops.sddmm(path(), torch.ones(3, 4), torch.ones(3, 5)),
        lambda: ops.segment_reduce(torch.ones(2), torch.tensor([0, 5]), 3),
        lambda: ops.segment_reduce(torch.ones(3), torch.tensor([0, 1])),
        lambda: ops.activate(torch.ones(3, 4), bias=torch.ones(5)),
        lambda: ops.spmm_heads(path(), torch.ones(3, 2, 4), torch.ones(4, 3)),
        lambda: ops.attention(path(), torch.ones(3, 2), torch.ones(3, 1)),
        lambda: ops.attention(path(), torch.ones(3, 2, 4), torch.ones(3, 2, 4), torch.ones(2, 5)),
        lambda: ops.sum_rectified(path(), torch.ones(3, 4), torch.ones(3, 4)),
        lambda: ops.top_k(path(), torch.ones(3, 4), 0),
        lambda: ops.dropout(torch.ones(3), 1.5),
        lambda: ops.linear(SparseMatrix.of(torch.ones(3, 4)), torch.ones(3, 2)),
        lambda: ops.propagate(path(), torch.ones(2, 4), torch.ones(4, 2)),
    ],
)
def test_misshapen_input_never_reaches_a_kernel(call):
    with pytest.raises(InputError):
        call()


@pytest.fixture
def big(rng):
    graph = Graph.from_edges(*rng.integers(20_000, size=(2, 200_000)))
    x = torch.randn(graph.n_nodes, 32)
    return graph, x, ops.spmm(graph, x)


def test_kernels_run_from_several_threads(big):
    graph, x, expected = big
    with ThreadPoolExecutor(4) as pool:
        assert all(torch.equal(y, expected) for y in pool.map(lambda _: ops.spmm(graph, x), range(8)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_kernels_run_after_a_fork(big):
    graph, x, expected = big

    def child():
        assert np.array_equal(ops.spmm(graph, x).numpy(), expected.numpy())

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_thread_count_follows_pytorch_and_changes_no_result(big):
    graph, x, expected = big
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        assert threads.split_evenly(10**6, 100) == [0, 10**6]
        assert torch.equal(ops.spmm(graph, x), expected)
    finally:
        torch.set_num_threads(before)


def test_an_interrupt_in_a_thread_reaches_the_caller():
    def interrupted(start, stop):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.run(interrupted, [0, 1, 2, 3])


@pytest.mark.parametrize("width", [70, 128])
def test_large_products_in_float64_keep_its_precision(width, rng):
    graph = Graph.from_edges(*rng.integers(4000, size=(2, 20_000)), 4000, rng.random(20_000), directed=True)
    x = rng.standard_normal((4000, width))
    actual = ops.spmm(graph, torch.from_numpy(x), scale=0.1, add=torch.from_numpy(x))
    close(actual, 0.1 * graph.to_scipy().T @ x + x, 1e-13)
