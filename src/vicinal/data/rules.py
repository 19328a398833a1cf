"""The user's instructions for reading tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from vicinal.storage import storable

COLUMN_LISTS = ("ignore", "keep", "categorical", "numeric", "text", "date")


@storable("rules")
@dataclass(frozen=True)
class Rules:
    """The keywords of ``read_graph``, which documents them. ``None`` leaves a choice to inference."""

    directed: bool | None = None
    id: str | None = None
    edge_source: str | None = None
    edge_target: str | None = None
    weight: str | None = None
    merge: str | None = None
    unknown_nodes: str | None = None
    ignore: list[str] | None = None
    keep: list[str] | None = None
    categorical: list[str] | None = None
    sep: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    bipartite: bool | None = None
    smiles: str | None = None
    time: str | None = None
    numeric: list[str] | None = None
    text: list[str] | None = None
    date: list[str] | None = None

    def over(self, fallback: Rules) -> Rules:
        """These rules, with what they leave open taken from others."""
        stated = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(fallback, **{name: value for name, value in stated.items() if value is not None})

    def linking(self) -> tuple[object, ...]:
        """The rules that decide which graph two tables make."""
        return self.directed, self.id, self.edge_source, self.edge_target, self.weight, self.merge, self.bipartite


def names(given: str | Sequence[str] | None) -> list[str] | None:
    return None if given is None else [given] if isinstance(given, str) else list(given)


def stated_rules(**keywords: Any) -> Rules:
    keywords.update({option: names(keywords.get(option)) for option in COLUMN_LISTS})
    return Rules(**keywords)


def remembered(rules: Rules) -> Rules:
    """What a model keeps of the rules. Dropping or adding nodes is decided anew each time."""
    return replace(rules, unknown_nodes=None, date_format=None, **dict.fromkeys(COLUMN_LISTS[1:]))
