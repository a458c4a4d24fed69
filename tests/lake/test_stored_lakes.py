"""Lakes that were published in each format must stay usable. Never make their files again."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from noniid_lib import RequestError, diff, open_shards, replay, run
from noniid_lib.api.audit import audit
from noniid_lib.lake.operations import Lake
from noniid_lib.storage.location import Location
from tests.lake.sample import assert_tidy, snapshot
from tests.samples import places, shards


@pytest.fixture(params=["format-1/dirichlet", "format-1/owner", "format-2/dirichlet", "format-2/owner"])
def lake(request, tmp_path, monkeypatch):
    """Two versions: of first.parquet, and its extension to second.parquet, which lacks some of the first's rows."""
    folder, name = request.param.split("/")
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(folder), tmp_path / "copy"))
    return name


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


FORMAT_1 = pytest.mark.parametrize("lake", ["format-1/dirichlet"], indirect=True)


def test_it_tags_rolls_back_and_prunes(lake):
    stored = Lake(Location.parse(lake))
    second, first = (entry.version for entry in stored.history())
    stored.tag(second.id, "kept"), stored.promote(first.id)
    assert run(f"{lake}.yaml", source="second.parquet").status == "held"
    assert stored.prune(1) == []
    stored.untag("kept")
    assert stored.prune(1) == [second.id] and audit(first, "first.parquet") == []
    assert_tidy(stored)


@FORMAT_1
def test_only_a_new_commit_upgrades_it(lake):
    stored = Lake(Location.parse(lake))
    before = snapshot(stored.location / "commits")
    with stored.scratch():
        stored.promote(open_shards(lake).version.id)
    stored.clear_leftovers()
    assert stored.prune(2) == [] and snapshot(stored.location / "commits") == before
    assert '"format": 1' in Path(lake, "latest.json").read_text()
    run(f"{lake}.yaml", source="first.parquet")
    assert '"format": 2' in Path(lake, "latest.json").read_text()


@FORMAT_1
def test_what_a_killed_run_of_format_1_left_is_cleared(lake):
    stored = Lake(Location.parse(lake))
    second, first = (entry.version for entry in stored.history())
    Path(lake, "commits/2.json").unlink(), Path(lake, "latest.json").unlink()
    for name in (".run", "/manifest.json"):
        (stored.location / f".staging/{second.id}.{'0' * 32}{name}").write(b"")
    stored.clear_leftovers()
    assert stored.latest_id() == first.id
    assert_tidy(stored)


@FORMAT_1
def test_a_gap_in_a_log_of_format_1_is_remembered(lake):
    stored = Lake(Location.parse(lake))
    second, _ = (entry.version for entry in stored.history())
    Path(lake, "commits/2.json").unlink()
    run(f"{lake}.yaml", source="first.parquet", seed=7, extend=False)
    with pytest.raises(RequestError, match="has lost"):
        run(f"{lake}.yaml", source="first.parquet")
    stored.promote(second.id)
    assert run(f"{lake}.yaml", source="first.parquet").manifest.parent == second.id
