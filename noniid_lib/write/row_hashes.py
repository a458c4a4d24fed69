"""A hash of each row's values, for every Arrow type that Parquet stores.

polars' own hash of rows takes nested categoricals by their codes, and lacks several types.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from noniid_lib.arrow import to_arrow, to_numpy
from noniid_lib.randomness import Hashes

_BATCH_BYTES = 4 * 2**20
"""Each item of a list takes several hashes' worth of memory, however small it is."""


def hash_rows(table: pa.Table) -> Hashes:
    """Comparable within one process, between tables of the same types."""
    batches = table.to_batches(max(len(table) * _BATCH_BYTES // max(table.nbytes, 1), 1))
    return np.concatenate([np.zeros(0, np.uint64), *(_together(batch.columns, len(batch)) for batch in batches)])


def _together(arrays: Iterable[pa.Array], rows: int) -> Hashes:
    hashes = np.ones(rows, np.uint64)
    for array in arrays:
        hashes = _mixed(hashes + _values(array))
    return hashes


def _mixed(numbers: Hashes) -> Hashes:
    return pl.Series(to_arrow(numbers)).hash().to_numpy()


def _values(array: pa.Array) -> Hashes:
    """Zero for a null."""
    kind = array.type
    if array.null_count == len(array):
        return np.zeros(len(array), np.uint64)
    if isinstance(kind, pa.BaseExtensionType):
        return _values(array.storage)
    if pa.types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if pa.types.is_struct(kind):
        hashes = _together(array.flatten(), len(array))
    elif pa.types.is_nested(kind):
        hashes = _lists(array)
    else:
        if pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
            array = array.view({4: pa.int32(), 8: pa.int64()}.get(kind.byte_width, pa.binary(kind.byte_width)))
        hashes = pl.Series(array).hash().to_numpy()
    return hashes * to_numpy(array.is_valid().cast(pa.uint8())) if array.null_count else hashes


def _lists(array: pa.Array) -> Hashes:
    if pa.types.is_map(array.type):
        offsets = to_numpy(array.offsets)
        items, lengths = array.values[offsets[0] : offsets[-1]], np.diff(offsets)
    else:
        items, lengths = array.flatten(), pl.Series(pc.list_value_length(array)).fill_null(0).to_numpy()
    stops = np.cumsum(lengths, dtype=np.int64)
    places = np.arange(len(items)) - np.repeat(stops - lengths, lengths)
    sums = np.zeros(len(items) + 1, np.uint64)
    np.cumsum(_mixed(_values(items) + places.view(np.uint64)), out=sums[1:])
    return _mixed(sums[stops] - sums[stops - lengths] + lengths.astype(np.uint64) + np.uint64(1))
