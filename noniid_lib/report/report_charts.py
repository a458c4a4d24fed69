"""The report's charts: figures as inline SVG, with the numbers that hovering shows."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from noniid_lib.report import figures  # first, as it says which extra to install

# isort: split
from matplotlib.figure import Figure

from noniid_lib.arrays import Ints
from noniid_lib.places import SERVER, TRAIN, UNSEEN
from noniid_lib.report import charts
from noniid_lib.report.grid import Grid
from noniid_lib.report.plotting import ROOM, panels
from noniid_lib.report.scheme_classes import By
from noniid_lib.report.subjects import Subject

_WIDTH = 10.5


@dataclass(frozen=True)
class Chart:
    heading: str
    caption: str
    svg: str
    panels: list[dict[str, Any]]


def overview(subjects: Sequence[Subject]) -> list[Chart]:
    """The train split of one subject, or of several side by side."""
    several = len(subjects) > 1
    # A page of many panels has fewer pixels for each, and must stay small.
    room = (100, 25) if several else None

    def train(heading: str, caption: str, kind: str, shares: bool, by: By = "auto") -> Chart:
        grids = panels(subjects, kind, TRAIN, room=room, by=by)
        if any(grid.of_labels for grid in grids.values()):
            caption += " A row counts once for each of its labels."
        return _of_grids(heading, caption, grids if several else {"": next(iter(grids.values()))}, kind, shares)

    if all(subject.summary.device_columns for subject in subjects):
        return [train("Columns on each device", "Every device holds every row.", "heatmap", False)]
    found = []
    if any(subject.summary.classes and subject.summary.skew_classes for subject in subjects):
        caption = "Train rows, by the classes that the scheme shared out. The charts that follow are of the label."
        found.append(train("The scheme's classes on each device", caption, "heatmap", False, "scheme"))
    if any(subject.summary.classes or subject.summary.skew_classes for subject in subjects):
        found += [
            train("Classes on each device", "Train rows. A white cell has none.", "heatmap", False),
            train("Class mix", "Each device's train rows, scaled to 100%.", "bars", True),
        ]
    if not (several and found):
        found.append(
            train("Rows on each device", "Train rows, stacked by class." if found else "Train rows.", "bars", False)
        )
    if several:
        sizes = {subject.name: subject.shown("scheme").counts[TRAIN].device_totals() for subject in subjects}
    else:
        counts = subjects[0].shown("scheme").counts
        sizes = {split: table.device_totals() for split, table in counts.items() if split != SERVER}
    return [*found, _sizes(sizes, "train rows" if several else "rows")]


def other_splits(subjects: Sequence[Subject]) -> list[Chart]:
    """One subject's other splits in full; of several subjects, how closely each split follows train."""
    subjects = [subject.shown() for subject in subjects]
    subjects = [subject for subject in subjects if subject.summary.classes and not subject.summary.device_columns]
    pairs: dict[str, dict[str, tuple[Grid, Grid]]] = {}
    for subject in subjects:
        train = subject.grid(TRAIN, ROOM["bars"])
        for split, skew in subject.summary.splits.items():
            if skew.rows and split not in (TRAIN, UNSEEN, SERVER):
                other = subject.grid(split, ROOM["bars"], like=train)
                pairs.setdefault(split, {})[subject.name] = train, other
    found = []
    for split, grids in list(pairs.items())[:3]:
        heading = f"Train against {split}"
        if len(subjects) == 1:
            both = dict(zip((TRAIN, split), grids[subjects[0].name], strict=True))
            found.append(_of_grids(heading, "The same devices, in the same order.", both, "bars", True))
        found.append(_agreement(heading if len(subjects) > 1 else "", split, grids))
    if len(subjects) == 1 and UNSEEN in subjects[0].summary.splits:
        [grid] = panels(subjects, "bars", UNSEEN).values()
        found.append(_of_grids("Unseen devices", "Devices held out of training.", {"": grid}, "bars", False))
    return found


def _of_grids(heading: str, caption: str, grids: Mapping[str, Grid], kind: str, shares: bool) -> Chart:
    figure = figures.draw(grids, kind, shares, width=_WIDTH)
    hover = []
    for number, (axes, grid) in enumerate(zip(figure.axes, grids.values(), strict=False)):
        axes.patch.set_gid(f"panel-{number}")
        hover.append(
            {
                "stacked": kind == "bars",
                "top": None if shares else float(axes.get_ylim()[1]),
                "devices": grid.device_names,
                "names": grid.names,
                "unit": grid.unit,
                "values": grid.values.tolist(),
            }
        )
    return Chart(heading, caption, _svg(figure), hover)


def _sizes(sizes: dict[str, Ints], unit: str) -> Chart:
    with figures.styled():
        figure, [axes] = figures.canvas(1, 1, (_WIDTH, 2.7))
        charts.size_curves(axes, sizes, unit)
    return Chart("Device sizes", "All devices that hold rows.", _svg(figure), [])


def _agreement(heading: str, split: str, pairs: Mapping[str, tuple[Grid, Grid]]) -> Chart:
    across = min(len(pairs), 3)
    with figures.styled():
        figure, all_axes = figures.canvas(len(pairs), across, (_WIDTH, 2.8 * -(-len(pairs) // across)))
        for axes, (name, (train, other)) in zip(all_axes, pairs.items(), strict=True):
            charts.agreement(axes, train, other, split)
            axes.set_title(charts.plain(name, 36) if len(pairs) > 1 else "")
    caption = (
        f"A dot for each class on each of up to {ROOM['bars'][0]} devices. "
        f"On the line, the class has the same share of the device's {split} rows as of its train rows."
    )
    return Chart(heading, caption, _svg(figure), [])


def _svg(figure: Figure) -> str:
    """Text stays text, which matplotlib escapes and the browser sets, in fonts that have any script's glyphs."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        svg = figures.encode(figure, "svg", dpi=170, **{"svg.fonttype": "none"}).decode()
    return svg[svg.index("<svg") :]
