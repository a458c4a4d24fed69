"""The last word on floors: each one holds, or is refused, or is reported."""

from collections.abc import Iterator, Sequence

import numpy as np

from noniid_lib.arrays import count_by
from noniid_lib.assign.draft import Draft
from noniid_lib.counts.table import Table
from noniid_lib.errors import InfeasibleError, counted, quote
from noniid_lib.notes import Note
from noniid_lib.schemes.owner import Owner


def check_floors(draft: Draft, counts: Sequence[Table]) -> list[Note]:
    """A firm floor is refused, unless pinned rows or the multinomial draw, which come first, break it."""
    census, notes = draft.census, []
    excuse = (
        "Rows of the parent keep their place."
        if census.pins
        else "Under the multinomial draw, floors hold only on average."
        if census.method.assignment == "multinomial"
        else ""
    )
    if census.keys.groups is not None and not excuse:
        _check_held_out(draft, counts)
    for firm, text, way_out in _shortfalls(draft, counts):
        if firm and not excuse:
            whole = " Groups stay whole." if census.keys.groups is not None else ""
            raise InfeasibleError(f"{text}{whole} {way_out}")
        notes.append(Note("floor", f"{text} {excuse or 'The floor is only a default, and yields.'}"))
    return notes


def _check_held_out(draft: Draft, counts: Sequence[Table]) -> None:
    """A holdout without any row would pass for one that was made."""
    census = draft.census
    assert census.keys.groups is not None
    for name in census.method.holdout or ():
        split = census.splits.names.index(name)
        if census.splits.floors[split] and not counts[split].value.any():
            raise InfeasibleError(
                f"holdout leaves {name} empty: {counted(len(census.keys.groups.values), 'whole group')} on "
                f"{counted(draft.devices, 'device')} leave none to spare. Hold out whole devices with "
                "holdout_devices, use fewer devices, or give a finer group_column."
            )


def _shortfalls(draft: Draft, counts: Sequence[Table]) -> Iterator[tuple[bool, str, str]]:
    splits, scheme = draft.census.splits, draft.census.method.scheme
    fewer = "raise min_owner_rows or pack owners into devices" if isinstance(scheme, Owner) else "use fewer devices"
    for split, floor in splits.floors.items():
        sizes = counts[split].device_totals()[draft.members(split)]
        if short := int(np.count_nonzero(sizes < floor)):
            has = f"fewer than {floor:,}" if floor > 1 else "no"
            text = f"{short:,} of {len(sizes):,} devices have {has} {splits.names[split]} rows"
            text += f"; the smallest has {sizes.min():,}." if floor > 1 else "."
            lower = f"Lower min_rows to {sizes.min():,}, or {fewer}." if sizes.min() else f"{fewer.capitalize()}."
            yield split in splits.firm, text, lower

    if draft.min_per_class:
        train, cells = counts[0], draft.floored_cells()
        cells = cells.where((train.class_totals() > 0)[cells.label])
        short_cells = cells.where(train.at(cells.device, cells.label) < draft.min_per_class)
        firm = bool(getattr(scheme, "min_per_class", None))
        # Where a default has yielded in the plan, the scheme has said so.
        if len(short_cells.value) and (firm or (short_cells.value >= draft.min_per_class).any()):
            name = quote(draft.census.keys.classes.keys[short_cells.label[0]])
            text = (
                f"{len(np.unique(short_cells.device)):,} devices have fewer than {draft.min_per_class:,} train rows "
                f"of one of their classes, such as {name}."
            )
            yield firm, text, f"Lower min_per_class, or {fewer}."

    if (fold := draft.places.fold) is not None:
        train_rows = fold >= 0
        cell = draft.places.device[train_rows] * np.int32(splits.folds) + fold[train_rows]
        empty = count_by(cell, draft.devices * splits.folds).reshape(-1, splits.folds).min(axis=1) == 0
        if short := int(np.count_nonzero(empty & draft.members(0))):
            yield False, f"{short:,} devices have too few train rows to fill all {splits.folds} folds.", ""
