"""Moving whole groups until the floors hold, where following the plan has left some short.

A floor that holds relies on a few groups, which are then fixed. Any others can move at once without harming it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from heapq import heapify, heapreplace

import numpy as np

from noniid_lib.arrays import Bools, Ints, run_starts, stable_order
from noniid_lib.assign.packing import Packing, match
from noniid_lib.counts.table import Table

_ROUNDS = 100


@dataclass(frozen=True, eq=False)
class ClassFloors:
    train: Bools
    """The bins that are trained on."""
    untrained: Bools
    """The classes that need a row in any one of those."""
    cells: Table
    """The rows of each class that each bin needs."""
    firm: bool
    """Whether `cells` comes before the floors of the bins."""

    @property
    def extending(self) -> bool:
        """Whether a parent's rows are in train already, and so in the held-out splits too."""
        return not self.untrained[:-1].all()


def meet_floors(
    packing: Packing,
    bins: Ints,
    floors: Sequence[Ints],
    classes: ClassFloors | None,
    borrow: int,
    rng: np.random.Generator,
) -> Ints:
    """`floors` start with the firm ones. For the first `borrow` of them, a group may leave its family."""
    anywhere = replace(packing, family_length=packing.wanted.devices)
    fixed: list[Bools | None] = [None]
    if classes is not None:
        bins = _train_every_class(packing, _fill_cells(packing, bins, classes.cells, rng), floors[-1], classes, rng)
        if all((packing.rows(bins) >= least).all() for least in floors):
            return bins
        for_cells, for_classes = _relied_on(packing, bins, classes.cells), _one_of_each_class(packing, bins, classes)
        firm = for_cells & classes.firm
        fixed = [for_cells | for_classes, firm | for_classes, firm | (for_classes & classes.extending)]
    for rank, least in enumerate(floors):
        # Once a floor has taken its groups, a later one is at least as high in every bin, and so keeps them.
        for kept in fixed:
            if rank and kept is fixed[-1] and classes is not None and _all_have_rows(packing, bins, least):
                break
            for within in (packing, anywhere) if rank < borrow else (packing,):
                bins = within.mend(bins, least, rng, kept)
        if not rank and (packing.rows(bins) < least).any():
            bins = _largest_first(anywhere if borrow else packing, bins, least, fixed[-1])
    return bins


def _all_have_rows(packing: Packing, bins: Ints, floors: Ints) -> bool:
    """Whether each split with a floor has rows somewhere. A default floor then takes no class's last group."""
    splits = (packing.rows(bins), floors)
    held, wished = (values.reshape(-1, packing.family_length).any(axis=0) for values in splits)
    return bool((held | ~wished).all())


def _relied_on(packing: Packing, bins: Ints, cells: Table) -> Bools:
    """The groups that each cell needs for its floor: those with most of its class, and then with most classes."""
    members, needed = packing.members, np.zeros(len(bins), bool)
    floor = cells.at(bins[members.device], members.label)
    members, floor = members.where(floor > 0), floor[floor > 0]
    cell = bins[members.device] * members.classes + members.label
    order = np.lexsort((-members.widths[members.device], -np.minimum(members.value, floor), cell))
    passed = run_starts(members.value[order])
    before = passed[:-1] - passed[np.searchsorted(cell[order], cell[order])]
    needed[members.device[order][before < floor[order]]] = True
    return needed


def _fill_cells(packing: Packing, bins: Ints, cells: Table, rng: np.random.Generator) -> Ints:
    """Each short cell takes spare groups with its class: from its own family if there are any, or else from any."""
    members, bins = packing.members, bins.copy()
    for _ in range(_ROUNDS if len(cells.value) else 0):
        held = Table.tally(bins[members.device], members.label, members.value, cells.devices, cells.classes)
        missing = cells.value - held.at(cells.device, cells.label)
        if not len(short := np.flatnonzero(missing > 0)):
            break
        offers = members.where(~_relied_on(packing, bins, cells)[members.device])
        short = np.repeat(short, np.maximum(missing[short] // members.value.max(), 1))
        takers, wanted = cells.device[short], cells.label[short]
        own, theirs = (one // packing.family_length * cells.classes for one in (takers, bins[offers.device]))
        taker, offer = match(own + wanted, theirs + offers.label, rng)
        if not len(taker):
            taker, offer = match(wanted, offers.label, rng)
        if not len(taker):
            break
        bins[offers.device[offer]] = takers[taker]
    return bins


def _one_of_each_class(packing: Packing, bins: Ints, classes: ClassFloors) -> Bools:
    """For each class that needs a train row, one train group that has one."""
    members = packing.members
    return _smallest_holders(
        packing, members.where(classes.train[bins[members.device]] & classes.untrained[members.label])
    )


def _smallest_holders(packing: Packing, members: Table) -> Bools:
    chosen = np.zeros(len(packing.sizes), bool)
    cells = members.with_values(np.ones_like(members.value)).class_peaks(-packing.sizes[members.device])
    chosen[members.device[cells]] = True
    return chosen


def _train_every_class(
    packing: Packing, bins: Ints, floors: Ints, classes: ClassFloors, rng: np.random.Generator
) -> Ints:
    """A class that is wholly held out sends a group to train, as far as train has other groups to hold out instead."""
    members, length = packing.members, packing.family_length
    home, trained = bins - bins % length, classes.train[bins]
    lost = classes.untrained & (members.with_values(members.value * trained[members.device]).class_totals() == 0)
    holders = members.where(lost[members.label] & classes.train[home[members.device]])
    if not len(holders.value):
        return bins
    fixed = _relied_on(packing, bins, classes.cells) | _one_of_each_class(packing, bins, classes)
    moving = np.flatnonzero(_smallest_holders(packing, holders))
    if not classes.extending:  # or nothing would be held out where each group is a class
        moving = moving[stable_order(packing.sizes[moving])][: np.count_nonzero(trained & ~fixed)]
    before, bins = packing.rows(bins), bins.copy()
    bins[moving], fixed[moving] = home[moving], True
    return packing.mend(bins, np.where(classes.train, floors, before), rng, fixed)


def _largest_first(packing: Packing, bins: Ints, floors: Ints, fixed: Bools | None) -> Ints:
    """Where floors are so tight that no bin has a group to spare, pack the family again with no regard to the plan.

    Each group in turn, the largest first, goes to the bin that lacks most. The result stands only if it meets all.
    """
    length, free = packing.family_length, np.ones(len(bins), bool) if fixed is None else ~fixed
    lacking = floors - np.bincount(bins[~free], packing.sizes[~free], len(floors)).astype(np.int64)
    enough = packing.rows(bins).reshape(-1, length).sum(axis=1) >= floors.reshape(-1, length).sum(axis=1)
    short = (packing.rows(bins) < floors).reshape(-1, length).any(axis=1) & enough
    groups = np.flatnonzero(free & short[bins // length])
    groups = groups[np.lexsort((-packing.sizes[groups], bins[groups] // length))]
    bins = bins.copy()
    for own in np.split(groups, np.flatnonzero(np.diff(bins[groups] // length)) + 1) if len(groups) else ():
        first = bins[own[0]] // length * length
        heap = [(-int(lacking[at]), at) for at in range(first, first + length)]
        heapify(heap)
        chosen = []
        for size in packing.sizes[own].tolist():
            if heap[0][0] >= 0:
                break
            chosen.append(heapreplace(heap, (heap[0][0] + size, heap[0][1]))[1])
        if heap[0][0] >= 0:
            bins[own[: len(chosen)]] = chosen
    return bins
