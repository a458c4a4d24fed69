"""What each kind of heterogeneity adds to a plain run, and clustering beside scikit-learn's KMeans.

`python -m benchmarks.heterogeneity --repeats 1 within phases` times only the keys named.
"""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from benchmarks import contenders
from benchmarks.inputs import DATA, table
from benchmarks.measure import OUT, clear, heading, megabytes, middle, once, row, timed

DEVICES, CLUSTERS, WIDTH = 100, 100, 384
_DIRICHLET = {"kind": "dirichlet", "devices": DEVICES, "alpha": contenders.ALPHA}
KEYS: dict[str, dict[str, Any]] = {
    "skew_by": {"skew_by": "topic"},
    "lists": {"label": "tags"},
    "within": {"within": "domain", "scheme": {**_DIRICHLET, "devices": DEVICES // 5}},
    "subsample": {"subsample": {"rows": 0.9, "long_tail": 2}},
    "iid_share": {"scheme": {**_DIRICHLET, "iid_share": 0.1}},
    "phases": {"phases": 5},
    "tasks": {"phases": {"count": 5, "by": "label"}},
    "time_column": {"time_column": "time", "holdout": 0.2},
    "noise": {"relabel": {"noise": [0.5, 1], "devices": 0.6}},
    "swap": {"relabel": {"swap": [[1, 2], [3, 4]]}},
}


def _keyed(rows: int, first: int) -> pl.DataFrame:
    """Times are in no order, which is the slow case."""
    rng = np.random.default_rng(first + 1)
    tags = pl.Series(rng.integers(10, size=(rows, 3)) + np.array([0, 10, 20])).arr.to_list()
    return pl.DataFrame(table(rows, first)).with_columns(
        topic=rng.integers(30, size=rows),
        domain=rng.integers(5, size=rows),
        time=pl.Series(1_700_000_000_000 + rng.integers(10**10, size=rows)).cast(pl.Datetime("ms")),
        tags=pl.lit(tags).list.head(pl.lit(pl.Series(rng.integers(1, 4, size=rows)))),
    )


def _embedded(rows: int, first: int) -> pl.DataFrame:
    """Unit vectors round 300 centres, which overlap."""
    rng, centres = np.random.default_rng(first + 1), np.random.default_rng(0).standard_normal((300, WIDTH), np.float32)
    vectors = centres[rng.integers(len(centres), size=rows)] + 2 * rng.standard_normal((rows, WIDTH), np.float32)
    return pl.DataFrame({"vector": vectors / np.linalg.norm(vectors, axis=1, keepdims=True)})


def source(part: Callable[[int, int], pl.DataFrame], rows: int, at_once: int) -> Path:
    path = DATA / f"{part.__name__.lstrip('_')}-{rows}.parquet"
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        with pq.ParquetWriter(path.with_suffix(".tmp"), part(1, 0).to_arrow().schema, use_dictionary=False) as writer:
            for first in range(0, rows, at_once):
                writer.write_table(part(min(at_once, rows - first), first).to_arrow())
        path.with_suffix(".tmp").rename(path)
    return path


def noniid_clusters(source: str, dest: str, devices: int) -> contenders.Work:
    """From the file to each row's cluster and device. Like its rival, it writes nothing."""
    from noniid_lib import steps
    from noniid_lib.recipe.load import load_recipe

    keys = {"source": source, "dest": dest, "skew_by": {"clusters": CLUSTERS, "of": "vector"}, "scheme": _DIRICHLET}
    return lambda: steps.decide(steps.open_job(load_recipe(keys), writes=False))


def sklearn_clusters(source: str, dest: str, devices: int) -> contenders.Work:
    from sklearn.cluster import KMeans

    def work() -> None:
        vectors = pq.read_table(source)["vector"].combine_chunks().flatten().to_numpy().reshape(-1, WIDTH)
        KMeans(CLUSTERS, random_state=0).fit(vectors)

    return work


def _keys(names: Sequence[str], repeats: int, rows: int) -> None:
    path, cases = source(_keyed, rows, 10**6), {"none": {}, **{name: KEYS[name] for name in names}}
    rounds = [[once("noniid", path, DEVICES, **keys) for keys in cases.values()] for _ in range(repeats)]
    results = [middle(results) for results in zip(*rounds, strict=True)]
    heading(f"key, on {rows:,} rows to {DEVICES} devices", "time", "added", "peak memory")
    for name, result in zip(cases, results, strict=True):
        row(name, f"{result.seconds:.2f} s", f"{result.seconds / results[0].seconds - 1:+.0%}", megabytes(result.peak))


def _clusters(repeats: int, rows: int) -> None:
    path = source(_embedded, rows, 20_000)
    heading(f"{rows:,} embeddings of {WIDTH} numbers into {CLUSTERS} clusters", "time", "peak memory")
    for contender, name in {"noniid_clusters": "noniid", "sklearn_clusters": "scikit-learn's KMeans"}.items():
        words = [sys.executable, "-m", "benchmarks.heterogeneity", "--contender", contender, path]
        runs = [json.loads(timed(words)[1].splitlines()[-1]) for _ in range(repeats)]
        seconds, peak = np.median([(run["seconds"], run["peak"]) for run in runs], axis=0)
        row(name, f"{seconds:.1f} s", megabytes(peak))


def main(repeats: int, names: Sequence[str] = (*KEYS, "clusters"), rows: int = 10**7) -> None:
    if keys := [name for name in names if name != "clusters"]:
        _keys(keys, repeats, rows)
    if "clusters" in names:
        _clusters(repeats, rows // 10)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.heterogeneity", description=__doc__)
    parser.add_argument("names", nargs="*", default=[*KEYS, "clusters"], help=f"Of {', '.join(KEYS)}, clusters.")
    parser.add_argument("--repeats", type=int, default=3, help="Runs of each, whose median is shown.")
    parser.add_argument("--rows", type=int, default=10**7, help="The table's rows. Clustering gets a tenth as many.")
    parser.add_argument("--contender", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*KEYS, "clusters"}:
        parser.error(f"unknown keys: {', '.join(sorted(unknown))}")
    if arguments.contender:
        vars(contenders).update(noniid_clusters=noniid_clusters, sklearn_clusters=sklearn_clusters)
        contenders.main(*arguments.contender, str(OUT), str(DEVICES))
    else:
        main(arguments.repeats, arguments.names, arguments.rows)
        clear()
