"""A published version, and reading its shards."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from noniid_lib.arrays import Ints
from noniid_lib.errors import DamagedError, RequestError, quote
from noniid_lib.lake.operations import Status
from noniid_lib.lake.version import Version, open_version
from noniid_lib.places import SERVER, TRAIN, check_device, check_shard, check_split
from noniid_lib.storage.location import PathLike
from noniid_lib.threads import in_threads

if TYPE_CHECKING:  # these load polars, which reading a device doesn't need
    from noniid_lib.adapters.rows import Rows
    from noniid_lib.adapters.shard import Transform


@dataclass(frozen=True)
class ShownVersion(Version):
    """A version that a notebook can display."""

    def _repr_html_(self) -> str:
        from noniid_lib.report.pages import notebook_html

        return notebook_html(self)


@dataclass(frozen=True, kw_only=True)
class Published(ShownVersion):
    """A version, with what one run did about it."""

    status: Status

    @classmethod
    def of(cls, version: Version, status: Status) -> Published:
        return cls(version.id, version.location, version.manifest, status=status)


@dataclass(frozen=True)
class Shards:
    """Pinned to one version, whatever is published later. Every file is checked against its checksum."""

    version: Version

    def __fspath__(self) -> str:
        return self.version.location.url

    @property
    def devices(self) -> int:
        return self.version.manifest.devices

    @property
    def splits(self) -> list[str]:
        return list(self.version.manifest.splits)

    @property
    def counts(self) -> pa.Table:
        """The rows of each split, device and label."""
        return self.version.count_table

    def device(self, device: int, split: str = TRAIN) -> pa.Table:
        """One device's rows of a split, of which there may be none."""
        shards = self._shards(split)
        check_device(device, split, self.devices, f"pooled({quote(SERVER)})")
        return pa.concat_tables(self._read(shards[device])) if device in shards else self._empty(device)

    def pooled(self, split: str = TRAIN) -> pa.Table:
        """All rows of a split in the order of devices, with the partition key as the last column.

        Under the vertical scheme, a device's rows are null in the columns of other devices.
        """
        from noniid_lib.arrow import to_arrow

        shards, key = self._shards(split), self.version.manifest.partition_key
        holders = [device for device, paths in shards.items() for _ in paths]
        tables = self._read([path for paths in shards.values() for path in paths])
        table = pa.concat_tables(tables or [self._empty(0)], promote_options="default")
        if split == SERVER:
            return table
        if self.version.manifest.device_columns:
            table = _with_every_index(table, tables)
        devices = np.repeat(np.array(holders, np.int32), [part.num_rows for part in tables])
        return table.append_column(key, to_arrow(devices))

    def _repr_html_(self) -> str:
        from noniid_lib.report.pages import notebook_html

        return notebook_html(self)

    def rows(self, device: int | None = None, split: str = TRAIN, *, transform: Transform | None = None) -> Rows:
        """One device's rows, or else the whole split's, for polars, pandas, NumPy, Hugging Face or PyTorch."""
        from noniid_lib.adapters.rows import Rows

        table = self.pooled(split) if device is None else self.device(device, split)
        return Rows.of(table, device, split, self.version, transform)

    def indices(self, device: int | None, split: str = TRAIN) -> Ints:
        """A shard's positions in the source that its rows came from. The server's split has no devices: give None."""
        check_shard(device, split, self.devices, self.splits)
        return self.version.row_index.rows(device, split)

    def _shards(self, split: str) -> Mapping[int, list[str]]:
        check_split(split, self.splits)
        if self.version.manifest.recipe.output == "assignment":
            raise RequestError(
                f"version {self.version.id} has no shard files, since its recipe says output: assignment. "
                "indices(device, split) gives a shard's positions in the source."
            )
        return self.version.shard_files[split]

    def _read(self, paths: list[str]) -> list[pa.Table]:
        if len(paths) == 1:
            return [self.version.table(paths[0])]
        return list(in_threads(self.version.table, paths, self.version.location.io_threads))

    def _empty(self, device: int) -> pa.Table:
        """The device's own file of another split is the best model, since devices may differ in columns."""
        own = [shards[device] for shards in self.version.shard_files.values() if device in shards]
        models = own or [paths for shards in self.version.shard_files.values() for paths in shards.values()]
        if not models:
            raise DamagedError(f"the manifest of version {self.version.id} lists no shard.")
        return pa.Table.from_batches([], pq.read_schema(pa.BufferReader(self.version.read(models[0][0]))))


def _with_every_index(pooled: pa.Table, parts: list[pa.Table]) -> pa.Table:
    """Joining keeps the first device's metadata, but another device may hold the columns of a pandas index."""
    records = [record for part in parts if (record := part.schema.pandas_metadata)]
    index = [name for record in records for name in record.get("index_columns", ()) if isinstance(name, str)]
    if not index:
        return pooled
    columns = {column.get("field_name"): column for record in records for column in record.get("columns", ())}
    joined = records[0] | {"index_columns": list(dict.fromkeys(index)), "columns": list(columns.values())}
    return pooled.replace_schema_metadata({**(pooled.schema.metadata or {}), b"pandas": json.dumps(joined)})


def open_shards(dest: PathLike, version: str | None = None) -> Shards:
    """Open the latest version of a lake, the one whose id starts with `version`, or a version or its folder."""
    found = open_version(dest, version)
    return Shards(ShownVersion(found.id, found.location, found.manifest))
