"""The write step: move every placed row into its shard's files."""

from __future__ import annotations

from contextlib import closing

import numpy as np
import pyarrow as pa

from noniid_lib.lake.manifest import FileRecord
from noniid_lib.lake.staging import Staging
from noniid_lib.progress import track
from noniid_lib.storage.location import Location
from noniid_lib.threads import Map
from noniid_lib.write.budget import Pace
from noniid_lib.write.cargo import Cargo, Files
from noniid_lib.write.exchange import Batch, Buckets, Depot, Parcel, Store
from noniid_lib.write.executors import Resources, executor
from noniid_lib.write.gather import Gather
from noniid_lib.write.scatter import Refine, Scatter
from noniid_lib.write.trial import Trial

_COMPACT_ROWS = 64_000
"""Such a batch's row numbers narrow to two bytes, and its columns nearly fill the allocator's blocks."""


def write_shards(
    cargo: Cargo, staging: Staging, partition_key: str, version: str, resources: Resources
) -> dict[str, FileRecord]:
    """Stage the shards, and check their rows against the count table."""
    files, splits = Files.plan(cargo.shard_rows, cargo.row_bytes, cargo.placed.seed), cargo.placed.places.splits
    budget = max(resources.budget - cargo.resident_bytes, resources.budget // 4)
    pace = Pace.fit(files.bytes, len(cargo.columns.source) + 2, budget, staging.scratch, resources.distributed)
    records, written = {}, np.zeros(cargo.shard_rows.size, np.int64)
    with executor(resources) as run:
        (form,) = run(Trial.form, [Trial.of(cargo)], 1)
        stores, parcels = _sort_into_buckets(cargo, form.transit, files, pace, staging.scratch, run)
        gather = Gather(stores, cargo.columns, files, splits, form, staging, partition_key, version)
        rows, earlier = int(cargo.shard_rows.sum()), list[str]()
        with track("Writing", rows) as advance, closing(run(gather, parcels, pace.gather_threads)) as done:
            for bucket in done:
                shards, file_rows = np.array(bucket.rows).T
                np.add.at(written, shards, file_rows)
                records.update(bucket.records)
                if not (pace.held_bytes or resources.distributed):
                    staging.files.uncache(earlier)  # the page cache is better spent on spill files yet to be read
                    earlier = list(bucket.records)
                advance(int(file_rows.sum()))
    if not np.array_equal(written, cargo.shard_rows.ravel()):
        raise RuntimeError("the shards that were written differ from the count table")
    return records


def _sort_into_buckets(
    cargo: Cargo, transit: pa.Schema, files: Files, pace: Pace, scratch: Location, run: Map
) -> tuple[list[Store], list[Parcel]]:
    buckets, *finer = map(Buckets, pace.levels)
    batch_rows = max(pace.batch_bytes // cargo.row_bytes, 1)
    batch_rows = _COMPACT_ROWS if batch_rows // _COMPACT_ROWS == 1 else batch_rows
    scatter = Scatter(cargo.columns, transit, files, buckets, batch_rows, Depot(pace.held_bytes, scratch / "0"))
    pieces = list(cargo.source.pieces(batch_rows))
    work = [(piece, cargo.placed.between(piece.start, piece.start + piece.rows)) for piece in pieces]
    batches: list[Batch] = []
    with track("Reading", cargo.source.rows) as advance, closing(run(scatter, work, pace.scatter_threads)) as done:
        for piece, found in zip(pieces, done, strict=True):
            batches += found
            advance(piece.rows)
    for level, smaller in enumerate(finer, 1):
        parts = [part for parcel in buckets.parcels(batches) for part in parcel.cut(batch_rows)]
        refine = Refine([batch.store for batch in batches], transit, smaller, Depot(0, scratch / str(level)))
        batches, buckets = list(run(refine, parts, pace.scatter_threads)), smaller
        (scratch / str(level - 1)).remove_tree()
    return [batch.store for batch in batches], buckets.parcels(batches)
