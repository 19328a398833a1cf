"""From files, frames and arrays to graphs, features and labels, and from predictions back to files."""

from vicinal.data.graph_data import GraphData
from vicinal.data.graphs import GraphSet, read_graphs
from vicinal.data.planetoid import read_planetoid
from vicinal.data.reading import read_graph
from vicinal.data.signals import SignalData, read_signals
from vicinal.data.store import Store, open_store, prepare
from vicinal.data.write import write_table

__all__ = [
    "GraphData",
    "GraphSet",
    "SignalData",
    "Store",
    "open_store",
    "prepare",
    "read_graph",
    "read_graphs",
    "read_planetoid",
    "read_signals",
    "write_table",
]
