"""What the writer is asked to move, and the files that it will go into."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from noniid_lib.arrays import Ints, run_offsets, run_starts
from noniid_lib.places import Places
from noniid_lib.randomness import scramble
from noniid_lib.source.base import Source

FILE_BYTES = 64 * 2**20
"""A shard that would take more memory than this is cut into several files."""


def shuffle_keys(rank: Ints, seed: int) -> NDArray[np.uint32]:
    """A shard's rows are sorted by these. They are all different, and owe nothing to NumPy's streams."""
    return scramble(rank, seed, "shard order")


@dataclass(frozen=True, eq=False)
class Placed:
    """Consecutive rows of the source, and where they go."""

    start: int
    places: Places
    rank: Ints | None
    """Each row's position in the order of the ids, if there are ids."""
    seed: int

    def between(self, start: int, stop: int) -> Placed:
        rows = slice(start - self.start, stop - self.start)
        return Placed(start, self.places[rows], None if self.rank is None else self.rank[rows], self.seed)

    def numbers(self, kind: type[np.signedinteger] = np.int64) -> Ints:
        return np.arange(self.start, self.start + len(self.places), dtype=kind)

    def ranks(self) -> Ints:
        """Without ids, the source's own order serves."""
        return self.numbers(np.int32) if self.rank is None else self.rank


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of the shards."""

    source: tuple[str, ...]
    of_device: list[list[str]] | None = None
    """Under the vertical scheme, each device's columns, the row key among them."""
    row_key: str | None = None
    """The name of a column of row numbers to add."""


@dataclass(frozen=True, eq=False)
class Cargo:
    source: Source
    columns: Columns
    placed: Placed
    shard_rows: Ints
    """Splits × devices."""

    @cached_property
    def row_bytes(self) -> int:
        """An estimate of a row in memory, with the key that it is sorted by."""
        sizes = self.source.column_bytes()
        return sum(sizes[name] for name in self.columns.source) // self.source.rows + 8

    @property
    def resident_bytes(self) -> int:
        """Each row's place and class stay in memory."""
        return self.placed.places.resident_bytes + self.source.rows


@dataclass(frozen=True, eq=False)
class Files:
    """The files of all shards, numbered in the order of split, device and part."""

    devices: int
    first: Ints
    """The number of each shard's first file, and then the number of files."""
    shard: Ints
    part: Ints
    bytes: Ints
    """An estimate of each file's size in memory."""
    seed: int

    @classmethod
    def plan(cls, shard_rows: Ints, row_bytes: int, seed: int) -> Files:
        """It depends on the data alone, so that the budget and the executor never change a version."""
        rows = shard_rows.ravel()
        parts = np.minimum(-(-rows * row_bytes // FILE_BYTES), rows)
        shard = np.repeat(np.arange(len(rows)), parts)
        sizes = rows[shard] * row_bytes // parts[shard]
        return cls(shard_rows.shape[1], run_starts(parts), shard, run_offsets(parts), sizes, seed)

    def of_rows(self, shard: Ints, rank: Ints) -> Ints:
        """Each row's file. A shard's parts take equal ranges of the shuffle keys."""
        first = self.first[shard]
        if not self.part.any():
            return first
        return first + ((self.first[shard + 1] - first) * shuffle_keys(rank, self.seed) >> 32)
