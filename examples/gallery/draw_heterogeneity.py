"""Redraw the gallery's pictures of heterogeneity beyond one skewed label.

Run `python examples/fashion_mnist.py` and `python examples/fortunes.py` first. Needs the plot extra.
"""

import tempfile
from typing import Any

import numpy as np
import polars as pl
from draw import FASHION, GALLERY, save
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import noniid_lib

LABELS = pl.read_parquet(FASHION, columns=["label"])
CLINICS = pl.read_parquet(GALLERY / "clinics.parquet")
IID = {"kind": "iid", "devices": 10}
DIRICHLET = {"kind": "dirichlet", "devices": 20, "alpha": 0.5}


def placed(frame: pl.DataFrame, label: str | None, **keys: Any) -> pl.DataFrame:
    """The rows that are on devices, with their places and added columns."""
    found = noniid_lib.partition(frame, label, **keys)
    added = pl.DataFrame(found.added) if found.added.num_columns else []
    return frame.with_columns(*added, device=found.device, split=found.split).filter(pl.col("device") >= 0)


def panel(title: str, **labels: str) -> Axes:
    axes = Figure((7.5, 3.2), layout="constrained").subplots()
    axes.set(title=title, **labels)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def bars(rows: pl.DataFrame, colour: str, title: str, across: str = "device", counted: str = "rows") -> Axes:
    axes, width = panel(title, xlabel=across, ylabel=counted), rows[across].to_numpy().max() + 1
    bottom, parts = np.zeros(width), rows.sort(colour).partition_by(colour, as_dict=True)
    palette = colormaps["tab10" if len(parts) <= 10 else "tab20"]
    for at, ((name,), part) in enumerate(parts.items()):
        heights = np.bincount(part[across], minlength=width)
        axes.bar(range(width), heights, bottom=bottom, label=str(name), color=palette(at))
        bottom += heights
    axes.set(xticks=range(width), ylim=(0, 1.05 * bottom.max()))
    axes.legend(title=colour, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=7)
    return axes


def clusters() -> Axes:
    texts = pl.read_parquet(GALLERY.parent / "data" / "fortunes.parquet")
    keys: dict[str, Any] = {"skew_by": {"clusters": 10, "of": "text"}, "scheme": DIRICHLET}
    notes = noniid_lib.partition(texts, **keys).summary.notes
    words = [", ".join(note.text.split(": ")[1].split(", ")[:3]) for note in notes if note.text.startswith("Cluster ")]
    rows = placed(texts, None, **keys).with_columns(pl.col("cluster").replace_strict(dict(enumerate(words))))
    return bars(rows, "cluster", "skew_by: 10 clusters of text")


def lists() -> Axes:
    findings = {"high glucose": pl.col("glucose") > 115, "high pressure": pl.col("pressure") > 140}
    tags = pl.concat_list("diagnosis", *(pl.when(has).then(pl.lit(name)) for name, has in findings.items()))
    rows = placed(CLINICS.with_columns(tags=tags.list.drop_nulls()), "tags", scheme={**DIRICHLET, "devices": 10})
    return bars(rows.explode("tags"), "tags", "A list of labels in each row", counted="labels")


def within() -> Axes:
    rows = placed(CLINICS.filter(pl.col("clinic") < "clinic 05"), None, scheme={**IID, "devices": 4}, within="clinic")
    return bars(rows, "clinic", "within: clinic, with 4 devices each")


def long_tail() -> Axes:
    rows = placed(LABELS, "label", scheme={**DIRICHLET, "devices": 10}, subsample={"long_tail": 100})
    return bars(rows, "device", "subsample: {long_tail: 100}", across="label")


def iid_share() -> Axes:
    scheme = {"kind": "sorted-blocks", "devices": 20, "blocks_per_device": 1, "iid_share": 0.3}
    return bars(placed(LABELS, "label", scheme=scheme), "label", "sorted-blocks with iid_share: 0.3")


def phases() -> Axes:
    rows = placed(LABELS, "label", scheme={**DIRICHLET, "devices": 5, "alpha": 2}, phases={"count": 5, "by": "label"})
    return bars(rows.filter(device=0), "label", "phases: {count: 5, by: label}, on device 0", across="phase")


def time_column() -> Axes:
    visits = CLINICS.head(500).with_row_index("day")
    rows = placed(visits, "diagnosis", scheme=IID, time_column="day", holdout=0.2)
    axes = panel("time_column: day, with holdout: 0.2", xlabel="day", ylabel="device")
    for split in ("train", "test"):
        axes.plot(*rows.filter(split=split).select("day", "device"), "|", label=split, markersize=9)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return axes


def noise() -> Axes:
    rows = placed(LABELS, "label", scheme={**IID, "devices": 20}, relabel={"noise": [0.2, 0.8], "devices": 0.6})
    observed = pl.when(pl.col("label") == pl.col("label_observed")).then(pl.lit("true")).otherwise(pl.lit("wrong"))
    return bars(rows.with_columns(observed=observed), "observed", "relabel: {noise: [0.2, 0.8], devices: 0.6}")


def drift() -> Axes:
    with tempfile.TemporaryDirectory() as lake:
        version = noniid_lib.run(GALLERY.parent / "papers" / "feddrift.yaml", dest=lake)
        rows = pl.read_parquet(f"{version.location}/train", hive_partitioning=True)
    swapped = rows.filter(pl.col("label") != pl.col("label_observed"))
    axes = panel("relabel: swaps on a schedule", xlabel="phase", ylabel="device")
    for (low,), cells in swapped.filter(pl.col("label") % 2 == 1).sort("label").group_by("label", maintain_order=True):
        axes.plot(*cells.select("phase", "device").unique(), "s", markersize=12, label=f"{low} ↔ {low + 1}")
    axes.set(xlim=(-0.5, 10.5), xticks=range(11), ylim=(-0.7, 9.7), yticks=range(10))
    axes.legend(title="swapped", loc="upper left", bbox_to_anchor=(1, 1), frameon=False, labelspacing=1)
    return axes


def rotation() -> Axes:
    with tempfile.TemporaryDirectory() as lake:
        version = noniid_lib.run({"source": FASHION, "dest": lake, "scheme": {**IID, "devices": 12}}, subsample=120)
        shards, turn = noniid_lib.open_shards(version), noniid_lib.Rotation(groups=4)
        images = [shards.rows(device, transform=turn).to_numpy()[0][:4].reshape(-1, 28) for device in range(12)]
    axes = panel("Rotation(groups=4)", xlabel="device")
    axes.imshow(np.hstack(images), cmap="gray_r", extent=(-0.5, 11.5, 0, 4))
    axes.set(xticks=range(12), yticks=[])
    return axes


if __name__ == "__main__":
    for picture in (clusters, lists, within, long_tail, iid_share, phases, time_column, noise, drift, rotation):
        figure = picture().figure
        assert isinstance(figure, Figure)
        save(figure, picture.__name__.replace("_", "-"))
