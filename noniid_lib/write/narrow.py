"""Whole numbers in as few bytes as hold them, while rows wait between passes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from noniid_lib.arrays import Ints
from noniid_lib.arrow import to_arrow

_MANY_ROWS = 4096


def narrowed(table: pa.Table) -> tuple[pa.Table, Ints]:
    """The table without names or metadata, and what was subtracted from each column."""
    columns, bases = table.columns, np.zeros(table.num_columns, np.int64)
    for at, column in enumerate(columns if table.num_rows >= _MANY_ROWS else ()):
        if not pa.types.is_signed_integer(column.type) or column.null_count == len(column):
            continue
        least, most = pc.min_max(column).values()
        low, high = least.as_py(), most.as_py()
        kind = np.min_scalar_type(high - low)
        if kind.itemsize < column.type.byte_width:
            if low < 0 or high > np.iinfo(kind).max:
                column, bases[at] = pc.subtract(column, least), low
            columns[at] = column.cast(pa.from_numpy_dtype(kind), safe=False)
    return pa.Table.from_arrays(columns, list(map(str, range(len(columns))))), bases


def widened(parts: Sequence[pa.Table], bases: Ints, kinds: Sequence[pa.DataType]) -> list[pa.ChunkedArray]:
    """The columns of narrowed tables, joined. `bases` has a row for each table."""
    columns, rows = pa.concat_tables(parts, promote_options="permissive").columns, [len(part) for part in parts]
    for at, kind in enumerate(kinds):
        if columns[at].type != kind:
            columns[at] = columns[at].combine_chunks().cast(kind)
    for at in np.flatnonzero(bases.any(axis=0)).tolist():
        columns[at] = pc.add(columns[at], to_arrow(bases[:, at].astype(f"i{kinds[at].byte_width}").repeat(rows)))
    return columns
