"""From the user's target and split to labels that are ready to train on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from vicinal.data.folds import grouped_split
from vicinal.data.sources import to_frame, to_series
from vicinal.data.splits import Split, class_strata, number_strata, unknown_names
from vicinal.data.table import Table, is_plain
from vicinal.data.targets import (
    ClassTarget,
    Target,
    class_keys,
    fit_classes,
    fit_numbers,
    number_labels,
    suggests_classes,
)
from vicinal.errors import InputError, listing


@dataclass(frozen=True)
class Supervision:
    targets: list[Target]
    labels: np.ndarray  # (rows, targets): class codes or numbers, NaN where there is none
    split: Split
    strata: np.ndarray  # of the training rows
    held_out: np.ndarray  # the rows marked for validation or test, with a label or without
    notes: list[str]
    has_stated_validation: bool = False

    @property
    def arrays(self) -> list[np.ndarray]:
        return [self.labels, *vars(self.split).values()]

    def spread(self, rows: np.ndarray | None, n_rows: int) -> Supervision:
        """For labels that were given for only some of all the rows."""
        if rows is None:
            return self
        labels = np.full((n_rows, self.labels.shape[1]), np.nan)
        labels[rows] = self.labels
        return replace(
            self,
            labels=labels,
            held_out=rows[self.held_out],
            split=Split(*(rows[part] for part in vars(self.split).values())),
        )

    def every_label(self) -> tuple[np.ndarray, np.ndarray]:
        """The labels, without classes that only test rows have, and the rows that are left with any."""
        limits = [len(target.classes) if isinstance(target, ClassTarget) else np.inf for target in self.targets]
        labels = np.where(self.labels < limits, self.labels, np.nan)
        return labels, np.flatnonzero(~np.isnan(labels).all(1))


@dataclass(frozen=True)
class Request:
    """The target columns and the split column, found by name or given as arrays."""

    table: Table
    columns: list[pl.Series]
    split: pl.Series | None
    reserved: list[str]  # the table's columns that must not become features

    @staticmethod
    def of(table: Table, n_rows: int, target: Any, split: Any) -> Request:
        names = [target] if isinstance(target, str) else target
        is_text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        if is_text and (len(names) != n_rows or all(map(table.find, names))):  # else it is a label for each row
            columns = [table.column(name, " for --target") for name in names]
        elif hasattr(target, "columns"):
            columns = to_frame(target).get_columns()
        else:
            columns = to_frame({getattr(target, "name", None) or "target": target}).get_columns()
        if split is None or isinstance(split, str):
            name = split or table.find("split")
            split = None if name is None else table.column(name, " for --split")
        else:
            split = to_series("split", split)
        given = [*columns, *([] if split is None else [split])]
        for column in given:
            if len(column) != n_rows:
                raise InputError(f"{column.name!r} has {len(column):,} entries for {n_rows:,} rows")
        if not columns or len({column.name for column in given}) < len(given):
            raise InputError("name one or more targets, each once, and none that is the split column")
        # A target given as an array may still stand in the table, under a name that we were not told.
        copies = [
            name
            for column in columns
            if table.columns.get(column.name) is not column
            for name in _copies(column, table)
        ]
        return Request(table, columns, split, [*(column.name for column in given), "split", *copies])

    def only(self, is_usable: np.ndarray) -> Request:
        """With the other rows unlabelled."""
        others = np.flatnonzero(~is_usable)
        return (
            replace(self, columns=[each.clone().scatter(others, None) for each in self.columns])
            if len(others)
            else self
        )

    def suggests_classes(self) -> bool:
        """Judged without the test rows, whose labels influence nothing."""
        columns = self.columns
        if self.split is not None:
            test = Split.from_column(self.split, np.ones(len(self.split), bool)).test
            columns = [column.clone().scatter(test, None) for column in columns]
        kinds = {column.name: suggests_classes(self.table, column) for column in columns}
        if len(set(kinds.values())) > 1:
            classes = [name for name, is_class in kinds.items() if is_class]
            raise InputError(
                f"the targets {listing(classes)} look like classes and the others like numbers. "
                "Fit them apart, or pass --classification or --regression"
            )
        return all(kinds.values())

    def supervise(
        self,
        *,
        classification: bool,
        seed: int,
        needs_validation: bool,
        groups: np.ndarray | None = None,
        grouped_by: str | None = None,
    ) -> Supervision:
        """A random split keeps the rows of a group together. Groups with a name are large, so it is not stratified."""
        table = self.table
        if classification:
            keys = [class_keys(table, column) for column in self.columns]
            present = np.array([column.is_not_null().to_numpy() for column in keys]).T
        else:
            labels = np.array([number_labels(table, column) for column in self.columns]).T
            present = ~np.isnan(labels)

        def strata(rows: np.ndarray) -> np.ndarray:
            return class_strata([k.gather(rows) for k in keys]) if classification else number_strata(labels[rows, 0])

        self._require_labels(present, "")
        has_label = present.sum(1) > 0
        labelled, notes = np.flatnonzero(has_label), []
        if self.split is None and groups is not None:
            split = grouped_split(labelled, strata(labelled) * (grouped_by is None), groups[labelled], seed)
        elif self.split is None:
            split = Split.at_random(labelled, strata(labelled), seed)
        else:
            split, unknown = Split.from_column(self.split, has_label), unknown_names(self.split)
            if unknown:
                notes.append(f"rows whose {self.split.name!r} is {listing(unknown)} are neither trained on nor scored")
            self._require_labels(present[split.train], f" in a row whose {self.split.name!r} is 'train'")
            if needs_validation and not len(split.val):
                split = split.with_validation(strata(split.train), seed)
        self._require_labels(present[split.train], " among the training rows")
        by = grouped_by if self.split is None else repr(self.split.name)
        notes.append(f"split {f'by {by}' if by else 'at random'}: {split.describe()}")

        targets: list[Target]
        if classification:
            known = np.union1d(split.train, split.val)
            fitted = [fit_classes(table, column, key, known) for column, key in zip(self.columns, keys, strict=True)]
            targets, labels = [target for target, _ in fitted], np.array([codes for _, codes in fitted]).T
        else:
            targets = [
                fit_numbers(c.name, values[split.train]) for c, values in zip(self.columns, labels.T, strict=True)
            ]
        self._require_variety(targets[0], labels[split.train])
        marked = split if self.split is None else Split.from_column(self.split, np.ones(len(labels), bool))
        held_out = np.concatenate([marked.val, marked.test, split.val])
        described = listing([target.name for target in targets], 4)
        line = (
            targets[0].describe()
            if len(targets) == 1
            else f"{described}: {'classification' if classification else 'regression'}"
        )
        return Supervision(
            targets,
            labels,
            split,
            strata(split.train),
            held_out,
            [f"target {line}; {len(labelled):,} rows labelled", *notes],
            self.split is not None and bool(has_label[marked.val].any()),
        )

    def _require_labels(self, present: np.ndarray, where: str) -> None:
        for column, n_labels in zip(self.columns, present.sum(0), strict=True):
            if not n_labels:
                raise InputError(f"{self.table.name}: column {column.name!r} has no labels{where}")

    def _require_variety(self, target: Target, labels: np.ndarray) -> None:
        if (np.nanmin(labels, 0) == np.nanmax(labels, 0)).all():
            value = np.nanmax(labels[:, 0])
            only = f"class, {target.classes[int(value)]!r}" if isinstance(target, ClassTarget) else f"value, {value:g}"
            raise InputError(
                f"{self.table.name}: the training rows of column {target.name!r} have only one {only}, "
                "so there is nothing to learn"
            )


def _copies(target: pl.Series, table: Table) -> list[str]:
    """The columns that say the same as the target wherever it has a label."""
    if not is_plain(target):
        return []
    keys = class_keys(table, target)
    rows = keys.is_not_null().arg_true()

    def agrees(column: pl.Series, rows: pl.Series) -> bool:
        return class_keys(table, column.gather(rows)).equals(keys.gather(rows))

    comparable = (
        c for c in table.frame if c.dtype.is_numeric() or c.dtype in (pl.String, pl.Boolean, pl.Categorical, pl.Enum)
    )
    return [column.name for column in comparable if agrees(column, rows.head(20)) and agrees(column, rows)]
