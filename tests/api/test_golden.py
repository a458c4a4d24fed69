"""What a seed gives. If a change moves one of these on purpose, raise ALGORITHM and run this file as a script."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from noniid_lib import partition
from noniid_lib.lake.identity import ALGORITHM
from noniid_lib.randomness import scramble
from tests.samples import HORIZONTAL_SCHEMES

GOLDEN = Path(__file__).with_name("golden.json")
ROW = np.arange(2000)
FRAME = pl.DataFrame({"y": ROW % 13 % 5, "x": ROW * 37 % 101, "site": ROW // 8 % 12, "patient": ROW // 4})
KEYS = {
    "plain": {},
    "splits": {"holdout": 0.2, "folds": 3, "server_holdout": 50},
    "groups": {"group_column": "patient"},
}
CASES = [f"{scheme} {keys}" for scheme in HORIZONTAL_SCHEMES for keys in KEYS]


def fingerprint(case):
    scheme, keys = case.split()
    return partition(FRAME, label="y", scheme=HORIZONTAL_SCHEMES[scheme], seed=5, **KEYS[keys]).summary.fingerprint


@pytest.mark.parametrize("case", CASES)
def test_a_seed_gives_the_partition_that_it_always_gave(case):
    golden = json.loads(GOLDEN.read_text())
    assert (ALGORITHM, fingerprint(case)) == (golden["algorithm"], golden[case])


def test_the_order_within_a_shard_is_one_to_one():
    assert len(np.unique(scramble(np.arange(10**6), 3, "shard order"))) == 10**6


if __name__ == "__main__":
    GOLDEN.write_text(
        json.dumps({"algorithm": ALGORITHM, **{case: fingerprint(case) for case in CASES}}, indent=1) + "\n"
    )
