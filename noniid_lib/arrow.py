"""Taking rows in Arrow, walking its nested types, and passing numbers to and from NumPy.

pyarrow's own calls for the latter import pandas, which can take a second.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from noniid_lib.arrays import Bools, Ints

FieldPath = tuple[str | int, ...]
"""The way from a column down to a value within it: names in structs, and positions in lists and maps."""
Change = Callable[[FieldPath, pa.DataType], pa.DataType]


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
    for at, field in enumerate(table.schema):
        if _nests_fixed_lists(field.type):  # from a slice of such a column, Arrow takes the wrong values
            chunks = [pa.concat_arrays([chunk]) for chunk in table[at].chunks]
            table = table.set_column(at, field, pa.chunked_array(chunks, field.type))
    return pc.take(table, to_arrow(rows), boundscheck=False)


def _nests_fixed_lists(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_fixed_size_list(kind) and pa.types.is_fixed_size_list(kind.value_type):
        return True
    return any(_nests_fixed_lists(part.type) for _, part in inner_fields(kind))


def leaf_types(fields: Iterable[pa.Field]) -> list[tuple[FieldPath, pa.DataType]]:
    """Each leaf column beneath these fields, in Parquet's order and without extension types."""
    return [leaf for field in fields for leaf in _leaf_types(field.type, (field.name,))]


def _leaf_types(kind: pa.DataType, path: FieldPath) -> list[tuple[FieldPath, pa.DataType]]:
    kind = getattr(kind, "storage_type", kind)
    return [leaf for step, part in inner_fields(kind) for leaf in _leaf_types(part.type, (*path, step))] or [
        (path, kind)
    ]


def inner_fields(kind: pa.DataType) -> list[tuple[str | int, pa.Field]]:
    """The fields directly within a type, each with its step in a path."""
    fields = [kind.key_field, kind.item_field] if pa.types.is_map(kind) else map(kind.field, range(kind.num_fields))
    return [(field.name if pa.types.is_struct(kind) else at, field) for at, field in enumerate(fields)]


def leaf_arrays(array: pa.Array, path: FieldPath) -> Iterator[tuple[FieldPath, pa.Array]]:
    """The values of each leaf."""
    array = getattr(array, "storage", array)
    if not pa.types.is_nested(array.type):
        yield path, array
        return
    if pa.types.is_map(array.type):
        children = array.values[array.offsets[0].as_py() : array.offsets[-1].as_py()].flatten()
    else:
        children = array.flatten() if pa.types.is_struct(array.type) else [array.flatten()]
    for (step, _), child in zip(inner_fields(array.type), children, strict=True):
        yield from leaf_arrays(child, (*path, step))


def are_categorical(fields: Iterable[pa.Field]) -> list[bool]:
    """For each leaf column beneath these fields."""
    return [pa.types.is_dictionary(kind) for _, kind in leaf_types(fields)]


def with_leaves(schema: pa.Schema, change: Change) -> pa.Schema:
    """The schema with each leaf's type changed. Those within extension types and list views stay."""
    return pa.schema([f.with_type(_changed(f.type, change, (f.name,))) for f in schema], schema.metadata)


def _changed(kind: pa.DataType, change: Change, path: FieldPath) -> pa.DataType:
    parts = [part.with_type(_changed(part.type, change, (*path, step))) for step, part in inner_fields(kind)]
    return with_inner_fields(kind, parts) if parts else change(path, kind)


def with_inner_fields(kind: pa.DataType, parts: list[pa.Field]) -> pa.DataType:
    """Extension types and list views stay as they are."""
    match kind:
        case pa.StructType():
            return pa.struct(parts)
        case pa.MapType():
            return pa.map_(*parts, kind.keys_sorted)
        case pa.FixedSizeListType():
            return pa.list_(*parts, kind.list_size)
        case pa.ListType():
            return pa.list_(*parts)
        case pa.LargeListType():
            return pa.large_list(*parts)
    return kind


def without_views(schema: pa.Schema) -> pa.Schema:
    """The schema to cast to before `take`, which can't handle string or binary views."""
    return with_leaves(schema, _unviewed_leaf)


def unviewed(kind: pa.DataType) -> pa.DataType:
    return _changed(kind, _unviewed_leaf, ())


def _unviewed_leaf(_: FieldPath, kind: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def plain_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The values, without an extension type, a dictionary or views."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain_values(pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type))
    if pa.types.is_dictionary(kind):
        return plain_values(column.cast(kind.value_type))
    if kind in (pa.string_view(), pa.binary_view()):
        return column.cast(pa.large_string() if kind == pa.string_view() else pa.large_binary())
    return column
