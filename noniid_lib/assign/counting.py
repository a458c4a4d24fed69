"""The count step: settle the rows that no scheme decides, and count the classes of the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from noniid_lib.arrays import Bools, Ints, count_by
from noniid_lib.assign.dealing import choose_bins
from noniid_lib.assign.group_floors import ClassFloors
from noniid_lib.assign.pins import Pins, StoredPlaces
from noniid_lib.assign.proportions import fill, top_up
from noniid_lib.assign.splits import Splits
from noniid_lib.counts.plan import Demand
from noniid_lib.counts.rounding import round_each
from noniid_lib.counts.table import Table
from noniid_lib.errors import InfeasibleError, RequestError
from noniid_lib.places import NOWHERE, SERVER, Places, Selection
from noniid_lib.randomness import stream
from noniid_lib.recipe.model import Method
from noniid_lib.row_keys import Keys
from noniid_lib.settings import amount_of


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """The rows of a source, told apart into those that are settled already and those that the devices share."""

    method: Method
    keys: Keys
    splits: Splits
    earlier: StoredPlaces | None
    """What the parent stored, or the version of proportions_from."""
    pins: Pins | None
    settled: Places | None
    """The places of a parent's rows and of the server's, if there are any."""

    @property
    def columns(self) -> int:
        """The width of a count table: every class, and then the unlabelled rows."""
        return len(self.keys.classes) + 1

    def free(self, source: int) -> Selection:
        """The rows of one of the source's splits that have no place yet."""
        if self.settled is None:
            return slice(None) if len(self.keys.source_rows) == 1 else self.keys.origin == source
        return (self.keys.origin == source) & (self.settled.split == NOWHERE)

    def count(self, rows: Selection) -> Ints:
        return count_by(self.keys.label[rows], self.columns)

    @cached_property
    def shared(self) -> Ints:
        """For each column of a count table, the rows of the train source that are on devices, or will be."""
        rows = self.count(self.free(0))
        return (
            rows + self.count(np.isin(self.settled.split, self.splits.primary)) if self.pins and self.settled else rows
        )

    @cached_property
    def planned_columns(self) -> Ints:
        """The column of each class that a scheme sees. Without a label, all rows are one class in the last column."""
        return np.flatnonzero(self.shared[:-1] if self.method.label else self.shared)

    @cached_property
    def demands(self) -> tuple[Demand, ...]:
        """First with every default floor, and last with none. Each is tried with labelled rows alone, then with all."""
        columns, labelled = self.planned_columns, self.method.label is not None
        names = [self.keys.classes.keys[column] for column in columns] if labelled else ["all"]
        demands = tuple(
            Demand(self.shared[columns], names, train, held_out, unlabelled)
            for train, held_out in self.splits.device_floors()
            for unlabelled in dict.fromkeys([0, int(self.shared[-1]) if labelled else 0])
        )
        return (*demands, replace(demands[-1], unlabelled_evenly=False)) if demands[-1].unlabelled else demands

    @property
    def needs_plan(self) -> bool:
        """Under a label scheme, unless there are proportions to follow for every class."""
        if not (inherited := self.earlier and self.earlier.proportions):
            return self.method.scheme.builds
        return bool(self.pins and self.method.label and set(self.demands[0].keys) - set(inherited.classes))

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


def count_classes(method: Method, keys: Keys, earlier: StoredPlaces | None) -> ClassCounts:
    splits = Splits.of(method, list(keys.source_rows))
    pins = Pins.find(keys, splits, earlier)
    counts = ClassCounts(method, keys, splits, earlier, pins, pins.places if pins else None)
    if isinstance(method.server_holdout, str):
        counts = replace(counts, settled=_send_to_server(counts))
    elif method.server_holdout:
        counts = replace(counts, settled=_draw_server(counts, method.server_holdout))
    if not len(counts.planned_columns):
        if method.label and counts.shared.any():
            raise RequestError("no row of the train source has a label. Name another column as label.")
        raise RequestError("no row of the train source is left for the devices. Check where and the source.")
    return counts


def _settled_so_far(counts: ClassCounts) -> Places:
    splits = counts.splits
    return (
        counts.settled.copy() if counts.settled else Places.nowhere(splits.names, len(counts.keys), bool(splits.folds))
    )


def _send_to_server(counts: ClassCounts) -> Places:
    """The settled places with a whole split of the source on the server."""
    places, server = _settled_so_far(counts), counts.splits.names.index(SERVER)
    rows = counts.keys.origin == counts.splits.of_source.index(server)
    places.clear(rows)
    places.move(rows, server)
    return places


def _draw_server(counts: ClassCounts, amount: float) -> Places:
    """The settled places with the server's rows added, which depend on the source and the seed alone."""
    keys, splits, rows = counts.keys, counts.splits, counts.free(0)
    server = splits.names.index(SERVER)
    places = _settled_so_far(counts)
    new, held = counts.count(rows), counts.count(places.split == server)
    pinned = held + counts.count(np.isin(places.split, splits.primary))
    total = int(new.sum() + pinned.sum())
    size = amount_of(amount, total)
    if size >= total:
        raise InfeasibleError(f"server_holdout takes {size:,} of the {total:,} rows, leaving none. Lower it.")
    rng = stream(counts.method.seed, "server")
    untrained = counts.untrained()
    shares, room = np.minimum(top_up(size / total, new, pinned, held), new), np.maximum(new - untrained, 0)
    if size > room.sum() and not counts.pins and keys.groups is None:
        raise InfeasibleError(
            f"server_holdout takes {size:,} rows, but only {room.sum():,} are left once each class has a train row. "
            "Lower it."
        )
    if (shares > room).any() and shares.sum() <= room.sum():
        shares = fill(shares, Table.from_dense(room[None]), np.array([shares.sum()]))
    drawn = round_each(shares if keys.groups is not None else np.minimum(shares, room), rng)
    wanted = Table.from_dense(np.array([new - drawn, drawn]))
    classes = ClassFloors(np.array([True, False]), untrained, Table.empty(2, counts.columns), firm=False)
    chosen = choose_bins(keys, rows, wanted, rng, floors=[np.minimum(wanted.device_totals(), 1)], classes=classes)
    places.split[rows] = np.where(chosen, np.int8(server), np.int8(NOWHERE))
    return places
