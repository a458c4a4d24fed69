"""The few columns that decide each row's place, as the load step hands them to planning."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from noniid_lib.arrays import Floats, Ints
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
    """The columns that the scheme asks for, by its key that names each. Numbers have NaN for null."""
    notes: tuple[Note, ...] = ()

    def __len__(self) -> int:
        return len(self.label)
