"""What the user is told about a graph, whether it lies in memory or in a store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from vicinal.data.rules import Rules
from vicinal.errors import InputError, NegativeWeightError
from vicinal.graph import Graph


def count_edges(graph: Graph) -> int:
    """As users count them: an undirected edge once."""
    source, target = graph.edges()
    return graph.n_edges if graph.directed else int((source <= target).sum())


def described(n_nodes: int, n_edges: int, rules: Rules, n_rows: int | None = None) -> str:
    parts = [
        f"{n_nodes:,} nodes, {n_edges:,} {'directed' if rules.directed else 'undirected'} edges"
        + (f" merged from {n_rows:,} rows" if n_rows not in (None, n_edges) else ""),
        *([f"ids from {rules.id!r}"] if rules.id else []),
        *([f"ends from {rules.edge_source!r} and {rules.edge_target!r}"] if rules.edge_source else []),
        *([f"weights from {rules.weight!r}"] if rules.weight else []),
    ]
    return "; ".join(parts)


def check_direction(graph: Graph, habits: Rules) -> None:
    if graph.directed != bool(habits.directed):
        kinds = ("an undirected", "a directed")
        raise InputError(
            f"the model was trained on {kinds[bool(habits.directed)]} graph, but this is {kinds[graph.directed]} one"
        )


def negative_weight(source: object, target: object) -> str:
    return f"the edge {source} -> {target} has a negative weight, but normalising by degree needs weights of 0 or more"


@contextmanager
def reworded(in_users_terms: Callable[[], InputError]) -> Iterator[None]:
    """Reword a layer's complaint about a negative weight."""
    try:
        yield
    except NegativeWeightError as error:
        raise in_users_terms() from error
