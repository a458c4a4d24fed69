"""The count step: settle the rows that no scheme decides, and count the classes of the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from noniid_lib.arrays import Bools, Ints, count_by
from noniid_lib.assign.bins import choose_bins
from noniid_lib.assign.group_floors import ClassFloors
from noniid_lib.assign.heritage import Heritage
from noniid_lib.assign.holdout import fill
from noniid_lib.assign.pins import Pins
from noniid_lib.assign.proportions import top_up
from noniid_lib.assign.splits import Splits
from noniid_lib.counts.plan import Demand
from noniid_lib.counts.rounding import round_each
from noniid_lib.counts.table import Table
from noniid_lib.errors import InfeasibleError, RequestError
from noniid_lib.keys import Keys
from noniid_lib.places import NOWHERE, SERVER, Places, Rows
from noniid_lib.randomness import stream
from noniid_lib.recipe.model import Method
from noniid_lib.settings import amount_of


@dataclass(frozen=True, eq=False)
class Census:
    method: Method
    keys: Keys
    splits: Splits
    heritage: Heritage | None
    pins: Pins | None
    settled: Places | None
    """The places of pinned rows and of the server's, if there are any."""

    @property
    def columns(self) -> int:
        """The width of a count table: every class, and then the unlabelled rows."""
        return len(self.keys.classes) + 1

    def free(self, source: int) -> Rows:
        """The rows of one of the source's splits that have no place yet."""
        if self.settled is None:
            return slice(None) if len(self.keys.source_rows) == 1 else self.keys.origin == source
        return (self.keys.origin == source) & (self.settled.split == NOWHERE)

    def count(self, rows: Rows) -> Ints:
        return count_by(self.keys.label[rows], self.columns)

    def untrained(self) -> Bools:
        """For each column of a count table, whether it is a class without a settled train row."""
        lacking = np.ones(self.columns, bool) if self.settled is None else self.count(self.settled.split == 0) == 0
        lacking[-1] = False
        return lacking

    def pinned(self, devices: int) -> list[Table]:
        """Each split's count table of the settled rows."""
        if self.settled is None:
            return [Table.empty(devices, self.columns)] * len(self.splits.names)
        return self.settled.count(self.keys.label, devices, self.columns)


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """The classes of the train source that the devices share, as a scheme sees them."""

    census: Census
    free: Ints
    """For each column of a count table, the rows that have no place yet."""
    columns: Ints
    """The column of each class of the demands. Without a label, all rows are one class in the last column."""
    demands: tuple[Demand, ...]
    """First with every default floor, and last with none. Each is tried with labelled rows alone, and then with all."""


def take_census(method: Method, keys: Keys, heritage: Heritage | None = None) -> ClassCounts:
    splits = Splits.of(method, list(keys.source_rows))
    pins = Pins.find(keys, splits, heritage)
    census = Census(method, keys, splits, heritage, pins, pins.places if pins else None)
    if method.server_holdout:
        census = Census(method, keys, splits, heritage, pins, _draw_server(census, method.server_holdout))
    free = counts = census.count(census.free(0))
    if pins and census.settled:
        counts = free + census.count(np.isin(census.settled.split, splits.primary))
    columns = np.flatnonzero(counts[:-1] if method.label else counts)
    if not len(columns):
        if method.label and counts.any():
            raise RequestError("no row of the train source has a label. Name another column as label.")
        raise RequestError("no row of the train source is left for the devices. Check where and the source.")
    names = [keys.classes.keys[column] for column in columns] if method.label else ["all"]
    unlabelled = dict.fromkeys([0, int(counts[-1]) if method.label else 0])
    floors = splits.device_floors()
    demands = tuple(Demand(counts[columns], names, train, held, rows) for train, held in floors for rows in unlabelled)
    demands += (replace(demands[-1], unlabelled_evenly=False),) if demands[-1].unlabelled else ()
    return ClassCounts(census, free, columns, demands)


def _draw_server(census: Census, amount: float) -> Places:
    """The settled places with the server's rows added, which depend on the source and the seed alone."""
    keys, splits, rows = census.keys, census.splits, census.free(0)
    server = splits.names.index(SERVER)
    places = census.settled.copy() if census.settled else Places.nowhere(splits.names, len(keys), bool(splits.folds))
    new, held = census.count(rows), census.count(places.split == server)
    pinned = held + census.count(np.isin(places.split, splits.primary))
    total = int(new.sum() + pinned.sum())
    size = amount_of(amount, total)
    if size >= total:
        raise InfeasibleError(f"server_holdout takes {size:,} of the {total:,} rows, leaving none. Lower it.")
    rng = stream(census.method.seed, "server")
    untrained = census.untrained()
    shares, room = np.minimum(top_up(size / total, new, pinned, held), new), np.maximum(new - untrained, 0)
    if size > room.sum() and not census.pins and keys.groups is None:
        raise InfeasibleError(
            f"server_holdout takes {size:,} rows, but only {room.sum():,} are left once each class has a train row. "
            "Lower it."
        )
    if (shares > room).any() and shares.sum() <= room.sum():
        shares = fill(shares, Table.from_dense(room[None]), np.array([shares.sum()]))
    drawn = round_each(shares if keys.groups is not None else np.minimum(shares, room), rng)
    wanted = Table.from_dense(np.array([new - drawn, drawn]))
    classes = ClassFloors(np.array([True, False]), untrained, Table.empty(2, census.columns), firm=False)
    chosen = choose_bins(keys, rows, wanted, rng, floors=[np.minimum(wanted.device_totals(), 1)], classes=classes)
    places.split[rows] = np.where(chosen, np.int8(server), np.int8(NOWHERE))
    return places
