"""How large a source's columns are, from a sample of its row groups."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

import pyarrow as pa

from noniid_lib.source.files import File
from noniid_lib.source.pieces import Span, row_groups

_SAMPLED_CHUNKS = 4_000
_PROBED_GROUPS = 3
_PROBED_ROWS = 16


def measure(files: Sequence[File], schema: pa.Schema) -> dict[str, int]:
    groups = row_groups(files)
    sample = groups[:: max(1, min(len(groups) // _PROBED_GROUPS, len(groups) * len(schema) // _SAMPLED_CHUNKS))]
    fixed = {field.name: _width(field.type) for field in schema}
    encoded, varying = Counter[str](), [name for name, width in fixed.items() if width is None]
    for span, name in product(sample, varying):
        encoded[name] += span.file.encoded_bytes(span.groups.start, span.file.layout.leaves.get((name,), ()))
    rows = sum(sum(file.group_rows) for file in files)
    scale = rows / sum(span.rows for span in sample)
    probed = _probe(sample[:: -(-len(sample) // _PROBED_GROUPS)], varying)
    return {
        name: round(rows * width if width else max(encoded[name] * scale, rows * probed.get(name, 16)))
        for name, width in fixed.items()
    }


def _width(kind: pa.DataType) -> float | None:
    try:
        return None if pa.types.is_nested(kind) else kind.bit_width / 8
    except ValueError:
        return None


def _probe(groups: Sequence[Span], names: Sequence[str]) -> dict[str, float]:
    """Bytes a row in the first few rows: a footer doesn't say how long dictionary-encoded values are."""
    size, rows = Counter[str](), Counter[str]()
    for span in groups:
        if leaves := [leaf for name in names for leaf in span.file.layout.leaves.get((name,), ())]:
            batch = span.head(leaves, _PROBED_ROWS)
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                size[name] += column.nbytes
                rows[name] += len(batch)
    return {name: size[name] / rows[name] for name in size}
