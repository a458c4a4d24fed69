"""Redraw the pictures in docs/images, and the made-up table that four of them use.

Run `python examples/fashion_mnist.py` first. Needs the plot extra.
"""

import io
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import yaml
from matplotlib.figure import Figure
from PIL import Image

import noniid_lib

GALLERY = Path(__file__).resolve().parent
IMAGES = GALLERY.parent.parent / "docs" / "images"
FASHION = GALLERY.parent / "data" / "fashion-mnist" / "train.parquet"
KINDS = {"classes": "heatmap", "sorted-blocks": "bubbles", "table": "heatmap", "vertical": "heatmap"}


def clinics(rows: int = 2000) -> pl.DataFrame:
    """Invented patients. Clinics differ in size and in their patients' ages, and the diagnosis follows age."""
    rng = np.random.default_rng(0)
    clinic = rng.choice(12, rows, p=rng.dirichlet(np.full(12, 4)))
    age = rng.normal(rng.uniform(15, 75, 12)[clinic], 13).clip(1, 99).round()
    typical_age = {"asthma": 12, "migraine": 33, "diabetes": 55, "arthritis": 75}
    diagnosis = np.abs(rng.normal(age, 12)[:, None] - list(typical_age.values())).argmin(axis=1)
    measures = {"pulse": (72, 9), "pressure": (122, 14), "glucose": (98, 15), "weight": (74, 13)}
    return pl.DataFrame(
        {
            "clinic": [f"clinic {number:02}" for number in clinic],
            "age": age,
            **{name: rng.normal(mean, spread, rows).round() for name, (mean, spread) in measures.items()},
            "diagnosis": np.array(list(typical_age))[diagnosis],
        }
    )


def save(figure: Figure, name: str, dpi: int = 130) -> None:
    """With a palette, which makes the file a third of the size."""
    sink = io.BytesIO()
    figure.savefig(sink, dpi=dpi)
    picture = Image.open(sink).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    picture.save(IMAGES / f"{name}.png", optimize=True)


def main() -> None:
    clinics().write_parquet(GALLERY / "clinics.parquet")
    for path in sorted(GALLERY.glob("*.yaml")):
        with chdir(GALLERY):  # a recipe's paths are relative to its file
            recipe = yaml.safe_load(path.read_text())
            partition = noniid_lib.partition(pq.read_table(recipe["source"]), recipe["label"], scheme=recipe["scheme"])
        save(noniid_lib.plot(partition, kind=KINDS.get(path.stem, "bars")), path.stem)
    schemes = [
        {"kind": "iid"},
        {"kind": "dirichlet", "alpha": 0.3},
        {"kind": "qp", "classes_per_device": 3, "min_per_class": 400},
    ]
    table = pq.read_table(FASHION)
    partitions = [noniid_lib.partition(table, "label", scheme={**scheme, "devices": 16}) for scheme in schemes]
    save(noniid_lib.plot(partitions, size=(10.5, 3.1)), "partition", dpi=170)


if __name__ == "__main__":
    main()
