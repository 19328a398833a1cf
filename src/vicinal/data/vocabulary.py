"""Encode categories and free text as sparse columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy.sparse as sp

from vicinal.data.cells import as_words
from vicinal.data.linking import positions
from vicinal.data.numbers import normalised_rows
from vicinal.storage import storable

MAX_TERMS = 4096
_WORD = r"\p{Han}|[\w&&\P{Han}]+"  # Chinese has no spaces, so each character is a word


@storable("vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    """A column for each category, a missing value being one, or for each word. Any other term encodes as zeros."""

    column: str
    terms: list[str]
    rarity: np.ndarray | None  # for text, each word's inverse document frequency

    @staticmethod
    def fit(column: pl.Series, *, is_text: bool, min_count: int = 2) -> Vocabulary:
        counts = _terms(column, is_text).group_by("term").len().filter(pl.col("len") >= min_count)
        counts = counts.sort("len", "term", descending=[True, False]).head(MAX_TERMS)
        rarity = np.log1p(len(column) / counts["len"].to_numpy()) if is_text else None
        return Vocabulary(column.name, counts["term"].to_list(), rarity)

    def encode(self, column: pl.Series) -> sp.csr_array:
        found = _terms(column, self.rarity is not None)
        found = found.with_columns(positions(found["term"], pl.Series(self.terms, dtype=pl.String))).drop_nulls()
        rows, terms = found["row"].to_numpy(), found["position"].to_numpy()
        values = np.ones(len(terms)) if self.rarity is None else self.rarity[terms]
        matrix = sp.csr_array((values.astype(np.float32), (rows, terms)), shape=(len(column), len(self.terms)))
        return normalised_rows(matrix, "length")


def _terms(column: pl.Series, is_text: bool) -> pl.DataFrame:
    """Each row's distinct terms."""
    frame = as_words(column).to_frame("term").with_row_index("row")
    if not is_text:
        return frame
    return frame.with_columns(pl.col("term").str.extract_all(_WORD).list.unique()).explode("term").drop_nulls()
