import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import noniid_lib
from noniid_lib.api.shards import open_shards
from noniid_lib.errors import RequestError
from noniid_lib.lake import file_list
from noniid_lib.lake.operations import Lake
from noniid_lib.lake.verify import verify
from tests.lake.sample import publish

SHARDS = {("train", 10): [1] * 12, ("train", 2): [2], ("test", 2): [1], ("server", None): [4]}


@pytest.fixture
def shards(lake):
    publish(lake, 1, SHARDS, devices=11)
    return open_shards(lake.location.url)


def test_a_devices_parts_come_in_numeric_order(shards):
    assert (shards.devices, shards.splits) == (11, ["train", "test", "server"])
    assert shards.counts["rows"].to_pylist() == [12, 2, 1, 4]
    assert shards.device(np.int64(10))["part"].to_pylist() == list(range(12))


def test_a_device_is_found_across_the_row_groups_of_the_file_list(lake, monkeypatch):
    monkeypatch.setattr(file_list, "_GROUP_ROWS", 5)
    version = publish(lake, 1, SHARDS, devices=11)
    shards = open_shards(lake.location)
    assert shards.device(10)["part"].to_pylist() == list(range(12)) and "files" not in vars(shards.version.manifest)
    assert shards.version.manifest.files == version.manifest.files and len(version.manifest.listed) == 3


def test_reading_a_device_loads_no_heavy_library(lake, shards):
    code = "import sys, noniid_lib; noniid_lib.open_shards(sys.argv[1]).device(2); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, lake.location.url], text=True).split()
    assert not {"polars", "pandas", "scipy", "pyarrow.compute"} & set(loaded)


@pytest.mark.extra
def test_a_process_that_has_just_read_a_device_exits_cleanly(lake, shards):
    code = "import sys, noniid_lib; noniid_lib.open_shards(sys.argv[1]).device(2)"
    assert {subprocess.call([sys.executable, "-c", code, lake.location.url]) for _ in range(30)} == {0}


def test_a_device_without_rows_is_an_empty_table(shards):
    assert shards.device(10, "test") == shards.device(0) == shards.device(2).slice(0, 0)


def test_pooled_rows_carry_their_device(shards):
    assert shards.pooled()["device"].to_pylist() == [2] * 2 + [10] * 12
    assert shards.pooled("server").to_pydict() == {"number": [1] * 4, "part": [0] * 4}


@pytest.mark.parametrize(
    ("device", "split", "message"),
    [
        *[(device, "train", "0 to 10") for device in (11, -1, "2", 2.0, True)],
        (2, "tset", 'Did you mean "test"'),
        (0, "server", "pooled"),
    ],
)
def test_unknown_devices_and_splits_are_refused(shards, device, split, message):
    with pytest.raises(RequestError, match=message):
        shards.device(device, split)


def test_shards_stay_with_their_version(lake, shards):
    through_link = open_shards(f"{lake.location}/latest")
    publish(lake, 2)
    assert shards.device(2)["number"].to_pylist() == through_link.device(2)["number"].to_pylist() == [1, 1]
    lake.prune(1)
    with pytest.raises(RequestError, match="pruned"):
        shards.device(2)


def test_vertical_shards_pool_with_nulls_for_other_devices_columns(lake):
    table = pa.table({"a": [1, 2], "b": [3.0, 4.0], "y": [0, 1]})
    version = noniid_lib.partition(table, label="y", scheme={"kind": "vertical", "devices": 2}).publish(
        lake.location.url
    )
    pooled = open_shards(version).pooled()
    assert (pooled.num_rows, pooled["a"].null_count, pooled["b"].null_count) == (4, 2, 2)
    assert verify(version) == []


def test_a_device_on_s3_costs_one_request_a_file(s3):
    publish(Lake(s3.bucket), 1)
    shards = open_shards(s3.bucket.url)
    shards.device(0)
    s3.calm()
    assert shards.device(1).num_rows == 3
    assert len(s3.requests) == 1
