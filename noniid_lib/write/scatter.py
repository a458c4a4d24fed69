"""The writer's first pass: read a piece of the source, and sort its rows into buckets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from noniid_lib.arrow import to_arrow
from noniid_lib.places import NOWHERE
from noniid_lib.recipe.model import FOLD
from noniid_lib.source.base import Piece
from noniid_lib.write.cargo import Columns, Files, Placed
from noniid_lib.write.exchange import Batch, Buckets, Depot, Parcel, Store
from noniid_lib.write.transit import in_transit


@dataclass(frozen=True, eq=False)
class Scatter:
    columns: Columns
    transit: pa.Schema
    files: Files
    buckets: Buckets
    batch_rows: int
    depot: Depot

    def __call__(self, work: tuple[Piece, Placed]) -> list[Batch]:
        piece, placed = work
        batches: list[Batch] = []
        start = piece.start
        for table in joined(piece.read(self.columns.source, self.batch_rows), self.batch_rows // 2):
            here = placed.between(start, start := start + table.num_rows)
            table = in_transit(with_added_columns(table, here, self.columns), self.transit)
            batches.append(self.depot.keep(self._sort(table, here), str(here.start)))
            del table  # before the next batch is read
        return batches

    def _sort(self, table: pa.Table, placed: Placed) -> Batch:
        shard, rank = placed.places.shards(self.files.devices), placed.ranks()
        file = self.files.of_rows(np.maximum(shard, 0), rank)
        kept = None if shard.min(initial=0) >= 0 else np.flatnonzero(shard >= 0)
        return self.buckets.sort(table, rank, file, range(len(self.files.shard)), kept)


@dataclass(frozen=True, eq=False)
class Refine:
    """A further pass, for a source with too many buckets for one: sort part of a bucket into smaller ones."""

    stores: Sequence[Store]
    transit: pa.Schema
    buckets: Buckets
    depot: Depot

    def __call__(self, parcel: Parcel) -> Batch:
        table, rank, file = parcel.fetch(self.stores, self.transit)
        batch = self.buckets.sort(table, rank, file + np.int64(parcel.files.start), parcel.files)
        return self.depot.keep(batch, f"{parcel.files.start}-{parcel.stores[0]}")


def joined(tables: Iterable[pa.Table], least: int) -> Iterator[pa.Table]:
    """Small files and row groups, in tables of at least so many rows."""
    waiting, rows = [], 0
    for table in tables:
        waiting.append(table)
        rows += table.num_rows
        del table
        if rows >= least:
            yield _emptied(waiting)
            rows = 0
    if waiting:
        yield _emptied(waiting)


def _emptied(tables: list[pa.Table]) -> pa.Table:
    whole = pa.concat_tables(tables)
    tables.clear()
    return whole


def with_added_columns(table: pa.Table, placed: Placed, columns: Columns) -> pa.Table:
    if columns.row_key:
        table = table.add_column(0, columns.row_key, to_arrow(placed.numbers()))
    if (fold := placed.places.fold) is not None:
        table = table.append_column(FOLD, to_arrow(fold, fold != NOWHERE))
    return table
