"""The writer's last pass: put one bucket's rows in their final order, and write its files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from noniid_lib.arrays import stable_order
from noniid_lib.arrow import take
from noniid_lib.lake.layout import shard_path
from noniid_lib.lake.manifest import FileRecord
from noniid_lib.lake.staging import Staging
from noniid_lib.places import SERVER
from noniid_lib.write.cargo import Columns, Files, shuffle_keys
from noniid_lib.write.exchange import Parcel, Store
from noniid_lib.write.trial import Form

_BURST_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Written:
    rows: list[tuple[int, int]]
    """Each file's shard and rows. Under the vertical scheme, the devices' files of the same rows count once."""
    records: dict[str, FileRecord]


@dataclass(frozen=True, eq=False)
class Gather:
    stores: Sequence[Store]
    columns: Columns
    files: Files
    splits: tuple[str, ...]
    form: Form
    staging: Staging
    partition_key: str
    version: str

    def __call__(self, parcel: Parcel) -> Written:
        table, rank, file = parcel.fetch(self.stores, self.form.transit)
        table = take(table, stable_order(file.astype(np.int64) << 32 | shuffle_keys(rank, self.files.seed)))
        bounds = np.cumsum(np.bincount(file)).tolist()
        written, waiting, size = Written([], {}), [], 0
        for number, (start, stop) in enumerate(pairwise([0, *bounds]), parcel.files.start):
            written.rows.append((int(self.files.shard[number]), stop - start))
            for path, rows in self._paths(number, table.slice(start, stop - start)) if stop > start else ():
                waiting.append((path, data := self.form.encoding.encode(rows, self.form.declared), stop - start))
                # Small files are written in bursts, so that threads wait less for the interpreter's lock.
                if (size := size + data.size) > _BURST_BYTES:
                    written.records.update(self._put(waiting))
                    waiting, size = [], 0
        written.records.update(self._put(waiting))
        return written

    def _put(self, files: list[tuple[str, pa.Buffer, int]]) -> dict[str, FileRecord]:
        return {path: self.staging.put(path, data, rows) for path, data, rows in files}

    def _paths(self, file: int, table: pa.Table) -> Iterator[tuple[str, pa.Table]]:
        number, device = divmod(int(self.files.shard[file]), self.files.devices)
        split, part = self.splits[number], int(self.files.part[file])
        if split == SERVER or not self.columns.of_device:
            yield shard_path(split, self.partition_key, None if split == SERVER else device, part, self.version), table
            return
        for holder, names in enumerate(self.columns.of_device):
            yield shard_path(split, self.partition_key, holder, part, self.version), table.select(names)
