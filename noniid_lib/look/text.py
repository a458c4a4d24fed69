"""Summaries as plain text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from noniid_lib.counts.skew import Range, Skew
from noniid_lib.counts.table import Table
from noniid_lib.errors import printable
from noniid_lib.lake.manifest import Summary
from noniid_lib.places import TRAIN

if TYPE_CHECKING:
    from noniid_lib.lake.version import Version
    from noniid_lib.pipeline.diff import Difference
    from noniid_lib.pipeline.publishing import Published

_HEADLINES = {
    "published": "Published version {}",
    "unchanged": "Nothing has changed, so nothing was written. The latest version is {}",
    "restored": "Version {} answers this recipe, and is the latest again",
    "mended": "Version {} was damaged, and is whole again",
}
SKEW_HEADINGS = (
    "devices",
    "rows",
    "rows a device",
    "classes a device",
    "effective",
    "Hellinger",
    "JS",
    "TV",
    "size Gini",
)


def describe_runs(versions: Mapping[str, Published]) -> str:
    """One run's summary, or the table that compares a sweep's."""
    if "" in versions:
        return describe_run(versions[""])
    extra = {setting: (version.id, version.status) for setting, version in versions.items()}
    return compare({setting: version.manifest for setting, version in versions.items()}, extra)


def describe_run(version: Published) -> str:
    headline = _HEADLINES[version.status].format(version.id)
    return f"{headline}: {printable(str(version.location))}\n{describe(version.manifest)}"


def describe_version(version: Version, counts: Mapping[str, Table], split: str = TRAIN) -> str:
    return f"Version {version.id}: {printable(str(version.location))}\n{_with_counts(version.manifest, counts, split)}"


def describe_rehearsal(summary: Summary, counts: Mapping[str, Table]) -> str:
    return f"Dry run: nothing was written.\n{_with_counts(summary, counts, TRAIN)}"


def _with_counts(summary: Summary, counts: Mapping[str, Table], split: str) -> str:
    from noniid_lib.look.terminal import draw  # most commands import this module, and few draw

    return f"{describe(summary)}\n\n{draw(summary, counts[split], split)}"


def describe(summary: Summary) -> str:
    """The scheme, each split's figures, and the notes."""
    facts = [f"{summary.recipe['scheme']['kind']} scheme", f"seed {summary.recipe['seed']}"]
    facts += [f"{len(summary.present_classes):,} classes"] if summary.classes else []
    facts += [f"extends version {summary.parent}"] if summary.parent else []
    rows = [(split, *skew_cells(summary, split)) for split in summary.splits]
    lines = [printable(", ".join(facts)), "", align([("split", *SKEW_HEADINGS), *rows])]
    if summary.notes:
        lines += ["", *(f"- {printable(note.text)}" for note in summary.notes)]
    return "\n".join(lines)


def compare(
    summaries: Mapping[str, Summary], extra: Mapping[str, Sequence[str]] | None = None, split: str = TRAIN
) -> str:
    """One line for each setting of a sweep, with the figures of one split."""
    rows = [("setting", *SKEW_HEADINGS, "repaired", *(("version", "status") if extra else ()))]
    for setting, summary in summaries.items():
        cells = *skew_cells(summary, split), f"{repaired_rows(summary):,}"
        rows.append((setting, *cells, *(extra[setting] if extra else ())))
    return align(rows)


def repaired_rows(summary: Summary) -> int:
    return sum(note.rows for note in summary.notes if note.kind == "repair")


def describe_difference(difference: Difference) -> str:
    lines = ["From version {} to version {}".format(*difference.versions)]
    if difference.recipe_keys:
        lines.append(f"The recipes differ in {', '.join(difference.recipe_keys)}.")
    if rows := difference.rows:
        lines.append(
            f"Rows: {rows.added:,} added, {rows.removed:,} removed, {rows.moved:,} moved, {rows.kept:,} in place."
        )
        if rows.moved:
            lines.append(
                f"Moved: {rows.moved_device:,} to another device, {rows.moved_split:,} to another split, "
                f"{rows.moved_fold:,} to another fold."
            )
    else:
        lines.append("Rows can't be matched: the sources differ, and the versions have no id_column in common.")
    table: list[Sequence[str]] = [("split", "rows", "Hellinger", "JS", "TV")]
    for split, pair in difference.skew.items():
        table.append((split, *map(" -> ".join, zip(*map(_figures, pair), strict=True))))
    return "\n".join([*lines, "", align(table)])


def _figures(skew: Skew | None) -> list[str]:
    if skew is None:
        return ["none"] * 4
    distances = skew.hellinger, skew.jensen_shannon, skew.total_variation
    return [f"{skew.rows:,}", *(f"{distance:.3f}" if skew.classes_per_device.most else "-" for distance in distances)]


def skew_cells(summary: Summary, split: str) -> tuple[str, ...]:
    """A split's figures, under SKEW_HEADINGS."""
    skew = summary.splits[split]
    figures = (skew.hellinger, skew.jensen_shannon, skew.total_variation, skew.size_gini)
    effective = f"{skew.effective_classes:.1f}" if skew.effective_classes else "-"
    spans = _span(skew.sizes), _span(skew.classes_per_device), effective
    cells = [f"{skew.devices:,}", f"{skew.rows:,}", *spans, *(f"{figure:.3f}" for figure in figures)]
    if not summary.classes:
        cells[3:8] = "-" * 5  # a zero would claim that the devices are alike
    return tuple(cells)


def align(rows: Sequence[Sequence[str]]) -> str:
    """A table with its first column flush left, and the others flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells
    )


def _span(figure: Range) -> str:
    return f"{figure.least:,}" if figure.least == figure.most else f"{figure.least:,} to {figure.most:,}"
