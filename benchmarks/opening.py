"""Opening a lake and reading one device, in a new process and with the imports."""

import json
import sys
from statistics import median

import numpy as np
import pyarrow as pa

import noniid_lib
from benchmarks.inputs import DATA
from benchmarks.measure import heading, megabytes, row, timed

_READ = """
import json, re, sys, noniid_lib
rows = noniid_lib.open_shards(sys.argv[1]).device(int(sys.argv[2])).num_rows
print(json.dumps([rows, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024]))
"""


def _lake(devices: int) -> str:
    """Two rows on each device."""
    dest = DATA / f"lake-of-{devices}"
    if not (dest / "latest.json").exists():
        table = pa.table({"x": np.arange(2 * devices), "y": np.arange(2 * devices) % 10})
        noniid_lib.partition(table, label="y", scheme={"kind": "iid", "devices": devices}).publish(dest)
    return str(dest)


def main(repeats: int, sizes: tuple[int, ...] = (1000, 10**6)) -> None:
    heading("devices", "whole process", "peak memory")
    for devices in sizes:
        words = [sys.executable, "-c", _READ, _lake(devices), devices // 2]
        runs = [(seconds, *json.loads(printed)) for seconds, printed in (timed(words) for _ in range(repeats))]
        seconds, rows, peak = map(median, zip(*runs, strict=True))
        assert rows == 2
        row(f"{devices:,}", f"{seconds:.2f} s", megabytes(peak))
