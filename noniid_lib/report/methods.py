"""A paragraph for a paper's methods section, from the recipe and the measured result."""

from collections.abc import Iterator

from noniid_lib.errors import counted, named, series
from noniid_lib.lake.manifest import Manifest, Summary
from noniid_lib.places import SERVER, TRAIN, UNSEEN
from noniid_lib.report.added_methods import phases, relabelling, scheme_classes, thinning
from noniid_lib.report.terminal import repaired_rows
from noniid_lib.settings import amount_text


def methods(summary: Summary) -> str:
    parts = _data, thinning, scheme_classes, _scheme, _rows, _floors, _splits, phases, relabelling, _result
    return " ".join(sentence for part in parts for sentence in part(summary))


def _data(summary: Summary) -> Iterator[str]:
    recipe = summary.recipe
    classes = (
        f" in {counted(len(summary.present_classes), 'class')} (column {named(str(recipe.label))})"
        if summary.classes
        else ""
    )
    kept, given = sum(map(summary.distinct_rows, summary.splits)), sum(summary.source_rows.values())
    part = f"{kept:,} of " if kept < given else ""
    yield (
        f"We partitioned {part}{counted(given, 'row')}{classes} among "
        f"{counted(summary.devices, 'device')} with noniid (scheme {recipe.scheme.kind}, seed {recipe.seed})."
    )
    if recipe.where:
        yield f"Only rows that satisfy {named(recipe.where)} were used."
    if recipe.columns:
        yield f"The columns chosen for the shards were {series([named(name) for name in recipe.columns])}."
    if recipe.bins:
        merged = ", merged where equal values span several" if len(summary.classes) < recipe.bins else ""
        yield f"The classes are {recipe.bins:,} quantile bins of the continuous label{merged}."
    if recipe.unlabelled == "drop":
        yield "Rows without a label were dropped."
    elif unlabelled := sum(note.rows for note in summary.notes if note.kind == "unlabelled"):
        yield f"We kept {counted(unlabelled, 'row')} without a label, counted as no class."


def _scheme(summary: Summary) -> Iterator[str]:
    recipe, scheme = summary.recipe, summary.recipe.scheme
    if recipe.proportions_from:
        reused = "class-to-device proportions" if scheme.builds else "owners' devices"
        yield f"The {reused} were reused from an earlier partition, which was made as follows."
    yield scheme.describe_with_sizes()
    if summary.device_columns and summary.classes:
        holders = [f"device {n}" for n, columns in enumerate(summary.device_columns) if recipe.label in columns]
        holders = ["every device"] if len(holders) == summary.devices else holders or ["no device"]
        yield f"The label is held by {series(holders)}."
    for note in summary.notes:
        if note.kind == "search":
            yield f"The search found that {note.text}"


def _rows(summary: Summary) -> Iterator[str]:
    recipe = summary.recipe
    if recipe.assignment == "multinomial":
        yield "Each row's device was drawn independently, so planned counts and floors hold only on average."
    if any(note.kind == "groups" and "several devices" in note.text for note in summary.notes):
        yield f"Rows with the same {named(str(recipe.group_column))} stayed with their owners, and all in one split."
    elif recipe.group_column:
        but = " but the phases" if recipe.phases and recipe.phases.by else ""
        yield (
            f"Rows with the same {named(recipe.group_column)} were kept together in every division of the data{but}, "
            "so the plan was followed only as nearly as whole groups allow."
        )
    if recipe.id_column:
        ids = series([named(name) for name in recipe.id_column])
        yield f"Rows were identified by {ids}, which makes the result independent of their order."
    if summary.parent:
        yield f"Rows of the earlier version {summary.parent} kept their places, and only new rows were placed."
        if moved := sum(note.rows for note in summary.notes if note.kind in ("moved", "regrouped")):
            yield f"The exceptions are {counted(moved, 'row')} whose group, owner or source had changed."
        if released := sum(note.rows for note in summary.notes if note.kind == "released"):
            yield f"The cut in time moved forward, though, which released {counted(released, 'held-out row')} to train."


def _floors(summary: Summary) -> Iterator[str]:
    recipe, floors = summary.recipe, summary.recipe.min_rows
    floors = floors if isinstance(floors, dict) else {TRAIN: floors} if floors > 1 else {}
    wishes = [counted(rows, f"{split} row") for split, rows in floors.items() if rows]
    if per_class := recipe.scheme.class_floor:
        wishes.append(f"{counted(per_class, 'train row')} of each class allowed to it")
    if wishes:
        yield f"The floor for each device was {series(wishes)}."
    if moved := repaired_rows(summary):
        reason = "the floors" if wishes else "the default floors"
        yield f"To meet {reason}, we moved {counted(moved, 'row')}."


def _splits(summary: Summary) -> Iterator[str]:
    recipe, splits = summary.recipe, summary.splits
    stratified = by_label = ", stratified by class" if summary.classes else ""
    if summary.skew_classes:
        stratified, by_label = ", stratified by the scheme's classes", ", stratified by label" * bool(summary.classes)
    latest = recipe.time_column and f", taking the latest by {named(recipe.time_column.column)}"
    if others := [
        name for name in summary.source_rows if name not in (TRAIN, recipe.server_source) and splits[name].rows
    ]:
        yield f"The dataset's own {series(others)} rows were partitioned by the same plan as its train rows."
    if recipe.server_source:
        yield f"The server held {counted(splits[SERVER].rows, 'row')} of the dataset's own {recipe.server_source} set."
    elif recipe.server_holdout:
        rows = counted(splits[SERVER].rows, "row")
        yield f"Before partitioning, we set aside {rows} for the server{latest or by_label}."
    if recipe.holdout_devices:
        yield f"We held {amount_text(splits[UNSEEN].devices, 'devices')} out of training."
    if holdout := recipe.holdout:
        shares = series([f"{share * 100:.4g}% for {split}" for split, share in holdout.items()])
        where = "Of the rows" if summary.device_columns else "Within each training device"
        yield f"{where}, we held out {shares}, as nearly as whole rows allow{latest or stratified}."
    if recipe.folds:
        yield f"Each device's train rows were divided into {recipe.folds} folds{stratified}."


def _result(summary: Summary) -> Iterator[str]:
    train = summary.splits[TRAIN]
    if summary.device_columns:
        widths = list(map(len, summary.device_columns))
        yield f"Each device holds {_between(min(widths), max(widths), 'column')} of {train.sizes.most:,} train rows."
    else:
        sizes, classes = train.sizes, train.classes_per_device
        held = f" of {_between(classes.least, classes.most, 'class')}" if summary.classes else ""
        spread = (
            f" (mean {sizes.mean:,.1f}, Gini coefficient {train.size_gini:.2f})" if sizes.least < sizes.most else ""
        )
        device = "device" if train.devices == summary.devices else "training device"
        yield f"Each {device} holds {_between(sizes.least, sizes.most, 'train row')}{spread}{held}."
    if summary.classes and not summary.device_columns:
        if train.effective_classes:
            yield f"The mean number of effective classes, exp(entropy), is {train.effective_classes:.1f}."
        yield (
            f"Between the devices' train {'label' if summary.skew_classes else 'class'} distributions, "
            f"the Hellinger distance is {train.hellinger:.3f} "
            f"(root mean square over pairs), the total-variation distance {train.total_variation:.3f} (mean over "
            f"pairs) and the normalised Jensen–Shannon distance {train.jensen_shannon:.3f}."
        )
    if summary.class_splits and not summary.device_columns:
        own = summary.class_splits[TRAIN]
        yield (
            f"By the scheme's classes, the Hellinger distance between the "
            f"devices' train rows is {own.hellinger:.3f} and the total-variation distance {own.total_variation:.3f}."
        )
    if isinstance(summary, Manifest):
        yield f"The partition's version id is {summary.version}."


def _between(least: int, most: int, noun: str) -> str:
    return counted(most, noun) if least == most else f"{least:,} to {counted(most, noun)}"
