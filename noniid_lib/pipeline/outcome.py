"""A partition that is decided, and ready to be shown or written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from noniid_lib.assign.assignment import Assignment
from noniid_lib.assign.proportions import recode
from noniid_lib.counts.skew import measure
from noniid_lib.counts.table import Table
from noniid_lib.keys import Keys
from noniid_lib.lake.manifest import Summary
from noniid_lib.notes import Note
from noniid_lib.pipeline.identity import method_record
from noniid_lib.places import SERVER, Places
from noniid_lib.recipe.model import Method
from noniid_lib.source.base import Source
from noniid_lib.write.cargo import Cargo, Columns, Placed


@dataclass(frozen=True, eq=False)
class Outcome:
    method: Method
    source: Source
    columns: Columns
    keys: Keys
    assignment: Assignment
    parent: str | None = None
    origin: Any = None
    """The recipe's source, for the manifest."""
    notes: tuple[Note, ...] = ()
    earlier: Summary | None = None
    """A version of the same lineage, whose classes keep their numbers."""

    @cached_property
    def places(self) -> Places:
        """For every row of the source, in its own order."""
        places, row = self.assignment.places, self.keys.row
        return places if row is None else places.spread(row, sum(self.keys.source_rows.values()))

    @cached_property
    def placed(self) -> Placed:
        rank, row = None, self.keys.row
        if self.keys.ids is not None and row is not None:
            rank = np.zeros(len(self.places), np.int32)
            rank[row] = np.arange(len(row), dtype=np.int32)
        return Placed(0, self.places, rank, self.method.seed)

    @cached_property
    def class_names(self) -> dict[str, str]:
        """Each class's name under its key, in the order of their numbers. A label that is a number is its own."""
        classes, kind = (
            self.keys.classes,
            getattr(self.keys.classes.values.type, "storage_type", self.keys.classes.values.type),
        )
        numeric = any(
            test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
        )
        earlier = (
            {}
            if numeric or not self.earlier
            else dict(zip(self.earlier.classes, self.earlier.class_names, strict=True))
        )
        return earlier | dict(zip(classes.keys, classes.names, strict=True))

    @cached_property
    def class_numbers(self) -> list[int] | None:
        keys, numbered = self.keys.classes.keys, tuple(self.class_names)
        return None if keys == numbered else recode(keys, numbered)[:-1].tolist()

    @cached_property
    def counts(self) -> dict[str, Table]:
        """Each split's count table, with a column for each of the summary's classes."""
        if self.class_numbers is None:
            return self.sorted_counts
        column, width = np.array([*self.class_numbers, len(self.class_names)]), len(self.class_names) + 1
        return {
            name: Table.tally(table.device, column[table.label], table.value, table.devices, width)
            for name, table in self.sorted_counts.items()
        }

    @cached_property
    def sorted_counts(self) -> dict[str, Table]:
        """The same for the classes that are present. Under the vertical scheme every device holds the same rows."""
        counts = dict(zip(self.assignment.places.splits, self.assignment.counts, strict=True))
        if not self.columns.of_device:
            return counts
        devices = len(self.columns.of_device)
        return {
            name: replace(table, devices=devices) if name == SERVER else Table.interleave([table] * devices)
            for name, table in counts.items()
        }

    @cached_property
    def summary(self) -> Summary:
        devices = next(iter(self.counts.values())).devices
        first_devices = (self.earlier.first_devices or self.earlier.devices) if self.earlier else devices
        return Summary(
            recipe={**({"source": self.origin} if self.origin else {}), **method_record(self.method)},
            source_rows=dict(self.keys.source_rows),
            devices=devices,
            first_devices=None if first_devices == devices else first_devices,
            partition_key=self.method.partition_key,
            splits={name: measure(table) for name, table in self.counts.items()},
            classes=list(self.class_names),
            class_names=list(self.class_names.values()),
            class_numbers=self.class_numbers,
            device_columns=self.columns.of_device,
            parent=self.parent,
            notes=[*self.notes, *self.keys.notes, *self.assignment.notes],
            fingerprint=self.places.fingerprint(),
        )

    def cargo(self) -> Cargo:
        shard_rows = np.array([table.device_totals() for table in self.assignment.counts])
        return Cargo(self.source, self.columns, self.placed, shard_rows)
