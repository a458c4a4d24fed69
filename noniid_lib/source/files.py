"""A source's files as their footers describe them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from noniid_lib.errors import RequestError, quote
from noniid_lib.source.footer import check_not_encrypted, parquet_reader, reading
from noniid_lib.source.listing import Listed, io_threads
from noniid_lib.source.metadata import without_range_index
from noniid_lib.source.schema import check_names
from noniid_lib.source.spark import with_instants
from noniid_lib.storage.location import Entry
from noniid_lib.threads import in_threads

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of a file. Files that are alike share one."""

    schema: pa.Schema
    leaves: Mapping[tuple[str, ...], list[int]]
    """The numbers of the Parquet columns beneath each stored column, and each field within one."""
    int96: Sequence[int]
    int96_columns: Mapping[str, int]
    """Those of the INT96 leaves that aren't nested, by name."""
    ranges: Mapping[str, range]
    """A named pandas RangeIndex, which is in the schema though not stored."""
    intervals: Sequence[tuple[str, ...]]
    """The paths of INTERVAL leaves, which Arrow takes for plain bytes."""
    utc_times: Sequence[tuple[str, bool]]
    """For each leaf with times of day, its column and whether they are marked as UTC."""


@dataclass(frozen=True, eq=False)
class File:
    entry: Entry
    layout: Layout
    group_rows: Sequence[int]
    constants: Mapping[str, pa.Scalar]
    """The Hive values of columns that the file doesn't store."""
    footer: pq.FileMetaData | None = field(repr=False)

    def __getstate__(self) -> dict[str, Any]:
        # Reading the footer again costs a worker less than receiving it with every piece.
        return self.__dict__ | {"footer": None}

    @property
    def schema(self) -> pa.Schema:
        schema = self.layout.schema
        for name, value in self.constants.items():
            schema = schema.append(pa.field(name, value.type))
        return schema

    def read_footer(self) -> pq.FileMetaData:
        if self.footer is not None:
            return self.footer
        with reading(self.entry) as opened:
            return parquet_reader(opened).metadata

    def check_readable(self, path: Sequence[str]) -> None:
        """Refuse a column or field whose meaning would be lost."""
        if any(leaf[: len(path)] == tuple(path) for leaf in self.layout.intervals):
            raise RequestError(
                f"column {quote('.'.join(path))} of {quote(self.entry.location)} holds an INTERVAL, which would "
                "become plain bytes. Cast it to text or a number, or leave it out with columns."
            )


def read_footers(listed: Sequence[Listed], int96_unit: str = "us") -> list[File]:
    layouts: list[tuple[pq.ParquetSchema, object, Layout]] = []

    def read(entry: Entry) -> File:
        with reading(entry) as opened:
            reader = parquet_reader(opened, coerce_int96_timestamp_unit=int96_unit)
            footer = reader.metadata
            check_not_encrypted(opened, footer, entry)
            stored, notes = footer.schema, footer.metadata
            # Neighbours are nearly always alike, and comparing costs far less than converting.
            layout = next((one for s, n, one in layouts[-4:] if n == notes and s.equals(stored)), None)
            if layout is None:
                layout = _layout(reader, entry)
                if not layout.ranges:
                    layouts.append((stored, notes, layout))
            rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        return File(entry, layout, rows, {}, footer)

    entries, threads = [file.entry for file in listed], io_threads(listed)
    share = -(-len(entries) // (4 * threads))
    runs = [entries[start : start + share] for start in range(0, len(entries), share)]
    files = [file for run in in_threads(lambda run: list(map(read, run)), runs, threads) for file in run]
    return _with_hive_values(files, listed)


def _layout(reader: pq.ParquetReader, entry: Entry) -> Layout:
    schema, ranges = without_range_index(reader.schema_arrow, reader.metadata.num_rows)
    check_names(schema.names, str(entry.location))
    leaves: dict[tuple[str, ...], list[int]] = {}
    for leaf, path in enumerate(reader.column_paths):
        for depth in range(len(path)):
            leaves.setdefault(tuple(path[: depth + 1]), []).append(leaf)
    paths, stored = reader.column_paths, list(reader.metadata.schema)
    int96 = [leaf for leaf, column in enumerate(stored) if column.physical_type == "INT96"]
    intervals = [tuple(paths[leaf]) for leaf, column in enumerate(stored) if column.converted_type == "INTERVAL"]
    logical = zip(paths, (column.logical_type for column in stored), strict=True)
    times = [(path[0], json.loads(kind.to_json())["isAdjustedToUTC"]) for path, kind in logical if kind.type == "TIME"]
    flat = {paths[leaf][0]: leaf for leaf in int96 if len(paths[leaf]) == 1}
    flat = {name: leaf for name, leaf in flat.items() if not pa.types.is_nested(schema.field(name).type)}
    return Layout(with_instants(schema, int96), leaves, int96, flat, ranges, intervals, times)


def _with_hive_values(files: list[File], listed: Sequence[Listed]) -> list[File]:
    """A key is a number only if every value reads back as it was typed, so that 007 stays text."""
    constants: list[dict[str, pa.Scalar]] = [{} for _ in files]
    for key in dict.fromkeys(key for file in listed for key in file.hive):
        values = pl.Series([file.hive.get(key) for file in listed], dtype=pl.String)
        whole = all(map(_WHOLE_NUMBER.fullmatch, values.drop_nulls().unique()))
        array = values.cast(pl.Int64).to_arrow() if whole else values.to_arrow().cast(pa.string())
        for file, its_constants, value in zip(files, constants, array, strict=True):
            if (key,) not in file.layout.leaves and key not in file.layout.ranges:
                its_constants[key] = value
    return [replace(file, constants=its) if its else file for file, its in zip(files, constants, strict=True)]
