"""A source larger than the memory budget, in one process and on Dask."""

import os
import tempfile

from benchmarks.inputs import DATA, source
from benchmarks.measure import Result, clear, heading, megabytes, middle, once, row

CASES = [("19 million rows", "local"), ("190 million rows", "local"), ("190 million rows", "dask")]


def _with_full_cache(name: str, executor: str) -> Result:
    """A sparse file fills the page cache first, so that the small run is no better off than the large one.

    Otherwise only its source would be cached, and only it would fit in memory that the machine has just used.
    """
    clear()
    for path in source(name).iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with tempfile.TemporaryFile(dir=DATA) as filler:
        filler.truncate(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        block = bytearray(2**24)
        while filler.readinto(block):
            pass
        return once("noniid", source(name), 1000, fresh=False, memory="1GB", executor=executor)


def main(repeats: int) -> None:
    heading("source, to 1,000 devices with `memory: 1GB`", "size", "executor", "time", "peak memory of the driver")
    rounds = [[_with_full_cache(*case) for case in CASES] for _ in range(repeats)]
    for (name, executor), results in zip(CASES, zip(*rounds, strict=True), strict=True):
        size, result = sum(path.stat().st_size for path in source(name).iterdir()), middle(results)
        row(name, megabytes(size), executor, f"{result.seconds:.1f} s", megabytes(result.peak))
