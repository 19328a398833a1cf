"""Collections of graphs: TU's files, SMILES tables, three joined tables and NetworkX."""

from vicinal.data.graphs.graph_set import GraphSet
from vicinal.data.graphs.reading import read_graphs

__all__ = ["GraphSet", "read_graphs"]
