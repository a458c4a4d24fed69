"""One schema for files that differ, and bringing their rows into it."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pyarrow as pa

from noniid_lib.arrow import Path, inner_fields, leaf_types, unviewed, with_inner_fields, with_leaves
from noniid_lib.errors import RequestError, listing, printable, quote
from noniid_lib.source.metadata import agreed, joined_metadata

_MOST_DIGITS = 38
"""Beyond this DuckDB rounds decimals to floats, and polars and Spark fail."""


def check_names(names: Sequence[str], where: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise RequestError(f"{quote(where)} has several columns named {listing(repeated)}. Rename them.")


def joined_schema(schemas: Mapping[str, pa.Schema]) -> pa.Schema:
    """Every column of these files, each in a type that holds all its values, whichever file comes first."""
    if len(schemas) == 1:
        return next(iter(schemas.values()))
    columns: dict[str, dict[str, pa.Field]] = {}
    for where, schema in sorted(schemas.items(), key=lambda item: (-len(item[1]), item[1].names)):
        for field in schema:
            columns.setdefault(field.name, {})[where] = field
    fields = [_joined_field(found, everywhere=len(found) == len(schemas)) for found in columns.values()]
    return pa.schema(fields, joined_metadata(schemas) or None)


def _joined_field(found: Mapping[str, pa.Field], everywhere: bool) -> pa.Field:
    (first, joined), *rest = found.items()
    for where, field in rest:
        if field.equals(joined):
            continue
        pair = [joined, field]
        if joined.type != field.type and pa.null() not in (joined.type, field.type):
            both_dictionaries = all(pa.types.is_dictionary(one.type) for one in pair)
            same_order = both_dictionaries and joined.type.ordered == field.type.ordered
            pair = pair if same_order else [one.with_type(_plain(one.type)) for one in pair]
        try:
            joined = pa.unify_schemas([pa.schema([one]) for one in pair], promote_options="permissive")[0]
            if any(_decimals(one).keys() - _decimals(joined).keys() for one in pair):
                raise pa.ArrowTypeError("Arrow would round decimals to floats, even in a safe cast")
        except pa.ArrowException:
            raise RequestError(
                f"column {quote(field.name)} is {printable(str(field.type))} in {quote(where)} but "
                f"{printable(str(found[first].type))} in {quote(first)}. Rewrite one so that they agree."
            ) from None
        first = where if joined.type == field.type else first
    joined = _within_38_digits(joined, list(found.values()))
    return _with_agreed_metadata(joined, list(found.values())).with_nullable(joined.nullable or not everywhere)


def _with_agreed_metadata(joined: pa.Field, fields: Sequence[pa.Field]) -> pa.Field:
    """At every depth: polars would turn the values that one file's list of categories lacks into nulls."""
    each = [dict(inner_fields(field.type)) for field in fields]
    inner = [
        _with_agreed_metadata(part, [its[step] for its in each if step in its] or [part])
        for step, part in inner_fields(joined.type)
    ]
    metadata = agreed([field.metadata for field in fields])
    return pa.field(joined.name, with_inner_fields(joined.type, inner), joined.nullable, metadata or None)


def _decimals(field: pa.Field) -> dict[Path, int]:
    """The precision of each decimal within a column."""
    return {path: kind.precision for path, kind in leaf_types([field]) if pa.types.is_decimal(kind)}


def _within_38_digits(joined: pa.Field, fields: Sequence[pa.Field]) -> pa.Field:
    """Decimals pass the limit only where a file's own do. A value that then doesn't fit is refused as it is read."""

    def too_wide(field: pa.Field) -> set[Path]:
        return {path for path, digits in _decimals(field).items() if digits > _MOST_DIGITS}

    def capped(path: Path, kind: pa.DataType) -> pa.DataType:
        return pa.decimal128(_MOST_DIGITS, kind.scale) if path in paths else kind

    paths = too_wide(joined).difference(*map(too_wide, fields))
    return with_leaves(pa.schema([joined]), capped)[0] if paths else joined


def _plain(kind: pa.DataType) -> pa.DataType:
    return unviewed(kind.value_type if pa.types.is_dictionary(kind) else kind)


def projected(schema: pa.Schema, columns: Sequence[str]) -> pa.Schema:
    return pa.schema([schema.field(name) for name in columns], schema.metadata)


def conformed(arrays: Mapping[str, pa.Array], rows: int, schema: pa.Schema, where: object) -> pa.Table:
    """These columns as a table of the schema, with nulls for those that are missing."""
    columns = []
    for field in schema:
        array = arrays[field.name] if field.name in arrays else pa.nulls(rows, field.type)
        try:
            columns.append(array if array.type == field.type else array.cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
            raise RequestError(
                f"column {quote(field.name)} of {quote(where)} has values that don't fit "
                f"{printable(str(field.type))}, the type that the other files need. Rewrite it so that they agree."
            ) from None
    return pa.Table.from_arrays(columns, schema=schema)
