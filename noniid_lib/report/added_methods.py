"""The sentences of the methods paragraph on heterogeneity beyond one skewed label."""

from collections.abc import Iterator

from noniid_lib.errors import counted, named, series
from noniid_lib.lake.manifest import Summary
from noniid_lib.notes import Note
from noniid_lib.places import TRAIN

_NOISE = {
    "other": "another class, drawn uniformly",
    "any": "a class drawn uniformly from all, its own included",
    "next": "the next class",
}


def _notes(summary: Summary, kind: str) -> list[Note]:
    return [note for note in summary.notes if note.kind == kind]


def thinning(summary: Summary) -> Iterator[str]:
    if not (asked := summary.recipe.subsample):
        return
    lost = counted(sum(note.rows for note in _notes(summary, "subsample")), "row")
    how = ", stratified by class" if summary.classes else ""
    if asked.long_tail:
        how = f" to an exponential long tail with a planned imbalance of {asked.long_tail:g}"
    yield f"Before sharing them among devices, we thinned the train rows{how}, which left out {lost}."
    for note in _notes(summary, "subsample") if asked.long_tail else ():
        yield from filter(None, [note.text.partition(". ")[2]])  # the imbalance that was reached


def scheme_classes(summary: Summary) -> Iterator[str]:
    recipe, classes = summary.recipe, len(summary.skew_classes or ())
    if isinstance(recipe.skew_by, tuple):
        what = "value" if len(recipe.skew_by) == 1 else "combination"
        yield f"The scheme's classes were the {counted(classes, what)} of {series([*map(named, recipe.skew_by)])}."
    elif recipe.skew_by:
        columns = series([*map(named, recipe.skew_by.of)])
        yield f"The scheme's classes were {classes:,} k-means clusters of {columns}, fitted on a sample of the rows."
    elif classes:
        whose = "group" if recipe.group_column else "row"
        yield (
            f"Each row has a list of labels. The scheme took a {whose}'s rarest label for its class, with one more "
            "class for empty lists, while the figures by label count every label."
        )
    if recipe.within:
        yield f"The scheme was run separately within each value of {named(recipe.within)}, on devices of its own."
        yield from (note.text for note in _notes(summary, "within")[:1])


def phases(summary: Summary) -> Iterator[str]:
    recipe = summary.recipe
    if not (asked := recipe.phases):
        return
    if asked.by:
        yield f"The labels were shuffled into {asked.count} phases, and each row arrives in the phase of its label."
    elif recipe.time_column:
        first = " of the version that first had them" if summary.parent else ""
        yield (
            f"Rows arrive in {asked.count} phases in the order of {named(recipe.time_column.column)}, cut at "
            f"quantiles of the train rows{first}."
        )
    else:
        yield f"Each device's rows of each split were dealt at random into {asked.count} phases of about equal size."
    yield from (note.text for note in _notes(summary, "phases") if "device-phase" in note.text)


def relabelling(summary: Summary) -> Iterator[str]:
    if not (asked := summary.recipe.relabel):
        return
    notes = _notes(summary, "relabel")  # of the swaps first, and of the noise last
    if asked.swap:
        pairs = series([f"{named(one)} with {named(other)}" for one, other in asked.swap])
        given = "by a fixed schedule" if asked.schedule else "in blocks"
        yield (
            f"Devices were given concepts {given}: the true labels, or one swap of {pairs}. "
            f"That changed the label of {counted(notes[0].rows, 'row')}, over all the devices' splits."
        )
    if asked.noise is not None:
        who = "Every device was noisy"
        if asked.devices not in (None, 1):
            who = f"Each device was noisy with probability {asked.devices:g}"
        if isinstance(asked.noise, tuple):
            rate = "drawn uniformly from {:g} to {:g}".format(*asked.noise)
        else:
            rate = f"of {asked.noise:g}"
        changed, rows = notes[-1].rows, summary.distinct_rows(TRAIN)
        yield (
            f"{who}, at a rate {rate}: the chance that a train label was replaced by {_NOISE[asked.to or 'other']}. "
            f"That changed {changed:,} of {counted(rows, 'train row')} ({changed / rows:.1%})."
        )
    yield "The figures that follow are of the true labels."
