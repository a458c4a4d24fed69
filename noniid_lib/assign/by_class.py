"""Devices under a label scheme: a count table for each source, and rows to match."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from noniid_lib.arrays import Floats, Ints, run_starts
from noniid_lib.assign.bins import choose_bins
from noniid_lib.assign.census import ClassCounts
from noniid_lib.assign.draft import Draft
from noniid_lib.assign.proportions import Proportions, follow
from noniid_lib.counts.floors import repair_floors, repair_notes
from noniid_lib.counts.plan import Plan, first_feasible
from noniid_lib.counts.realise import realise
from noniid_lib.counts.rounding import apportion, round_classes
from noniid_lib.counts.table import Table
from noniid_lib.errors import InfeasibleError, listing
from noniid_lib.notes import Note
from noniid_lib.places import UNSEEN, Rows
from noniid_lib.randomness import stream


def place_by_class(counts: ClassCounts, plan: Plan | None) -> Draft:
    """Follow the plan, or the inherited proportions where there are any."""
    census = counts.census
    inherited = census.heritage.proportions if census.heritage else None
    if inherited:
        draft = Draft.start(census, inherited.rows.devices)
        table = _inherit(draft, counts, inherited, plan)
    else:
        assert plan is not None
        draft = Draft.start(census, plan.rows.devices)
        table = _realise(draft, counts, plan)
    draft.new = _deal(draft, 0, table)

    model = draft.new.plus(census.splits.total(draft.pinned))
    for source in range(1, len(census.splits.of_source)):
        _deal(draft, source, _follow(draft, source, model, model.device_totals()))
    return draft


def _realise(draft: Draft, counts: ClassCounts, plan: Plan) -> Table:
    census = draft.census
    rng = stream(census.method.seed, "rounding")
    if census.method.assignment == "multinomial":
        table = _draw(plan.rows, rng)
    else:
        table, notes = first_feasible(lambda demand: realise(plan, demand, rng), counts.demands)
        draft.notes += notes
        if plan.sizes is None and (unseen := census.splits.number(UNSEEN)) and unseen in census.splits.firm:
            floors = counts.demands[0].device_floors(table.widths * plan.min_per_class)
            spare = counts.demands[-1].unlabelled // draft.devices
            floors = np.maximum(np.minimum(floors, table.device_totals()), draft.missing_in(unseen)[0] - spare)
            table, moved = repair_floors(table, floors, plan.min_per_class, rng, counts.demands[0].keys)
            draft.notes += repair_notes(moved, UNSEEN)
    draft.min_per_class, draft.allowed = plan.min_per_class, _widen(plan.rows, counts)
    draft.notes[:0] = plan.notes
    table = _widen(table, counts)
    if census.keys.ids is not None:
        # Cells that only a repair filled stay in the plan, faintly, so that later repairs can use them.
        planned = draft.allowed.where(draft.allowed.value > 1e-3).plus(table.with_values(table.value * 1e-6))
        draft.proportions = Proportions(census.keys.classes.keys, planned.where(planned.value > 0))
    if census.method.label and (unlabelled := int(counts.free[-1])):
        rows = _share_unlabelled(draft, counts, plan, table.device_totals(), unlabelled, rng)
        last = np.full(draft.devices, census.columns - 1)
        table = table.plus(Table(np.arange(draft.devices), last, rows, draft.devices, census.columns))
    return table


def _share_unlabelled(
    draft: Draft, counts: ClassCounts, plan: Plan, labelled: Ints, rows: int, rng: np.random.Generator
) -> Ints:
    """They follow the devices' sizes, once those that the labelled rows leave short have reached their floor."""
    wanted = labelled if plan.weights is None else np.maximum(plan.weights * counts.free.sum() - labelled, 1e-9)
    shared = apportion(wanted, rows, rng)
    if isinstance(getattr(draft.census.method.scheme, "sizes", None), tuple):
        return shared  # a list of sizes holds, or is refused
    for demand in counts.demands:
        floors = replace(demand, unlabelled=0).device_floors(plan.rows.widths * plan.min_per_class)
        needed = np.maximum(np.maximum(floors, draft.missing(0)[0]) - labelled, 0)
        if (shared >= needed).all():
            break
        if needed.sum() <= rows:
            return needed + apportion(np.maximum(shared - needed, 1e-9), rows - int(needed.sum()), rng)
    return shared


def _inherit(draft: Draft, counts: ClassCounts, inherited: Proportions, plan: Plan | None) -> Table:
    classes = draft.census.keys.classes.keys
    if plan is not None and plan.rows.devices == draft.devices:
        inherited = inherited.completed_by(Proportions(classes, _widen(plan.rows, counts)))
    draft.proportions = inherited
    draft.min_per_class = getattr(draft.census.method.scheme, "min_per_class", None) or 0
    draft.allowed = inherited.over(classes)
    return _follow(draft, 0, draft.allowed, inherited.rows.device_totals())


def _follow(draft: Draft, source: int, model: Table, sizes: Floats | Ints) -> Table:
    """Whole counts for a source's free rows that follow the model, and meet the floors if they can."""
    census = draft.census
    name, rng = (census.splits.names[census.splits.of_source[source]], stream(census.method.seed, f"follow {source}"))
    new = census.count(census.free(source))
    pinned = census.splits.total(draft.pinned, source)
    if len(lacking := np.flatnonzero((model.class_totals() == 0)[:-1] & (new[:-1] > 0))):
        rows, names = int(new[lacking].sum()), listing(census.keys.classes.keys[column] for column in lacking)
        text = f"{rows:,} {name} rows follow device sizes, as there are no proportions for their class: {names}."
        draft.notes.append(Note("classes", text, rows))
    wanted = follow(model, sizes, new, pinned)
    if census.method.assignment == "multinomial":
        return _draw(wanted, rng)
    table, per_class = round_classes(wanted, rng), 0 if source or census.pins else draft.min_per_class
    # Unlabelled rows are no class, so min_per_class must not see them.
    aside = (table.label == census.columns - 1) & (per_class > 0)
    table, aside_rows = table.where(~aside), table.where(aside)
    for floors in reversed(draft.missing(source)):
        try:
            floors = np.maximum(floors - aside_rows.device_totals(), 0) * (table.widths > 0)
            table, moved = repair_floors(table, floors, per_class, rng)
        except InfeasibleError:
            continue  # the final check refuses or reports what stays short
        draft.notes += repair_notes(moved, name)
        break
    return table.plus(aside_rows)


def _deal(draft: Draft, source: int, table: Table) -> Table:
    """Give a source's free rows their device, and return the table that came of it."""
    census = draft.census
    rows: Rows = census.free(source)
    rng = stream(census.method.seed, f"devices {source}")
    device = choose_bins(census.keys, rows, table, rng, floors=draft.missing(source))
    draft.put(rows, source, device)
    if census.keys.groups is None or not len(device):
        return table
    got = Table.tally(device, census.keys.label[rows], None, draft.devices, census.columns)
    off = int(np.abs(got.plus(table.with_values(-table.value)).value).sum()) // 2
    name = census.splits.names[census.splits.of_source[source]]
    text = f"Whole groups put {off:,} of {len(device):,} {'new ' * bool(census.pins)}{name} rows off the plan"
    draft.notes.append(Note("groups", f"{text}: a total-variation distance of {off / len(device):.3f}.", off))
    return got


def _widen(table: Table, counts: ClassCounts) -> Table:
    """From a scheme's classes to the columns of a count table."""
    return replace(table, label=counts.columns[table.label], classes=counts.census.columns)


def _draw(rows: Table, rng: np.random.Generator) -> Table:
    """The paper's §2.2: each row of a class draws its device on its own, which makes the counts multinomial."""
    whole = np.zeros(len(rows.value), np.int64)
    for start, stop in pairwise(run_starts(np.bincount(rows.label))):
        cells = rows.class_order[start:stop]
        wanted = np.maximum(rows.value[cells], 0)
        if total := round(wanted.sum()):
            whole[cells] = rng.multinomial(total, wanted / wanted.sum())
    return rows.with_values(whole)
