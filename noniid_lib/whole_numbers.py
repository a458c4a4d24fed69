"""How whole numbers must be stored for every reader to get them back."""

import pyarrow as pa
import pyarrow.compute as pc

_WIDE = (pa.int64(), pa.uint64())
_WIDEST_RANGE = 2**27
"""fastparquet silently misreads deltas of over 28 bits. They take one bit more than the values' range."""


def suits_deltas(values: pa.Array | pa.ChunkedArray) -> bool:
    """Whether these are whole numbers or times that lie close enough together, in any order."""
    kind = values.type
    if pa.types.is_temporal(kind):
        values = values.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
    elif not pa.types.is_integer(kind):
        return False
    if kind.bit_width <= 16 or values.null_count == len(values):
        return True
    least, most = pc.min_max(values).values()
    scale = 1000 if getattr(kind, "unit", None) == "s" else 1  # Parquet has no seconds
    return bool((most.as_py() - least.as_py()) * scale < _WIDEST_RANGE)


def needing_statistics(schema: pa.Schema) -> list[str]:
    """Without a count of its nulls, pandas reads a column through fastparquet as floats, which lack digits.

    Rows are shuffled, so statistics would let no reader skip any, and other columns go without.
    """
    return [name for name, kind in zip(schema.names, schema.types, strict=True) if kind in _WIDE]
