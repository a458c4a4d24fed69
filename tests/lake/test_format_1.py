"""A lake that was published in format 1 must stay usable. Never make its files again."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from noniid_lib import diff, open_shards, replay, run
from noniid_lib.api.audit import audit
from noniid_lib.lake.operations import Lake
from noniid_lib.storage.location import Location
from tests.samples import places, shards


@pytest.fixture(params=["dirichlet", "owner"])
def lake(request, tmp_path, monkeypatch):
    """Two versions: of first.parquet, and its extension to second.parquet, which lacks some of the first's rows."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy"))
    return request.param


def test_every_version_verifies_against_its_source(lake):
    second, first = (entry.version for entry in Lake(Location.parse(lake)).history())
    assert audit(first, "first.parquet") == audit(second, "second.parquet") == []
    rows = pl.read_parquet("second.parquet")
    assert_frame_equal(shards(second).select(rows.columns).sort("id"), rows)
    assert open_shards(lake).device(0).num_rows == shards(second).filter(device=0, split="train").height > 0
    assert diff(first.location.url, lake).rows.moved == 0


def test_it_replays_with_the_same_rows_in_the_same_order(lake):
    assert_frame_equal(shards(replay(lake, "replayed", "second.parquet")), shards(open_shards(lake).version))


def test_it_extends_and_absent_rows_return(lake):
    _, first = Lake(Location.parse(lake)).history()
    assert_frame_equal(places(run(f"{lake}.yaml", source="first.parquet")), places(first.version))
