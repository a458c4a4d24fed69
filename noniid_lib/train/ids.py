"""Telling a shard's rows by their ids, in the same way in every version."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from noniid_lib.arrow import take, to_numpy, without_views
from noniid_lib.assign.heritage import ABSENT
from noniid_lib.lake.layout import IDS
from noniid_lib.lake.version import Version
from noniid_lib.pipeline.indices import RowIndex
from noniid_lib.places import TRAIN, Places
from noniid_lib.randomness import Hashes, mix
from noniid_lib.train.arrays import plain
from noniid_lib.write.cargo import Placed

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_opened: WeakKeyDictionary[Version, tuple[pa.Table, RowIndex]] = WeakKeyDictionary()


def stored_ids(version: Version, device: int | None, split: str) -> list[pa.ChunkedArray]:
    """A shard's id columns in the order of its rows, for shards that don't hold them."""
    if version not in _opened:
        _opened[version] = _read_ids(version)
    ids, index = _opened[version]
    return take(ids, index.rows(device, split)).columns


def _read_ids(version: Version) -> tuple[pa.Table, RowIndex]:
    """Without the ids that have left the source, a row's position is the rank by which the writer shuffled it."""
    manifest, table = version.manifest, version.table(IDS)
    table = table.cast(without_views(table.schema))
    present = take(table, np.flatnonzero(to_numpy(table["label"]) != ABSENT))
    places = Places(tuple(manifest.splits), to_numpy(present["device"]), to_numpy(present["split"]))
    width = 1 if manifest.device_columns else manifest.devices
    index = RowIndex.of(Placed(0, places, None, manifest.recipe["seed"]), width, {TRAIN: len(present)})
    return present.select([name for name in present.column_names if name.startswith("key_")]), index


def hash_ids(columns: Iterable[pa.ChunkedArray], rows: int) -> Hashes:
    """It depends on the values alone, not on their width, unit or encoding, and is fixed for good."""
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        hashes = mix(mix(hashes) + _as_numbers(plain(column)))
    return hashes


def _as_numbers(column: pa.ChunkedArray) -> Hashes:
    kind = column.type
    if pa.types.is_floating(kind):
        return (column.to_numpy().astype(np.float64) + 0.0).view(np.uint64)  # the sum makes 0.0 of -0.0
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.to_numpy().astype(np.uint64)
    if pa.types.is_date(kind):
        return _as_numbers(column.cast(pa.timestamp("ms")))
    if pa.types.is_temporal(kind):
        ticks = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
        return _as_numbers(ticks) * np.uint64(_NANOSECONDS[kind.unit])
    return _hash_bytes((column.cast(pa.string()) if pa.types.is_decimal(kind) else column).cast(pa.large_binary()))


def _hash_bytes(column: pa.ChunkedArray) -> Hashes:
    """Each value's sum, over its bytes, of a hash of the byte and its position."""
    values = column.combine_chunks()
    lengths = pc.binary_length(values).to_numpy()
    stops = np.cumsum(lengths)
    _, offsets, data = values.buffers()
    first = int(np.frombuffer(offsets, np.int64)[values.offset])
    octets = np.frombuffer(data or b"", np.uint8)[first : first + lengths.sum()]
    positions = np.arange(len(octets)) - np.repeat(stops - lengths, lengths)
    sums = np.zeros(len(octets) + 1, np.uint64)
    np.cumsum(mix((positions << 8 | octets).view(np.uint64)), out=sums[1:])
    return sums[stops] - sums[stops - lengths]
