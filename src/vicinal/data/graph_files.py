"""GraphML, GEXF, GML and Matrix Market files, as an edge table and a node table."""

import gzip
import io
import re
import warnings
from pathlib import Path
from typing import Any

from vicinal.data.exchange import Tables, matrix_tables, networkx_tables
from vicinal.data.sources import naming_the_file
from vicinal.errors import InputError

MAX_BYTES = 1 << 30  # NetworkX needs some thirty times a file's size in memory
_KINDS = {".graphml": "GraphML", ".gexf": "GEXF", ".gml": "GML", ".mtx": "Matrix Market"}


def kind_of_file(path: Path) -> str | None:
    return _KINDS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def read_graph_file(path: Path, encoding: str | None) -> Tables:
    kind = kind_of_file(path)
    try:
        with naming_the_file(path), (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} holds more than {MAX_BYTES:,} bytes; give a graph of that size as tables")
        if kind == "Matrix Market":
            return _matrix_market(content, str(path))
        with warnings.catch_warnings(action="ignore"):
            graph = _gml(content.decode(encoding or "utf-8-sig")) if kind == "GML" else _xml(content, kind == "GEXF")
    except InputError:
        raise
    except Exception as error:  # the parsers raise whatever a malformed file leads them to
        raise InputError(f"cannot read {path} as {kind}: {str(error) or type(error).__name__}") from error
    return networkx_tables(graph, str(path))


def _matrix_market(content: bytes, name: str) -> Tables:
    """Nodes are numbered from 1, as in the file."""
    import scipy.io

    content = content.removeprefix(b"\xef\xbb\xbf").rstrip() + b"\n"
    if b"\0" in content:
        raise ValueError("it holds zero bytes")
    n_rows, n_columns, n_entries, _, field, _ = scipy.io.mminfo(io.BytesIO(content))
    if n_entries > len(content) or max(n_rows, n_columns) > 10**6 + 10 * len(content) or field == "complex":
        raise ValueError(f"it declares {n_rows:,} by {n_columns:,} with {n_entries:,} {field} entries")
    return matrix_tables(scipy.io.mmread(io.BytesIO(content), spmatrix=False), name, first_id=1)


def _xml(content: bytes, is_gexf: bool) -> Any:
    import networkx as nx

    if not is_gexf:
        graph = nx.read_graphml(io.BytesIO(content))
        if content.count(b"<graph ") + content.count(b"<graph>") > 1:
            raise ValueError("it holds several graphs, or one nested in a node. Ungroup them and save it as one")
        for _, attributes in graph.nodes(data=True):
            attributes.update(graph.graph["node_default"] | attributes)
    else:  # the versions differ in nothing that is read here, but NetworkX knows only some by name
        content = re.sub(
            rb'xmlns="https?://(www\.)?gexf\.net/[^"]*"', b'xmlns="http://www.gexf.net/1.2draft"', content, count=1
        )
        graph = nx.read_gexf(io.BytesIO(content))
        for node, attributes in graph.nodes(data=True):
            attributes.update(graph.graph.get("node_default", {}) | attributes)
            if attributes.get("label") in (None, node):
                attributes.pop("label", None)
    for *_, attributes in graph.edges(data=True):
        attributes.update(graph.graph.get("edge_default", {}) | attributes)
        for name in ("id", "networkx_key"):
            attributes.pop(name, None)
    return graph


def _gml(text: str) -> Any:
    """Labels are the ids if they tell all nodes apart. Parallel edges need not have been declared."""
    import networkx as nx

    if not re.search(r"\bmultigraph\s+1", text):
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1", re.sub(r"\bmultigraph\s+0", "", text), count=1)
    graph = nx.parse_gml(text, label=None)
    labels = {node: attributes.get("label") for node, attributes in graph.nodes(data=True)}
    if not all(isinstance(label, str | int) for label in labels.values()) or len({*map(str, labels.values())}) < len(
        labels
    ):
        return graph
    for _, attributes in graph.nodes(data=True):
        del attributes["label"]
    return nx.relabel_nodes(graph, labels)
