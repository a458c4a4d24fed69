"""An assignment in the making."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from noniid_lib.arrays import Bools, Ints, code_type
from noniid_lib.assign.census import Census
from noniid_lib.assign.proportions import Proportions
from noniid_lib.counts.table import Table
from noniid_lib.errors import InfeasibleError
from noniid_lib.notes import Note
from noniid_lib.places import NOWHERE, UNSEEN, Places, Rows
from noniid_lib.randomness import stream
from noniid_lib.settings import amount_of


@dataclass(eq=False)
class Draft:
    """The one value that assignment changes as it goes: devices first, then splits, then folds."""

    census: Census
    devices: int
    places: Places
    pinned: list[Table]
    """Each split's count table of the rows that were settled before."""
    fed: Bools
    """The devices that the train source feeds: all, but for owners found only in another source."""
    unseen: Bools
    new: Table
    """The count table of the train source's other rows, once they have a device."""
    min_per_class: int = 0
    allowed: Table | None = None
    """Its stored cells are those that min_per_class applies to."""
    proportions: Proportions | None = None
    owners: pl.DataFrame | None = None
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def start(cls, census: Census, devices: int, fed: Bools | None = None) -> Draft:
        fed = np.ones(devices, bool) if fed is None else fed
        unseen = _choose_unseen(census, fed)
        if census.pins and census.settled and (split := census.splits.number(UNSEEN)):
            census = replace(census, settled=_matching_unseen(census, census.settled, unseen, split))
        # Every row is either settled or about to be put, so these take no memory until then.
        rows, fold = len(census.keys), np.full(len(census.keys), NOWHERE, np.int8) if census.splits.folds else None
        places = Places(census.splits.names, np.empty(rows, code_type(devices)), np.zeros(rows, np.int8), fold)
        if census.settled is not None:
            places[:] = census.settled
        return cls(census, devices, places, census.pinned(devices), fed, unseen, Table.empty(devices, census.columns))

    def put(self, rows: Rows, source: int, device: Ints) -> None:
        """Give rows their device, and the split that their source is named for."""
        split = np.int8(self.census.splits.of_source[source])
        self.places.device[rows] = device
        if device.min(initial=0) == NOWHERE:
            self.places.split[rows] = np.where(device == NOWHERE, np.int8(NOWHERE), split)
        elif split or self.census.settled is not None:
            self.places.split[rows] = split

    def members(self, split: int) -> Bools:
        """The devices that belong to a split."""
        splits = self.census.splits
        if split == splits.number(UNSEEN):
            return self.unseen
        return self.fed & ~self.unseen if split in splits.primary else np.ones(self.devices, bool)

    def floored_cells(self) -> Table:
        """The cells of the plan that min_per_class applies to."""
        if self.allowed is None or not self.min_per_class:
            return Table.empty(self.devices, self.census.columns)
        cells = self.allowed
        return cells.where(self.members(0)[cells.device] & (cells.label < cells.classes - 1) & (cells.value > 0))

    def missing_in(self, split: int) -> list[Ints]:
        """The rows that each device still needs in a split: for the firm floors, and then for all."""
        splits, held = self.census.splits, self.pinned[split].device_totals()
        floors = (splits.firm_floor(split), splits.floors[split])
        return [np.maximum(floor - held, 0) * self.members(split) for floor in floors]

    def missing(self, source: int) -> list[Ints]:
        """The same, over all splits that a source feeds."""
        return list(np.sum([self.missing_in(split) for split in self.census.splits.fed_by(source)], axis=0))


def _choose_unseen(census: Census, fed: Bools) -> Bools:
    """The devices held out from training. Those that have had rows in a parent stay as they were."""
    unseen, amount = np.zeros(len(fed), bool), census.method.holdout_devices
    if not amount:
        return unseen
    wanted, candidates = amount_of(amount, int(fed.sum())), np.flatnonzero(fed)
    if census.pins and census.settled and (rows := census.pins.parent.rows) is not None:
        rows = rows.filter(pl.col("device") >= 0)
        unseen[rows.filter(split=census.splits.number(UNSEEN))["device"].unique().to_numpy()] = True
        used = rows.filter(pl.col("split").is_in(census.splits.primary))["device"].unique().to_numpy()
        arriving = census.settled.device[np.isin(census.settled.split, [0, *census.splits.holdout])]
        candidates = np.setdiff1d(candidates, np.union1d(used, arriving))
    elif wanted >= len(candidates):
        raise InfeasibleError(
            f"holdout_devices takes {wanted:,} of the {len(candidates):,} devices, leaving none to train. Lower it."
        )
    order = stream(census.method.seed, "unseen").permutation(candidates)
    order = order[np.argsort(~np.isin(order, census.heritage.unseen if census.heritage else ()), kind="stable")]
    unseen[order[: max(wanted - int(unseen.sum()), 0)]] = True
    return unseen


def _matching_unseen(census: Census, settled: Places, unseen: Bools, split: int) -> Places:
    """A known row that its source or owner has brought to an unseen device is unseen. One taken off it is as new."""
    own = (census.keys.origin == 0) & (settled.device >= 0)
    on_unseen, settled = own & unseen[settled.device], settled.copy()
    settled.clear((settled.split == split) & ~on_unseen)
    settled.move(on_unseen, split)
    return settled
