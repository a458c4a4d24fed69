"""Each shard's positions in the source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from noniid_lib.arrays import Ints, count_by, run_starts, stable_order
from noniid_lib.errors import RequestError
from noniid_lib.lake.version import Version
from noniid_lib.pipeline.tables import read_places
from noniid_lib.write.cargo import Placed, shuffle_keys


@dataclass(frozen=True, eq=False)
class RowIndex:
    order: Ints
    """Rows sorted by shard, with dropped rows first."""
    starts: Ints
    width: int
    """Shards in a split. Under the vertical scheme it is 1, as all devices hold the same rows."""
    splits: Mapping[str, tuple[int, int]]
    """Each split's number, and the first row of the source that it came from."""

    @classmethod
    def of(cls, placed: Placed, width: int, source_rows: Mapping[str, int]) -> RowIndex:
        names, shard = placed.places.splits, np.maximum(placed.places.shards(width), -1) + 1
        order = stable_order(shard.astype(np.int64) << 32 | shuffle_keys(placed.ranks(), placed.seed))
        firsts = dict(zip(source_rows, run_starts(np.array([*source_rows.values()])).tolist(), strict=False))
        splits = {name: (number, firsts.get(name, 0)) for number, name in enumerate(names)}
        return cls(order, run_starts(count_by(shard, len(names) * width + 1)), width, splits)

    def rows(self, device: int | None, split: str) -> Ints:
        number, first = self.splits[split]
        shard = number * self.width + int(device or 0) % self.width + 1
        return self.order[self.starts[shard] : self.starts[shard + 1]] - np.int64(first)


def read_index(version: Version) -> RowIndex:
    """An assignment holds no ids, so under id_column a shard's rows come in another order than in its files."""
    manifest = version.manifest
    if any(note.kind == "crossed" for note in manifest.notes):
        raise RequestError(
            f"a split of version {version.id} holds rows of several sources, so it has no positions in one. Read "
            "assignment.parquet, whose rows are train's and then the other sources' by name."
        )
    placed = Placed(0, read_places(version), None, manifest.recipe["seed"])
    return RowIndex.of(placed, 1 if manifest.device_columns else manifest.devices, manifest.source_rows)
