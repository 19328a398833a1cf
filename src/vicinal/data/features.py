"""Everything that a model learns about turning a ``GraphData`` into node features."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import scipy.sparse as sp
import torch

from vicinal import ops
from vicinal.data.columns import ColumnEncoder, joined
from vicinal.data.graph_data import GraphData
from vicinal.data.numbers import Matrix, NumberEncoder
from vicinal.data.store import Store
from vicinal.data.structure import STRUCTURE_NAMES, Communities, structural_features
from vicinal.errors import InputError
from vicinal.graph import Pattern, SparseMatrix
from vicinal.graph.pattern import offsets
from vicinal.scratch import Spool, scratch_array
from vicinal.storage import storable


@storable("features")
@dataclass(frozen=True)
class FeatureEncoder:
    columns: ColumnEncoder
    array: NumberEncoder | None = None  # for features given as a matrix
    array_width: int = 0
    structure: NumberEncoder | None = None
    communities: Communities | None = None

    @staticmethod
    def fit(data: GraphData, reserved: list[str]) -> tuple[FeatureEncoder, list[str]]:
        """From every column but the ``reserved`` and the ignored ones; with lines that say what was found."""
        table = data.node_table
        excluded = {table.find(name) for name in [*reserved, *(data.rules.ignore or [])]}
        columns, notes = ColumnEncoder.fit(table, [name for name in table.columns if name not in excluded], data.rules)
        if data.features is None:
            return FeatureEncoder(columns), notes
        array = NumberEncoder.fit(data.features)
        notes.append(f"feature matrix: {len(array.dense):,} dense columns and {len(array.block):,} sparse ones")
        return FeatureEncoder(columns, array, data.features.shape[1]), notes

    @property
    def has_own_features(self) -> bool:
        return not self.columns.is_empty or bool(self.array and len(self.array.used))

    def with_structure(self, data: GraphData) -> FeatureEncoder:
        return replace(self, structure=NumberEncoder.fit(structural_features(data.graph)))

    def with_communities(self, data: GraphData, seed: int) -> FeatureEncoder:
        return replace(self, communities=Communities.fit(data.graph, data.keys, seed))

    def encode(self, data: GraphData, row_norm: str) -> ops.Features:
        matrix = joined(self._parts(data, row_norm), data.graph.n_nodes)
        return torch.from_numpy(matrix) if isinstance(matrix, np.ndarray) else SparseMatrix.of(matrix)

    def _parts(self, data: GraphData, row_norm: str) -> list[Matrix]:
        parts: list[Matrix] = self.columns.encode(data.node_table, data.rules, row_norm, data.graph.n_nodes)
        if self.array is not None:
            if data.features is None or data.features.shape[1] != self.array_width:
                found = "none" if data.features is None else f"{data.features.shape[1]:,}"
                raise InputError(f"the model needs a feature matrix of {self.array_width:,} columns; this has {found}")
            parts += self.array.encode(data.features, row_norm)
        if self.structure is not None:
            parts += self.structure.encode(structural_features(data.graph), row_norm)
            parts.append(np.ones((data.graph.n_nodes, 1), np.float32))  # in a regular graph nothing else is left
        if self.communities is not None:
            parts.append(self.communities.encode(data.graph, data.keys))
        if data.is_target is not None:
            parts.append(np.column_stack([~data.is_target, data.is_target]).astype(np.float32))
        return parts if any(part.shape[1] for part in parts) else [np.ones((data.graph.n_nodes, 1), np.float32)]

    def sources(self, width: int) -> list[str]:
        """For each of the ``width`` features, what the user would call it."""
        names = self.columns.sources()
        names += self.array.sources([f"feature {at}" for at in range(self.array_width)]) if self.array else []
        names += [*self.structure.sources(STRUCTURE_NAMES), "(constant)"] if self.structure else []
        names += ["(community)"] * self.communities.coordinates.shape[1] if self.communities else []
        return names + ["(constant)"] * (width - len(names))

    def encode_store(self, store: Store, row_norm: str) -> ops.Features:
        """A piece at a time, into temporary files. The first piece decides between dense and sparse."""
        pieces = (joined(self._parts(piece, row_norm), piece.graph.n_nodes) for piece in store.pieces())
        first, n_nodes, done = next(pieces), store.graph.n_nodes, 0
        if isinstance(first, np.ndarray):
            dense = scratch_array((n_nodes, first.shape[1]), np.float32)
            for piece in chain([first], pieces):
                dense[done : (done := done + piece.shape[0])] = (
                    piece if isinstance(piece, np.ndarray) else piece.toarray()
                )
            return torch.from_numpy(dense)
        lengths, indices, values = [], Spool(np.int32), Spool(np.float32)
        for matrix in map(sp.csr_array, chain([first], pieces)):
            lengths.append(np.diff(matrix.indptr))
            indices.add(matrix.indices)
            values.add(matrix.data)
        pattern = Pattern.of(offsets(np.concatenate(lengths)), indices.array(), first.shape[1])
        return SparseMatrix(pattern, torch.from_numpy(values.array()))
