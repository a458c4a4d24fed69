"""Other libraries' tables and arrays, converted only as far as they are used."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from noniid_lib.errors import RequestError, printable, quote
from noniid_lib.source.metadata.entries import media_columns, without_range_index
from noniid_lib.source.series import as_series, field_series


class MemoryTable(ABC):
    """One split's table."""

    names: Sequence[str]
    rows: int
    media: Sequence[str] = ()
    """The columns whose values may be paths of files, to be embedded when they are published."""

    @abstractmethod
    def arrow(self, columns: Sequence[str]) -> pa.Table: ...

    def series(self, path: Sequence[str]) -> pl.Series:
        return field_series(path, self.arrow(path[:1]).column(0))

    def schema_of(self, column: str) -> pa.Schema:
        return self.arrow([column]).schema


def memory_table(data: Any, label: str) -> MemoryTable:
    """Take a table of any known kind. A bare array becomes one column with the label's name."""
    if isinstance(data, pl.DataFrame):
        return _Polars(data)
    if isinstance(data, pl.LazyFrame):
        return _Lazy(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return _Arrow(data if isinstance(data, pa.Table) else pa.Table.from_batches([data]))
    if _is_a(data, "pandas", "DataFrame"):
        return _Pandas(data)
    if _is_a(data, "datasets", "Dataset"):
        # A selection or shuffle is only a list of indices, which has no public accessor.
        dataset = _Arrow(data.data.table, None if data._indices is None else data._indices.column(0))
        dataset.media = media_columns(data.features.arrow_schema)
        return dataset
    if isinstance(data, pl.Series):
        return _Polars(data.alias(label).to_frame())
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return _Arrow(pa.Table.from_arrays([data], [label]))
    if _is_a(data, "pandas", "Series"):
        return _Pandas(data.reset_index(drop=True).to_frame(label))
    if isinstance(data, pa.RecordBatchReader):
        return _Arrow(data.read_all())
    return _Polars(_labels(data, label).to_frame())


def _is_a(data: object, module: str, name: str) -> bool:
    """An object of a library that was never imported can't exist."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _labels(data: Any, name: str) -> pl.Series:
    if _is_a(data, "torch", "Tensor"):
        data = data.detach().cpu()
    if isinstance(data, str | bytes | Mapping) or not (isinstance(data, Sequence) or hasattr(data, "__array__")):
        raise RequestError(
            f"can't partition a {type(data).__name__}. Give a polars, Arrow or pandas table, a Hugging Face "
            "Dataset or an array of labels. For files, use noniid_lib.run."
        )
    if not isinstance(data, Sequence) or (len(data) and hasattr(data[0], "__array__")):
        array = data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
        if array.ndim != 1 and array.shape[1:] != (1,):
            raise RequestError(
                f"labels need one value a row, but this array has shape {array.shape}. "
                "For one-hot rows, give labels.argmax(axis=1)."
            )
        if array.dtype.kind in "biuf" and not np.ma.is_masked(array):
            return pl.Series(name, np.array(array.ravel(), array.dtype.newbyteorder("=")))
        data = array.ravel() if array.dtype.kind in "Mm" else array.ravel().tolist()
    with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        series = pl.Series(name, data)
        if not series.dtype.is_float() or int not in set(map(type, data)):  # polars rounds large ones
            return series
    with _converting():  # slower, but it takes NaN among text for null, and whole numbers beside floats
        return as_series(name, pa.chunked_array([pa.array(data, from_pandas=True)]))


@contextmanager
def _converting() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError) as error:
        raise RequestError(
            f"a column's values must be of one type that Arrow has: {printable(str(error)[:400])}"
        ) from None


class _Polars(MemoryTable):
    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame.clone()
        self.names, self.rows = frame.columns, frame.height

    def _having(self, columns: Sequence[str]) -> pl.DataFrame:
        return self._frame

    def arrow(self, columns: Sequence[str]) -> pa.Table:
        return _to_arrow(self._having(columns)[list(columns)])

    def series(self, path: Sequence[str]) -> pl.Series:
        series = self._having(path[:1]).get_column(path[0])
        for name in path[1:]:
            series = series.struct.field(name)
        return series

    def schema_of(self, column: str) -> pa.Schema:
        return _to_arrow(self.series([column]).clear().to_frame()).schema


class _Lazy(_Polars):
    def __init__(self, query: pl.LazyFrame) -> None:
        self._query, self._frame = query, pl.DataFrame()
        self.names, self.rows = query.collect_schema().names(), query.select(pl.len()).collect().item()

    def _having(self, columns: Sequence[str]) -> pl.DataFrame:
        """Collect these columns along with those seen before, which show whether the rows still line up."""
        seen = self._frame.columns
        if new := [name for name in columns if name not in seen]:
            frame = self._query.select(pl.selectors.by_name([*seen, *new])).collect()
            if frame.height != self.rows or (seen and not frame[seen].equals(self._frame)):
                raise RequestError(
                    "the lazy frame gives other rows, or another order, each time it runs. Collect it first."
                )
            self._frame = frame
        return self._frame


def _to_arrow(frame: pl.DataFrame) -> pa.Table:
    for name, kind in frame.schema.items():
        if kind in (pl.Object, pl.Int128, pl.UInt128):
            raise RequestError(f"column {quote(name)} is of type {kind}, which Arrow lacks. Cast it first.")
    return frame.to_arrow()


class _Arrow(MemoryTable):
    def __init__(self, table: pa.Table, indices: pa.ChunkedArray | None = None) -> None:
        schema, ranges = without_range_index(table.schema, len(table))
        for name, values in ranges.items():
            table = table.append_column(name, pl.Series(values, dtype=pl.Int64).to_arrow())
        self._table, self._indices = table.replace_schema_metadata(schema.metadata), indices
        self.names, self.rows = table.column_names, len(table if indices is None else indices)

    def arrow(self, columns: Sequence[str]) -> pa.Table:
        table = self._table.select(columns)
        if self._indices is None:
            return table
        if table.nbytes < 2**30:
            return table.take(self._indices)
        return gathered(table, np.asarray(as_series("row", self._indices).to_numpy(), np.int64))

    def schema_of(self, column: str) -> pa.Schema:
        return self._table.select([column]).schema


def gathered(table: pa.Table, rows: np.ndarray[Any, Any]) -> pa.Table:
    """Table.take first joins a column's chunks, which fails past 2 GB. This takes from each chunk apart."""
    batches = table.to_batches()
    starts = np.cumsum([0, *map(len, batches)])
    step = max(1, 2**28 * len(table) // table.nbytes)
    parts = []
    for start in range(0, len(rows), step):
        order = np.argsort(rows[start : start + step])
        ascending = rows[start : start + step][order]
        each = np.split(ascending, np.searchsorted(ascending, starts[1:-1]))
        taken = [batch.take(its - first) for batch, its, first in zip(batches, each, starts, strict=False)]
        parts.append(pa.Table.from_batches(taken, table.schema).take(np.argsort(order)))
    return pa.concat_tables(parts)


class _Pandas(MemoryTable):
    def __init__(self, frame: Any) -> None:
        self._frame = frame.copy(deep=False)
        self._frame.columns = [str(name) for name in frame.columns]
        self._index = [name for name in frame.index.names if isinstance(name, str) and name not in frame.columns]
        self.names, self.rows = [*self._frame.columns, *self._index], len(frame)
        self._converted: dict[str, pa.Table] = {}

    def arrow(self, columns: Sequence[str]) -> pa.Table:
        if len(columns) < len(self.names):
            return pa.Table.from_arrays([self._column(name).column(0) for name in columns], list(columns))
        with _converting():
            return pa.Table.from_pandas(self._frame, preserve_index=bool(self._index))

    def series(self, path: Sequence[str]) -> pl.Series:
        return field_series(path, self._column(path[0]).column(0))

    def schema_of(self, column: str) -> pa.Schema:
        return self._column(column).schema

    def _column(self, name: str) -> pa.Table:
        if name not in self._converted:
            values = self._frame.index.get_level_values(name) if name in self._index else self._frame[name]
            with _converting():
                self._converted[name] = pa.Table.from_arrays([pa.array(values, from_pandas=True)], [name])
        return self._converted[name]
