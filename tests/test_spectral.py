import numpy as np
import pytest
import scipy.linalg
import torch
from examples import close, graphs, random_graph, receiving, star
from hypothesis import given
from scipy.sparse.csgraph import connected_components, shortest_path

from vicinal import Graph, GraphBatch, InputError, spectral
from vicinal.graph.builders import grid
from vicinal.spectral.laplacians import KINDS

N = 9
RESPONSES = [
    spectral.heat(2),
    spectral.tikhonov(3),
    spectral.wavelet(2),
    spectral.low_pass(0.7),
    spectral.high_pass(1.1),
    spectral.band_pass(0.5, 1.2),
    np.cos,
]


@pytest.fixture
def graph():
    return random_graph(30, 0.2, directed=False)


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (Graph.from_edges(range(N), np.arange(1, N + 1) % N), 2 - 2 * np.cos(2 * np.pi * np.arange(N) / N)),
        (Graph.from_edges(range(N - 1), range(1, N)), 2 - 2 * np.cos(np.pi * np.arange(N) / N)),
        (star(N - 1), [0, *[1] * (N - 2), N]),
    ],
)
def test_known_spectra(graph, expected):
    close(spectral.fourier_basis(graph, "combinatorial").values, np.sort(expected), 1e-10)


@pytest.mark.parametrize("kind", KINDS)
@given(graph=graphs)
def test_the_basis_diagonalises_the_laplacian(kind, graph):
    graph, x = graph.symmetrized(), torch.randn(2, graph.n_nodes, 3).double()
    basis = spectral.fourier_basis(graph, kind)
    close(receiving(spectral.laplacian(graph, kind)) @ basis.vectors, basis.vectors * basis.values, 1e-9)
    close(basis.inverse(basis.transform(x)), x, 1e-9)
    assert (basis.values < 1e-9).sum() == connected_components(graph.to_scipy())[0]
    assert basis.values.max() <= spectral.spectrum_bound(graph, kind) + 1e-9
    if kind != "random_walk":
        close(basis.transform(x).norm(), x.norm(), 1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_partial_basis_finds_every_copy_of_a_repeated_eigenvalue(kind, monkeypatch):
    graph = GraphBatch.of([grid(12, 12)[0], grid(12, 12)[0], star(20), *[star(1)] * 5])
    whole = spectral.fourier_basis(graph, kind)
    monkeypatch.setattr("vicinal.spectral.fourier._ALWAYS_DENSE", 0)
    part = spectral.fourier_basis(graph, kind, k=20)
    close(part.values, whole.values[:20], 1e-8)
    close(receiving(spectral.laplacian(graph, kind)) @ part.vectors, part.vectors * part.values, 1e-6)


def test_a_decomposition_that_cannot_fit_is_refused_at_once():
    graph = star(2_000_000)
    with pytest.raises(InputError, match="Chebyshev"):
        spectral.fourier_basis(graph)


def test_a_directed_graph_is_refused_with_the_remedy():
    with pytest.raises(InputError, match="symmetrized"):
        spectral.laplacian(random_graph())
    close(receiving(random_graph().symmetrized()), (receiving(random_graph()) + receiving(random_graph()).T) / 2)


@pytest.mark.parametrize("kind", KINDS)
def test_the_series_matches_the_exact_filter(backend, graph, kind):
    x = torch.randn(30, 4)
    close(
        spectral.apply_filter(graph, x, RESPONSES, kind), spectral.apply_filter(graph, x, RESPONSES, kind, exact=True)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_heat_is_the_matrix_exponential_and_tikhonov_a_linear_system(graph, kind, rng):
    x, laplacian = rng.normal(size=30), receiving(spectral.laplacian(graph, kind)).numpy()
    close(spectral.apply_filter(graph, x, spectral.heat(2), kind), scipy.linalg.expm(-2 * laplacian) @ x, 1e-6)
    close(
        spectral.apply_filter(graph, x, spectral.tikhonov(3), kind),
        np.linalg.solve(np.eye(30) + 3 * laplacian, x),
        1e-6,
    )


def test_a_polynomial_is_exact_and_local(graph):
    x = torch.eye(30).double()[:, 0]
    direct = spectral.polynomial_filter(graph, x, [1, -2, 0.5])
    close(spectral.apply_filter(graph, x, lambda values: 1 - 2 * values + 0.5 * values**2, terms=3), direct, 1e-12)
    assert not direct[shortest_path(graph.to_scipy(), unweighted=True)[0] > 2].any()


def test_hop_filter(rng):
    graph, x = random_graph(30, 0.08), rng.normal(size=(30, 2))
    distance = shortest_path(graph.to_scipy(), unweighted=True).T
    close(
        spectral.hop_filter(graph, x, [3, 2, 0, -1]), sum(w * (distance == d) for d, w in enumerate([3, 2, 0, -1])) @ x
    )
    with pytest.raises(InputError, match="polynomial"):
        spectral.hop_filter(star(100_000), np.ones(100_001), [1, 1, 1])


def test_an_ideal_filter_is_exact_or_refused(graph):
    x, ideal = torch.randn(30).double(), spectral.low_pass(0.9, width=0)
    once = spectral.apply_filter(graph, x, ideal, exact=True)
    close(spectral.apply_filter(graph, once, ideal, exact=True), once, 1e-10)
    with pytest.raises(InputError, match="too sharp"):
        spectral.apply_filter(graph, x, ideal)


def test_filters_pass_gradients(graph):
    x = torch.randn(30, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: spectral.apply_filter(graph, x, spectral.heat()), x)


def test_smoothness_and_the_energy_spectrum(graph):
    x = torch.randn(30, 2).double()
    close(spectral.smoothness(graph, x), (receiving(graph)[:, :, None] * (x[:, None] - x) ** 2).sum((0, 1)) / 2)
    basis = spectral.fourier_basis(graph)
    frequencies, density = spectral.energy_spectrum(graph, 3 * basis.vectors[:, 15])
    assert frequencies[density.argmax()] == pytest.approx(basis.values[15].item(), abs=0.01)
    assert np.trapezoid(density[:, 0], frequencies) == pytest.approx(9, rel=0.01)


@pytest.mark.parametrize(("kind", "their_name"), [("combinatorial", "combinatorial"), ("symmetric", "normalized")])
def test_filters_agree_with_pygsp(graph, kind, their_name, rng):
    pygsp = pytest.importorskip("pygsp")
    graph, x = Graph.from_dense(graph.to_dense(torch.float64).fill_diagonal_(0)), rng.normal(size=(30, 4))
    theirs = pygsp.graphs.Graph(graph.to_dense(torch.float64).numpy(), lap_type=their_name)
    theirs.compute_fourier_basis()
    close(spectral.laplacian(graph, kind).to_dense(), theirs.L.toarray())
    close(spectral.smoothness(graph, x[:, 0], kind), theirs.dirichlet_energy(x[:, 0]))
    heat, hat = pygsp.filters.Heat(theirs, 10), pygsp.filters.MexicanHat(theirs, 2, scales=[0.7])
    for method in ("exact", "chebyshev"):
        exact = method == "exact"
        close(
            spectral.apply_filter(graph, x, spectral.heat(10 / theirs.lmax), kind, exact=exact), heat.filter(x, method)
        )
        close(spectral.apply_filter(graph, x, spectral.wavelet(0.7), kind, exact=exact), hat.filter(x, method)[:, :, 1])
