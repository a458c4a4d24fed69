"""The few columns that decide each row's place, as the load step hands them to planning."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from noniid_lib.arrays import Bools, Floats, Ints, code_type
from noniid_lib.notes import Note

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa


@dataclass(frozen=True, eq=False)
class ClassList:
    """The classes of the kept rows of all splits, sorted by value."""

    values: pa.Array
    """The labels, in the label column's own type (a categorical's values). With `bins`, the bins' numbers."""
    keys: tuple[str, ...]
    """Each value as text, all different. Recipes name a class by it, and versions match classes by it."""
    names: tuple[str, ...]
    """What to show: a Hugging Face class name, a bin's interval, or else the key."""

    def __len__(self) -> int:
        return len(self.keys)


@dataclass(frozen=True, eq=False)
class Coded:
    """A column as codes into its sorted distinct values."""

    codes: Ints
    values: pl.Series


@dataclass(frozen=True, eq=False)
class LabelLists:
    """The labels of rows that have a list of them: an entry for each distinct label of each row."""

    row: Ints
    label: Ints
    missing: Bools
    """For each row, whether it has null in place of a list."""


def rarest(holder: Ints, label: Ints, rank: Ints, holders: int) -> Ints:
    """Each holder's label of the lowest rank, or len(rank) if it has none."""
    order = np.append(np.argsort(rank, kind="stable"), len(rank)).astype(code_type(len(rank)))
    lowest = np.full(holders, len(rank))
    np.minimum.at(lowest, holder, np.argsort(order)[label])
    return order[lowest]


@dataclass(frozen=True, eq=False)
class Keys:
    """Every array has one entry for each kept row, in canonical order.

    That order is by `id_column` where there is one, and otherwise the source's own. Planning sees no
    other, so with ids its result can't depend on how rows are ordered or cut into files.
    """

    source_rows: Mapping[str, int]
    """The rows of each of the source's splits, kept or not, train first."""
    row: Ints | None
    """The source's number for each row, or None if all are kept and in the source's order."""
    origin: Ints
    """Which of `source_rows` each row came from, so 0 for train."""
    classes: ClassList
    label: Ints
    """Each row's class, or len(classes) if it has none. Without a label column there are no classes."""
    ids: pl.DataFrame | None = None
    """The id columns: sorted, unique and without nulls."""
    groups: Coded | None = None
    owners: Mapping[str, Coded] = field(default_factory=dict)
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    """The columns that the scheme and the recipe ask for, by the key that names each. Numbers have NaN for null."""
    notes: tuple[Note, ...] = ()
    label_lists: LabelLists | None = None
    """Where the label is a list. `label` is then each row's rarest."""
    labelled: Keys | None = None
    """Where `classes` and `label` are the scheme's classes and not the label's, the keys as they were loaded."""

    def __len__(self) -> int:
        return len(self.label)

    @property
    def with_labels(self) -> Keys:
        return self if self.labelled is None else self.labelled

    def __getitem__(self, rows: Ints) -> Keys:
        """What a scheme needs of these rows."""
        return Keys(
            self.source_rows,
            rows if self.row is None else self.row[rows],
            self.origin[rows],
            self.classes,
            self.label[rows],
            None if self.ids is None else self.ids[rows],
            self.groups and Coded(self.groups.codes[rows], self.groups.values),
            {key: Coded(one.codes[rows], one.values) for key, one in self.owners.items()},
            {key: values[rows] for key, values in self.numbers.items()},
        )
