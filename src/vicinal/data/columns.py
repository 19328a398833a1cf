"""Decide what each column holds, and encode a table's columns as one feature matrix."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import scipy.sparse as sp

from vicinal.data.cells import as_words, to_numbers, try_numbers
from vicinal.data.dates import N_DATE_FEATURES, date_features, looks_like_dates, to_dates
from vicinal.data.numbers import Matrix, NumberEncoder
from vicinal.data.rules import Rules
from vicinal.data.table import Table
from vicinal.data.vocabulary import Vocabulary
from vicinal.errors import InputError, listing
from vicinal.storage import storable

_NAMED_LIKE_AN_ID = re.compile(r"(?i:(^|[\W_])(id|idx|index|key|uid|no|nr|number|row|unnamed.*)$|^id[\W_])|[a-z]I[dD]$")
_MOSTLY = 0.9  # a column with this share of numbers is numeric, and the rest of it is an error
_FEW_CATEGORIES = 50
_NEEDED = ", which the model was trained on"


@storable("columns")
@dataclass(frozen=True)
class ColumnEncoder:
    numeric: list[str]
    numbers: NumberEncoder
    dates: dict[str, str]  # each column's format
    date_numbers: NumberEncoder
    vocabularies: list[Vocabulary]
    lenient: list[str] = field(default_factory=list)  # numeric columns in which a word is a missing value

    @staticmethod
    def fit(table: Table, names: list[str], rules: Rules) -> tuple[ColumnEncoder, list[str]]:
        """The encoder for some columns, and lines that say what was made of them."""
        keep, stated = {table.find(name) for name in rules.keep or []}, stated_kinds(table, rules)
        numeric, dates, vocabularies = {}, {}, []
        kinds: dict[str, list[str]] = defaultdict(list)
        for name in names:
            column = table.column(name)
            kind, values = (stated[name], None) if name in stated else kind_of(table, column, keep=name in keep)
            values = try_numbers(table, column)[0].to_numpy() if stated.get(name) == "number" else values
            if values is not None:
                numeric[name] = values
                continue
            if kind == "date":
                dates[name] = to_dates(table, column, rules.date_format)
            elif kind in ("category", "text"):
                vocabulary = Vocabulary.fit(column, is_text=kind == "text", min_count=1 if name in keep else 2)
                vocabularies += [vocabulary] if vocabulary.terms else []
                kind = kind if vocabulary.terms else "identifier, dropped"
            kinds[kind].append(name)

        numbers, numeric_names = NumberEncoder.fit(_stacked(list(numeric.values()), table)), np.array(list(numeric))
        kinds["number"] = numeric_names[numbers.dense].tolist()
        kinds["sparse block"] = numeric_names[numbers.block].tolist()
        kinds["constant, dropped"] += np.delete(numeric_names, numbers.used).tolist()
        times = _stacked([part for values, _ in dates.values() for part in date_features(values)], table)
        formats = {name: spelling for name, (_, spelling) in dates.items()}
        used = numeric_names[numbers.used].tolist()
        encoder = ColumnEncoder(
            used,
            numbers.narrowed(),
            formats,
            NumberEncoder.fit(times),
            vocabularies,
            [name for name in used if name in stated],
        )
        return encoder, [f"{kind}: {listing(found, 6)}" for kind, found in sorted(kinds.items()) if found]

    @property
    def is_empty(self) -> bool:
        return not (self.numeric or self.dates or self.vocabularies)

    def encode(self, table: Table, rules: Rules, row_norm: str, n_rows: int) -> list[Matrix]:
        parts: list[Matrix] = []
        if n_rows == 0:  # graphs without edges, say, show no columns for them
            names = [*self.numeric, *self.dates, *(each.column for each in self.vocabularies)]
            table = Table(table.name, pl.DataFrame(schema=dict.fromkeys(names, pl.String)))
        if self.numeric:
            columns = ((table.column(name, _NEEDED), name in self.lenient) for name in self.numeric)
            values = [
                (try_numbers(table, each)[0] if lenient else to_numbers(table, each)).to_numpy()
                for each, lenient in columns
            ]
            parts += self.numbers.encode(_stacked(values, table), row_norm)
        if self.dates:
            dates = (
                to_dates(table, table.column(name, _NEEDED), rules.date_format, habit)[0]
                for name, habit in self.dates.items()
            )
            parts += self.date_numbers.encode(_stacked([p for d in dates for p in date_features(d)], table), row_norm)
        return parts + [each.encode(table.column(each.column, _NEEDED)) for each in self.vocabularies]

    def sources(self) -> list[str]:
        """The column that each feature comes from; for text, with the word."""
        dates = [name for name in self.dates for _ in range(N_DATE_FEATURES)]
        terms = [
            each.column + f": {term}" * (each.rarity is not None) for each in self.vocabularies for term in each.terms
        ]
        return [*self.numbers.sources(self.numeric), *self.date_numbers.sources(dates), *terms]


def stated_kinds(table: Table, rules: Rules) -> dict[str, str]:
    given = {"category": rules.categorical, "number": rules.numeric, "text": rules.text, "date": rules.date}
    kinds: dict[str, str] = {}
    for kind, names in given.items():
        for name in filter(None, map(table.find, names or [])):
            if kinds.setdefault(name, kind) != kind:
                raise InputError(f"{table.name}: column {name!r} cannot be both a {kinds[name]} and a {kind}")
    return kinds


def _stacked(columns: list[np.ndarray], table: Table) -> np.ndarray:
    return np.array(columns).T if columns else np.empty((max(table.frame.height, 1), 0))


def kind_of(table: Table, column: pl.Series, *, keep: bool = False) -> tuple[str, np.ndarray | None]:
    """What a column holds, with its values if they are numbers."""
    if column.dtype in (pl.Date, pl.Datetime):
        return "date", None
    numbers, wrong = try_numbers(table, column)
    if wrong is None and not isinstance(column.dtype, pl.Categorical | pl.Enum):
        values = numbers.to_numpy()
        return ("identifier, dropped", None) if not keep and counts_rows(column.name, values) else ("number", values)
    if looks_like_dates(column):
        return "date", None
    words = as_words(column)
    words = words.filter(words != "")
    n_distinct = words.n_unique()
    if n_distinct + (len(words) < len(column)) < 2:
        return "constant, dropped", None
    has_spaces = words.str.contains(r"\s").sum() > 0.3 * len(words)
    if n_distinct == len(words) > 1 and not has_spaces and not keep and _NAMED_LIKE_AN_ID.search(column.name):
        return "identifier, dropped", None
    are_measured = numbers.n_unique() > 10 or (numbers.n_unique() > 5 and (numbers % 1 != 0).any())
    if wrong is not None and numbers.count() >= _MOSTLY * len(words) and are_measured:
        to_numbers(
            table, column, ", as most of this column is. Correct it, or pass --numeric, --categorical or --ignore"
        )
    return "text" if has_spaces and n_distinct > min(_FEW_CATEGORIES, len(words) / 2) else "category", None


def counts_rows(name: str, values: np.ndarray) -> bool:
    """Whether these are unique whole numbers that are named like an id or run without a gap."""
    head = values[:16]
    if len(values) < 3 or (head != head.round()).any() or len(set(head.tolist())) < len(head):
        return False
    if (values != values.round()).any() or len(np.unique(values)) < len(values):
        return False
    return bool(_NAMED_LIKE_AN_ID.search(name)) or (np.ptp(values) == len(values) - 1 and values.min() in (0, 1))


def joined(parts: list[Matrix], n_rows: int) -> Matrix:
    """Side by side: sparse if that leaves most of the matrix empty, else dense."""
    parts = [part for part in parts if part.shape[1]] or [np.empty((n_rows, 0), np.float32)]
    n_stored, width = sum(part.size for part in parts), sum(part.shape[1] for part in parts)
    if n_stored < 0.5 * n_rows * width and width >= 32:
        return sp.hstack([sp.csr_array(part) for part in parts], format="csr")
    dense = [part if isinstance(part, np.ndarray) else part.toarray() for part in parts]
    return dense[0] if len(dense) == 1 else np.hstack(dense)
