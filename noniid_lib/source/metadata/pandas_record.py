"""pandas' record of a file's columns and index, which pyarrow and fastparquet both trust."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

PANDAS = b"pandas"

_NULLABLE = {"bool": "boolean"} | {
    f"{sign.lower()}int{bits}": f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)
}


def described(name: str, pandas_type: str, numpy_type: str, metadata: Any = None) -> dict[str, Any]:
    types = {"pandas_type": pandas_type, "numpy_type": numpy_type}
    return {"name": name, "field_name": name, **types, "metadata": metadata}


def joined_pandas(records: Sequence[Any]) -> dict[str, Any] | None:
    """The first file's record, less the columns on which the files differ. A column in any file's index stays in it."""
    if not all(map(_is_record, records)):
        return None
    found: dict[str, list[Any]] = {}
    for record in records:
        for column in record["columns"]:
            found.setdefault(_field_name(column), []).append(column)
    columns = {
        name: same[0] if len(same) == len(records) else _with_nulls(same[0])
        for name, same in found.items()
        if len({(str(column.get("pandas_type")), str(column.get("numpy_type"))) for column in same}) == 1
    }
    index = list(dict.fromkeys(name for one in records for name in one["index_columns"] if isinstance(name, str)))
    columns |= {name: described(name, "object", "object") for name in index if name not in columns}
    return records[0] | {"columns": list(columns.values()), "index_columns": index}


def _with_nulls(column: dict[str, Any]) -> dict[str, Any]:
    """Given nulls in a NumPy integer column, pyarrow rounds it to floats, and fastparquet fails."""
    nullable = column.get("pandas_type") != "categorical" and _NULLABLE.get(str(column.get("numpy_type")))
    return column | {"numpy_type": nullable} if nullable else column


def with_categories(record: Any, categoricals: Mapping[str, tuple[int, bool]]) -> Any:
    """The record with these columns' number of categories, and whether they are ordered."""
    if not _is_record(record):
        return record
    columns = []
    for column in record["columns"]:
        if column.get("pandas_type") == "categorical" and (found := categoricals.get(_field_name(column))):
            column = column | {"metadata": {"num_categories": found[0], "ordered": found[1]}}
        columns.append(column)
    return record | {"columns": columns}


def true_pandas(record: Any, schema: pa.Schema) -> Any:
    """The record for just these columns, and for the partition key that a reader adds to them."""
    if not _is_record(record):
        return record
    names = set(schema.names)
    index = [name for name in record.get("index_columns", ()) if isinstance(name, str) and name in names]
    columns = {name: column for column in record["columns"] if (name := _field_name(column)) in names}
    match record.get("column_indexes") or None:
        case None | [{"pandas_type": "unicode" | "string"}]:
            pass
        case _:  # readers would parse every name, the partition key's too, as a number, time or tuple
            record = record | {"column_indexes": []}
            columns = {name: one if name in index else one | {"name": name} for name, one in columns.items()}
    for field in schema:
        known, kind = columns.get(field.name, {}), field.type
        # fastparquet would take a plain column's dictionary, which is in no order, for its categories.
        decoded = known.get("pandas_type") == "categorical" and not pa.types.is_dictionary(kind)
        label = {"name": known.get("name", field.name)}
        if pa.types.is_timestamp(kind) and (decoded or not known):  # fastparquet needs these described
            types = "datetimetz" if kind.tz else "datetime", f"datetime64[{kind.unit}]"
            columns[field.name] = described(field.name, *types, kind.tz and {"timezone": kind.tz}) | label
        elif decoded:
            columns[field.name] = described(field.name, "object", "object") | label
    return record | {"index_columns": index, "columns": list(columns.values())}


def _is_record(record: Any) -> bool:
    match record:
        case {"columns": list(columns), "index_columns": list()}:
            return all(isinstance(column, dict) for column in columns)
    return False


def _field_name(column: Mapping[str, Any]) -> str:
    return str(column.get("field_name", column.get("name")))
