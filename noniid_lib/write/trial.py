"""Finding out from the source's first rows how all should travel and be stored."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from noniid_lib.arrow import take
from noniid_lib.randomness import scramble
from noniid_lib.source.base import Piece
from noniid_lib.source.metadata import with_true_metadata
from noniid_lib.source.shard_footer import ShardFooter
from noniid_lib.write.cargo import Cargo, Columns, Placed
from noniid_lib.write.encoding import Encoding
from noniid_lib.write.scatter import joined, with_added_columns
from noniid_lib.write.transit import in_transit, transit_schema

_SAMPLE_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class Form:
    transit: pa.Schema
    declared: pa.Schema | None
    """The shards' schema, if rows travel in another."""
    encoding: Encoding


@dataclass(frozen=True, eq=False)
class Trial:
    piece: Piece
    placed: Placed
    """The rows to draw from."""
    rows: int
    """As many as a typical file has."""
    columns: Columns
    footer: ShardFooter

    @classmethod
    def of(cls, cargo: Cargo) -> Trial:
        sizes = cargo.shard_rows.astype(float)
        rows = max(min(int((sizes**2).sum() / sizes.sum()), _SAMPLE_BYTES // cargo.row_bytes), 1)
        pool = max(min(8 * rows, 2 * _SAMPLE_BYTES // cargo.row_bytes), 1)
        piece = next(cargo.source.pieces(pool))
        placed = cargo.placed.between(0, min(pool, piece.rows))
        return cls(piece, placed, rows, cargo.columns, cargo.source.shard_footer(cargo.columns.source))

    def form(self) -> Form:
        pool = len(self.placed.places)
        table = next(joined(self.piece.read(self.columns.source, pool), pool)).slice(0, pool)
        table = with_added_columns(table, self.placed, self.columns)
        moving = in_transit(table, transit_schema(table))
        sample = take(moving, np.argsort(scramble(np.arange(pool), 0, "sample"))[: self.rows])
        declared = with_true_metadata(self.footer.with_calendar(table.schema))
        recorded_anew = declared.metadata != table.schema.metadata or (self.columns.of_device and declared.metadata)
        encoding = replace(Encoding.suited_to(sample), logical_types=self.footer.logical_types)
        differs = recorded_anew or moving is not table
        return Form(_as_sent(moving.schema), _as_sent(declared) if differs else None, encoding)


def _as_sent(schema: pa.Schema) -> pa.Schema:
    """On its way to a worker, a map's inner struct is renamed. A local run must store the same name."""
    sent = pa.ipc.read_schema(schema.serialize())
    return sent if sent.equals(schema) else schema
