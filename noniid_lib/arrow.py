"""Taking rows in Arrow, and passing numbers to and from NumPy.

pyarrow's own calls for the latter import pandas, which can take a second.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from noniid_lib.arrays import Bools, Ints


def to_arrow(values: NDArray[Any], valid: Bools | None = None) -> pa.Array:
    """Numbers as an Arrow array, without a copy, and null where they aren't valid."""
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """A numeric column without nulls."""
    return np.from_dlpack(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)


def take(table: pa.Table, rows: Ints) -> pa.Table:
    """These rows, which must be in range."""
    return pc.take(table, to_arrow(rows), boundscheck=False)


def are_categorical(fields: Iterable[pa.Field]) -> list[bool]:
    """For each leaf column beneath these fields."""
    flags = []
    for field in fields:
        kind = getattr(field.type, "storage_type", field.type)
        flags += are_categorical(map(kind.field, range(kind.num_fields))) or [pa.types.is_dictionary(kind)]
    return flags


def without_views(schema: pa.Schema) -> pa.Schema:
    """The schema to cast to before `take`, which can't handle string or binary views."""
    return pa.schema(map(_unviewed_field, schema), schema.metadata)


def _unviewed_field(field: pa.Field) -> pa.Field:
    return field.with_type(unviewed(field.type))


def unviewed(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return pa.large_string() if pa.types.is_string_view(kind) else pa.large_binary()
    match kind:
        case pa.StructType():
            return pa.struct(map(_unviewed_field, kind))
        case pa.MapType():
            return pa.map_(_unviewed_field(kind.key_field), _unviewed_field(kind.item_field), kind.keys_sorted)
        case pa.FixedSizeListType():
            return pa.list_(_unviewed_field(kind.value_field), kind.list_size)
        case pa.ListType():
            return pa.list_(_unviewed_field(kind.value_field))
        case pa.LargeListType():
            return pa.large_list(_unviewed_field(kind.value_field))
    return kind
