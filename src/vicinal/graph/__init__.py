"""Immutable sparse structures: a ``Pattern`` with values is a ``SparseMatrix``, and a ``Graph`` wraps one."""

from vicinal.graph.batch import GraphBatch
from vicinal.graph.graph import Graph
from vicinal.graph.matrix import SparseMatrix
from vicinal.graph.pattern import Pattern

__all__ = ["Graph", "GraphBatch", "Pattern", "SparseMatrix"]
