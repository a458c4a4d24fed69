"""From a CSV to shards, beside Flower Datasets. Run as a script, it times one contender in a process of its own."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import contenders
from benchmarks.inputs import DATA
from benchmarks.measure import OUT, clear, heading, megabytes, row, timed

DEVICES = 100
_ROWS_AT_ONCE = 50_000
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}


def csv_file(size: int) -> Path:
    """An id, a label, two columns of text, four of whole numbers and twelve of fractions."""
    path, rng, start = DATA / f"table-{size}.csv", np.random.default_rng(0), 0
    if path.exists():
        return path
    DATA.mkdir(exist_ok=True)
    with path.with_suffix(".tmp").open("wb") as file:
        while file.tell() < size:
            frame = pl.DataFrame(
                {"id": np.arange(start, start + _ROWS_AT_ONCE), "label": rng.integers(10, size=_ROWS_AT_ONCE)}
                | {f"count{n}": rng.integers(10 ** (n + 1), size=_ROWS_AT_ONCE) for n in range(4)}
                | {f"x{n}": rng.normal(size=_ROWS_AT_ONCE) for n in range(12)}
            ).with_columns(site=pl.format("site {}", "count1"), remark=pl.format("seen, as case {}", "count3"))
            frame.write_csv(file, include_header=not start, float_precision=5)
            start += _ROWS_AT_ONCE
    return path.with_suffix(".tmp").rename(path)


def flower_csv(source: str, dest: str, devices: int) -> contenders.Work:
    """Through `load_dataset`, with a cache that starts empty."""
    from datasets import load_dataset
    from flwr_datasets.partitioner import DirichletPartitioner

    def work() -> None:
        partitioner = DirichletPartitioner(devices, "label", contenders.ALPHA, min_partition_size=1)
        partitioner.dataset = load_dataset("csv", data_files=source, split="train", cache_dir=f"{dest}/cache")
        for device in range(devices):
            partitioner.load_partition(device).to_parquet(f"{dest}/device={device}/part.parquet")

    return work


def _once(contender: str, source: Path) -> tuple[float, float, float]:
    clear()
    whole, printed = timed([sys.executable, "-m", "benchmarks.conversion", contender, source], _OFFLINE)
    figures = json.loads(printed.splitlines()[-1])
    return figures["seconds"], whole, figures["peak"]


def main(repeats: int, size: int = 500_000_000) -> None:
    source, names = csv_file(size), {"noniid": "noniid", "flower_csv": "Flower Datasets"}
    seconds, whole, peak = np.median([[_once(name, source) for name in names] for _ in range(repeats)], axis=0).T
    heading(f"{megabytes(os.path.getsize(source))} of CSV to {DEVICES} shards", "seconds", "with start-up", "memory")
    for at, name in enumerate(names.values()):
        row(name, f"{seconds[at]:.1f}", f"{whole[at]:.1f}", megabytes(peak[at]))


if __name__ == "__main__":
    vars(contenders)["flower_csv"] = flower_csv
    contenders.main(sys.argv[1], sys.argv[2], str(OUT), str(DEVICES))
