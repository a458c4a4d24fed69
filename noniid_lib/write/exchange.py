"""Rows between two of the writer's passes: sorted by bucket, in memory or in spill files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa

from noniid_lib.arrays import Ints, run_offsets, run_starts, stable_order
from noniid_lib.arrow import take, to_arrow, to_numpy
from noniid_lib.storage.location import Location
from noniid_lib.write.narrow import narrowed, widened


@dataclass(frozen=True, eq=False)
class Store:
    """Narrowed rows. Two last columns give each row's rank, and its file within its bucket."""

    rows: pa.Table | Location
    """If spilled, a file with an Arrow stream for each bucket."""
    bases: Ints

    def part(self, start: int, stop: int) -> pa.Table:
        if isinstance(self.rows, pa.Table):
            return self.rows.slice(start, stop - start)
        return pa.ipc.open_stream(self.rows.read_range(start, stop)).read_all()


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows sorted by bucket."""

    store: Store
    first: int
    """The number of its first bucket."""
    bounds: Ints
    """Its i-th bucket has the rows, or the bytes, from bounds[i] up to bounds[i + 1]."""


@dataclass(frozen=True, eq=False)
class Parcel:
    """Where to find rows of one bucket."""

    files: range
    stores: Ints
    """Positions among the batches of a pass."""
    spans: Ints
    """A start and a stop in each."""

    def fetch(self, stores: Sequence[Store], schema: pa.Schema) -> tuple[pa.Table, Ints, Ints]:
        """The rows, their ranks, and their files within the bucket."""
        own = [stores[at] for at in self.stores.tolist()]
        parts = [store.part(*span) for store, span in zip(own, self.spans.tolist(), strict=True)]
        kinds = [*schema.types, pa.int32(), parts[0].column(-1).type]
        *columns, rank, file = widened(parts, np.array([store.bases for store in own]), kinds)
        return pa.Table.from_arrays(columns, schema=schema), to_numpy(rank), to_numpy(file)

    def cut(self, size: int) -> list[Parcel]:
        """Spilled rows, in parts of about so many bytes."""
        part = run_starts(np.diff(self.spans)[:, 0])[:-1] // size
        edges = [0, *(np.flatnonzero(np.diff(part)) + 1), len(part)]
        return [Parcel(self.files, self.stores[start:stop], self.spans[start:stop]) for start, stop in pairwise(edges)]


@dataclass(frozen=True, eq=False)
class Buckets:
    """Runs of consecutive files."""

    of_file: Ints

    @cached_property
    def _firsts(self) -> list[int]:
        return run_starts(np.bincount(self.of_file)).tolist()

    @cached_property
    def _offsets(self) -> Ints:
        offsets = run_offsets(np.bincount(self.of_file))
        return offsets.astype(np.min_scalar_type(offsets.max()))

    def sort(self, table: pa.Table, rank: Ints, file: Ints, among: range, kept: Ints | None = None) -> Batch:
        """The rows, or only those kept, whose files are among these."""
        first, last = int(self.of_file[among[0]]), int(self.of_file[among[-1]])
        bucket = self.of_file.take(file if kept is None else file[kept])
        order = stable_order(bucket) if kept is None else kept[stable_order(bucket)]
        table = table.append_column("rank", to_arrow(rank))
        table, bases = narrowed(table.append_column("file", to_arrow(self._offsets.take(file, mode="clip"))))
        bounds = run_starts(np.bincount(bucket, minlength=last + 1)[first:])
        return Batch(Store(take(table, order), bases), first, bounds)

    def parcels(self, batches: Sequence[Batch]) -> list[Parcel]:
        """One for each bucket that has rows. Batches over the same buckets must be neighbours."""
        parcels, passed = [], 0
        for first, alike in groupby(batches, lambda batch: batch.first):
            bounds = np.array([batch.bounds for batch in alike])
            for at in range(bounds.shape[1] - 1):
                if len(filled := np.flatnonzero(bounds[:, at + 1] - bounds[:, at])):
                    files = range(self._firsts[first + at], self._firsts[first + at + 1])
                    parcels.append(Parcel(files, filled + passed, bounds[filled, at : at + 2]))
            passed += len(bounds)
        return parcels


@dataclass(frozen=True, eq=False)
class Depot:
    """Keeps batches in memory up to so many bytes, and spills the rest into a folder."""

    room: int
    folder: Location
    _sizes: list[int] = field(default_factory=list)

    def keep(self, batch: Batch, name: str) -> Batch:
        rows = batch.store.rows
        assert isinstance(rows, pa.Table)
        if self.room:
            self._sizes.append(rows.get_total_buffer_size())
            if sum(self._sizes) <= self.room:
                return batch
        sink, ends = pa.BufferOutputStream(), [0]
        for start, stop in pairwise(batch.bounds.tolist()):
            if stop > start:
                with pa.ipc.new_stream(sink, rows.schema) as stream:
                    stream.write_table(batch.store.part(start, stop))
            ends.append(sink.tell())
        (location := self.folder / f"{name}.arrows").write(sink.getvalue())
        return Batch(Store(location, batch.store.bases), batch.first, np.array(ends))
