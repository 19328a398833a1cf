"""The graph that every operation and layer takes."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from vicinal.errors import InputError, NegativeWeightError, check_choice
from vicinal.graph.arrays import as_array, as_distinct, as_numbers, as_weights, checked_csr
from vicinal.graph.edges import adjacency, check_finite
from vicinal.graph.matrix import SparseMatrix
from vicinal.graph.memo import Immutable, memoised, untraced
from vicinal.graph.pattern import Pattern, check_size


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Immutable):
    """An immutable graph: directed or not, weighted or not, square or rectangular.

    Build one with :meth:`from_edges`, :meth:`from_scipy` or :meth:`from_dense`. It is checked once, and what is
    derived from it (transpose, self-loops, normalisations, copies on a device) is computed once.

    Messages flow from source to target. An undirected edge is stored as two directed ones. Edges are numbered by
    target and then by source, and every per-edge tensor follows that order.

    A rectangular graph has ``n_nodes`` sources and ``n_targets`` targets. Where a layer needs a target's own
    features, target ``i`` is source ``i``.
    """

    matrix: SparseMatrix  # entry [i, j] weighs the edge from j to i
    whole_degree: Tensor | None = None  # in a block: each source's degree in the graph it was cut from

    targets_lead = True  # whether target i is source i

    @staticmethod
    @untraced
    def from_edges(
        source: Any,
        target: Any,
        n_nodes: int | None = None,
        weight: Any = None,
        directed: bool = False,
        *,
        n_targets: int | None = None,
        merge: str = "auto",
    ) -> Graph:
        """From two arrays of node numbers.

        Rows for one pair make one edge. Without weights it weighs 1. With weights the rows add, except that in an
        undirected graph two directions of equal weight are one edge listed both ways; ``merge`` may instead be
        ``"sum"``, ``"mean"``, ``"max"`` or ``"min"``. An edge of weight 0 is no edge, unless it takes gradients.
        ``n_targets`` makes the graph two-sided, and so directed.
        """
        sizes = [operator.index(size) for size in (n_nodes, n_targets) if size is not None]
        if min(sizes, default=0) < 0:
            raise InputError(f"a graph cannot have {min(sizes)} nodes")
        check_size(0, *sizes)
        source = as_numbers(source, n_nodes, "source")
        target = as_numbers(target, n_nodes if n_targets is None else n_targets, "target")
        if len(source) != len(target):
            raise InputError(f"source has {len(source):,} entries but target has {len(target):,}")
        if n_nodes is None:
            n_nodes = 1 + int(max(source.max(initial=-1), target.max(initial=-1) if n_targets is None else -1))
        shape = (int(n_nodes if n_targets is None else n_targets), int(n_nodes))
        weight = None if weight is None else as_weights(weight, len(source))
        return Graph(adjacency(source, target, weight, shape, directed=directed or n_targets is not None, merge=merge))

    @staticmethod
    @untraced
    def from_scipy(matrix: Any) -> Graph:
        """From a sparse matrix whose rows are sources. The graph is directed exactly when it is not symmetric."""
        csr = checked_csr(matrix)
        (n_nodes, n_targets), entries = csr.shape, csr.tocoo()
        check_finite(torch.from_numpy(entries.data.astype(np.float64)), entries.row, entries.col)
        symmetric = n_nodes == n_targets and (csr != csr.T).nnz == 0
        by_target = csr if symmetric else csr.tocsc()
        weight = None if (csr.data == 1).all() else torch.from_numpy(by_target.data.astype(np.float64))
        return Graph(SparseMatrix(Pattern.of(by_target.indptr, by_target.indices, n_nodes), weight, symmetric))

    @staticmethod
    @untraced
    def from_dense(matrix: Any) -> Graph:
        """From an adjacency matrix whose rows are sources. Its non-zero entries pass gradients."""
        graph = Graph.from_scipy(matrix)
        if isinstance(matrix, Tensor) and matrix.requires_grad:
            return graph.with_weights(matrix[graph.edges()])
        return graph

    @staticmethod
    def from_edge_index(edge_index: Any, n_nodes: int | None = None, weight: Any = None) -> Graph:
        """From PyG's (2, edges). The graph is directed exactly when some edge lacks an equal one back."""
        if len(edge_index) != 2:
            raise InputError(f"edge_index must have two rows, not {len(edge_index):,}")
        graph = Graph.from_edges(edge_index[0], edge_index[1], n_nodes, weight, directed=True)
        return graph if graph.requires_grad else Graph.from_scipy(graph.to_scipy())

    @property
    def edge_index(self) -> Tensor:
        """As PyG has it: (2, edges), with an undirected edge listed both ways."""
        return torch.stack(self.edges())

    def edges(self) -> tuple[Tensor, Tensor]:
        """The source and the target of every edge."""
        return self.matrix.pattern.indices.long(), self.matrix.pattern.rows()

    def to_scipy(self) -> sp.csr_array:
        """The adjacency matrix; rows are sources."""
        return self.matrix.to_scipy().T.tocsr()

    def to_dense(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The adjacency matrix; rows are sources."""
        weight = self.matrix.dense_values().to(dtype)
        return weight.new_zeros(self.n_nodes, self.n_targets).index_put(self.edges(), weight)

    @property
    def n_nodes(self) -> int:
        return self.matrix.pattern.n_columns

    @property
    def n_targets(self) -> int:
        return self.matrix.pattern.n_rows

    @property
    def n_edges(self) -> int:
        """Stored, directed edges: an undirected one counts twice, and a self-loop once."""
        return self.matrix.pattern.n_entries

    @property
    def directed(self) -> bool:
        return not self.matrix.symmetric

    @property
    def weighted(self) -> bool:
        return self.matrix.values is not None

    @property
    def own_weights(self) -> bool:
        """Whether it has weights that the user gave, as opposed to a sampler's corrections."""
        return self.weighted

    @property
    def weight(self) -> Tensor:
        """A copy of the edges' weights, in PyTorch's default floating type."""
        return self.matrix.dense_values().to(torch.get_default_dtype(), copy=True)

    @property
    def requires_grad(self) -> bool:
        return self.matrix.requires_grad

    def edge_ids(self, source: Any, target: Any) -> Tensor:
        """The number of each given edge, or -1 where there is none."""
        wanted = as_numbers(target, self.n_targets, "target") * self.n_nodes + as_numbers(
            source, self.n_nodes, "source"
        )
        sources, targets = self.edges()
        keys = np.append((targets * self.n_nodes + sources).numpy(), np.iinfo(np.int64).max)
        order = np.argsort(keys, kind="stable")  # a sampled graph's are not in order already
        at = order[np.searchsorted(keys[order], wanted)]
        return torch.from_numpy(np.where(keys[at] == wanted, at, -1))

    @memoised
    def incidence(self, end: str) -> SparseMatrix:
        """The 0/1 matrix with a row for each ``"source"`` or ``"target"`` and a column for each edge that it has."""
        check_choice("end", end, ("source", "target"))
        if end == "target":
            return SparseMatrix(self.matrix.pattern.by_entry())
        transposed, origins = self.matrix.pattern.transposed()
        return SparseMatrix(Pattern(transposed.indptr, origins, self.n_edges))

    def degree(self, direction: str = "in", *, weighted: bool = True) -> Tensor:
        """The total weight, or the number, of each node's incoming or outgoing edges."""
        check_choice("direction", direction, ("in", "out"))
        matrix = self.matrix if direction == "in" else self.matrix.T
        return matrix.row_sums().to(torch.get_default_dtype()) if weighted else matrix.pattern.indptr.diff()

    def whole_degrees(self, nodes: np.ndarray) -> Tensor:
        """Some nodes' weighted in-degrees, in the graph that this one was cut from if it was."""
        degrees = self._weighted_degrees() if self.whole_degree is None else self.whole_degree
        return (
            degrees[nodes]
            if degrees.requires_grad or not degrees.is_cpu
            else torch.from_numpy(degrees.numpy().take(nodes))
        )

    @memoised
    def _weighted_degrees(self) -> Tensor:
        return self.matrix.row_sums()

    def to(self, device: torch.device | str) -> Graph:
        """Copy the structure to a device now, not on first use. The graph serves every device, so it is returned."""
        self.matrix.pattern.to(torch.empty(0, device=device).device)
        return self

    def with_weights(self, weight: Any) -> Graph:
        """The same edges with other weights, which may take gradients, or with ``None``.

        The two directions of an edge may then differ, so a graph given weights counts as directed.
        """
        if weight is None:
            return self._unweighted() if self.weighted else self
        return self._reweighted(weight)

    @untraced
    def _reweighted(self, weight: Any) -> Graph:
        weight = as_weights(weight, self.n_edges).clone()
        if not weight.isfinite().all():
            check_finite(weight, *self.edges())
        return self._like(SparseMatrix(self.matrix.pattern, weight))

    @memoised
    def _unweighted(self) -> Graph:
        return self._like(SparseMatrix(self.matrix.pattern, None, self.matrix.symmetric))

    def reversed(self) -> Graph:
        """Every edge turned round."""
        return self._reversed() if self.directed else self

    @memoised
    def _reversed(self) -> Graph:
        return self._like(self.matrix.T)

    def symmetrized(self) -> Graph:
        """The undirected graph (A + A^T) / 2."""
        return self._symmetrized() if self.directed else self

    @memoised
    def _symmetrized(self) -> Graph:
        self.check_square("symmetrized")
        source, target = self.edges()
        weight = self.matrix.dense_values().cpu() / torch.where(source == target, 1, 2)
        return self._like(Graph.from_edges(source, target, self.n_nodes, weight, merge="sum").matrix)

    @memoised
    def with_self_loops(self) -> Graph:
        """A + I: a node that has a loop already gets one that weighs 1 more."""
        if self.n_targets > self.n_nodes:
            raise InputError(f"self-loops need every target among the sources, but this is {self!r}")
        matrix = self.matrix.plus_diagonal(torch.ones(self.n_targets))
        if not self.weighted and matrix.pattern.n_entries == self.n_edges + self.n_targets:
            matrix = SparseMatrix(matrix.pattern, None, matrix.symmetric)
        return self._like(matrix, None if self.whole_degree is None else self.whole_degree + 1)

    def normalized(self, kind: str = "symmetric") -> Graph:
        """D^-1/2 A D^-1/2 (``"symmetric"``) or D^-1 A (``"random_walk"``), with 1/0 taken as 0.

        D holds the weighted in-degrees. For the first kind a block's nodes have their degrees in the whole graph,
        and the sources of any other rectangular graph their out-degrees.
        """
        return self._normalized(kind)

    @memoised
    def _normalized(self, kind: str) -> Graph:
        check_choice("kind", kind, ("symmetric", "random_walk"))
        self.check_not_negative()
        weight, degree = self.matrix.dense_values(), self.matrix.row_sums()
        pattern = self.matrix.pattern.to(weight.device)
        if kind == "random_walk":
            return self._like(SparseMatrix(self.matrix.pattern, weight * pattern.spread(inverse_power(degree, -1))))
        if self.whole_degree is not None:
            source_degree = self.whole_degree.to(degree.device)
            degree = source_degree[: self.n_targets]
        else:
            source_degree = degree if self.n_nodes == self.n_targets else self.matrix.T.row_sums()
        scale = pattern.spread(inverse_power(degree, -0.5)) * inverse_power(source_degree, -0.5).index_select(
            0, pattern.indices
        )
        return self._like(SparseMatrix(self.matrix.pattern, weight * scale, self.matrix.symmetric))

    def check_not_negative(self) -> None:
        weight = self.matrix.values
        if weight is not None and weight.numel() and weight.min() < 0:
            (source, target), at = self.edges(), int((weight < 0).nonzero()[0])
            raise NegativeWeightError(
                f"edge {source[at]} -> {target[at]} has weight {weight[at].item():g}; "
                "normalising by degree needs weights of 0 or more"
            )

    def subgraph(self, nodes: Any) -> Graph:
        """The graph among some nodes, given by number or by a mask. Node ``k`` of the result is ``nodes[k]``."""
        self.check_square("subgraph")
        nodes = as_distinct(nodes, self.n_nodes, "nodes")
        part = self.matrix.select(nodes, nodes)
        return Graph(SparseMatrix(part.pattern, part.values, self.matrix.symmetric))

    def permute(self, order: Any) -> Graph:
        """Renumber the nodes: node ``k`` of the result is ``order[k]``, so its features are ``x[order]``."""
        if as_array(order).shape != (self.n_nodes,) or as_array(order).dtype == bool:
            raise InputError(f"order must list each of the {self.n_nodes:,} nodes once")
        return self.subgraph(order)

    def block(self, targets: Any) -> tuple[Graph, Tensor]:
        """The edges into some nodes, as a rectangular graph, and the nodes that are its sources.

        The sources start with the targets. ``layer(x[sources], block)`` equals ``layer(x, graph)[targets]``.
        """
        self.check_square("block")
        targets = as_distinct(targets, self.n_nodes, "targets")
        is_neighbour = np.zeros(self.n_nodes, bool)
        is_neighbour[self.matrix.pattern.select(targets)[0].indices.numpy()] = True
        is_neighbour[targets] = False
        sources = torch.from_numpy(np.concatenate([targets, np.flatnonzero(is_neighbour)]))
        return Graph(self.matrix.select(targets, sources.numpy()), self.whole_degrees(sources.numpy())), sources

    def _like(self, matrix: SparseMatrix, whole_degree: Tensor | None = None) -> Graph:
        """Other edges among the same nodes. A batch stays a batch."""
        return Graph(matrix, whole_degree)

    def check_square(self, method: str) -> None:
        if self.n_nodes != self.n_targets:
            raise InputError(f"{method} needs a square graph, but this is {self!r}")

    def __repr__(self) -> str:
        targets = "" if self.n_nodes == self.n_targets else f", n_targets={self.n_targets}"
        return (
            f"{type(self).__name__}(n_nodes={self.n_nodes}{targets}, n_edges={self.n_edges}, "
            f"directed={self.directed}, weighted={self.weighted})"
        )


def inverse_power(degree: Tensor, exponent: float) -> Tensor:
    """A negative power that is 0, with a finite gradient, at 0."""
    positive = degree > 0
    return torch.where(positive, degree, 1).pow(exponent) * positive
