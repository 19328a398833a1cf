"""Everything that a model learns about turning a ``GraphSet`` into features."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

from vicinal import ops
from vicinal.data.columns import ColumnEncoder, joined, stated_kinds
from vicinal.data.edge_features import EdgeEncoder
from vicinal.data.features import FeatureEncoder
from vicinal.data.graphs.graph_set import GraphSet
from vicinal.data.numbers import NumberEncoder
from vicinal.errors import listing
from vicinal.graph import SparseMatrix
from vicinal.models import Packed, Recipe
from vicinal.storage import storable

_WIDEST_DENSE = 256  # a batch's features are few, so narrow ones are quicker dense


@storable("graph_set_features")
@dataclass(frozen=True)
class SetEncoder:
    nodes: FeatureEncoder
    edges: EdgeEncoder | None
    columns: ColumnEncoder  # of the graphs' own table
    descriptors: NumberEncoder | None

    @staticmethod
    def fit(graphs: GraphSet, reserved: list[str], recipe: Recipe) -> tuple[SetEncoder, list[str]]:
        """With lines that say what was found. The ``reserved`` columns of the graphs' table are left out."""
        contents, table = graphs.contents, graphs.contents.table
        # A table that was joined from the graphs' may repeat their labels on every node or edge.
        nodes, node_notes = FeatureEncoder.fit(contents.nodes, reserved)
        edges, edge_notes = EdgeEncoder.fit(contents.nodes, reserved)
        excluded = {table.find(name) for name in [*reserved, *(contents.rules.ignore or []), contents.rules.smiles]}
        kept = {*map(table.find, contents.rules.keep or []), *stated_kinds(table, contents.rules)}
        offered = [name for name in table.columns if name not in excluded]
        used = [name for name in offered if contents.offers_columns or name in kept]
        columns, notes = ColumnEncoder.fit(table, used, contents.rules)
        notes = [*(f"node {note}" for note in node_notes), *edge_notes, *(f"graph {note}" for note in notes)]
        if unused := [name for name in offered if name not in used]:
            notes.append(f"not used, unless --keep names them: {listing(unused, 6)}")

        descriptors = None
        if recipe.enriched and contents.molecules is not None:
            descriptors = NumberEncoder.fit(graphs.descriptors[graphs.readable])
            notes.append(f"added {len(descriptors.used)} of RDKit's descriptors")
        elif recipe.enriched or not nodes.has_own_features:
            nodes = nodes.with_structure(contents.nodes)
            notes.append("added node features from the graphs' structure")
        return SetEncoder(nodes, edges, columns, descriptors), notes

    def unenriched(self) -> SetEncoder:
        """Without the features that were worked out from the edges."""
        return replace(self, nodes=replace(self.nodes, structure=None), descriptors=None)

    def sources(self, graphs: Packed) -> dict[str, list[str]]:
        """For each part of what is encoded, what the user would call each of its features."""
        context = self.columns.sources()
        if self.descriptors is not None:
            from vicinal.data.graphs.molecules import DESCRIPTOR_NAMES

            context += self.descriptors.sources(DESCRIPTOR_NAMES)
        edges = {"edges": [f"edge {name}" for name in self.edges.sources()]} if self.edges else {}
        return {"x": self.nodes.sources(graphs.x.shape[1]), "context": context, **edges}

    def encode(self, graphs: GraphSet) -> Packed:
        contents = graphs.contents
        x = self.nodes.encode(contents.nodes, "length")
        if isinstance(x, SparseMatrix) and x.shape[1] <= _WIDEST_DENSE:
            x = ops.dense(x, torch.empty(0))
        parts = self.columns.encode(contents.table, contents.rules, "length", len(graphs))
        if self.descriptors is not None:
            parts += self.descriptors.encode(graphs.descriptors, "length")
        context = joined(parts, len(graphs))
        context = torch.from_numpy(context if isinstance(context, np.ndarray) else context.toarray())
        edges = None if self.edges is None else self.edges.encode(contents.nodes)
        return Packed(graphs.graph, x, edges, context)
