import json
import time

import pytest

import noniid_lib
from noniid_lib.api.shards import open_shards
from noniid_lib.errors import GoneError, RequestError
from noniid_lib.lake.commits import newest_commit
from noniid_lib.lake.operations import Lake
from noniid_lib.lake.verify import verify
from noniid_lib.storage.location import Location
from tests.lake import processes
from tests.lake.processes import LONG, context, finish, start
from tests.lake.sample import assert_tidy, assert_whole, ids, publish, recipe, version_id, versions_of


def race(work, arguments, read):
    together = context.Barrier(len(arguments))
    writers, reads = [start(work, *each, together) for each in arguments], 0
    try:
        while any(writer.is_alive() for writer in writers):
            read()
            reads += 1
            time.sleep(0.02)
    finally:
        codes = [finish(writer) for writer in writers]
    assert reads and set(codes) == {0}


@pytest.mark.parametrize("anywhere", ["disk", pytest.param("s3", marks=pytest.mark.extra)], indirect=True)
def test_eight_real_runs_lose_no_version_and_a_reader_sees_only_whole_ones(any_lake, tmp_path):
    plan = recipe(Location(str(tmp_path)), any_lake.location)
    noniid_lib.run(plan, seed=99)

    def read():
        pointer = json.loads((any_lake.location / "latest.json").read())
        for way in (any_lake.location, pointer["location"]):
            assert sorted(open_shards(way).pooled()["id"].to_pylist()) == list(range(2000))

    race(processes.run_recipe, [[plan | {"seed": seed}] for seed in (0, 0, 1, 1, 2, 3, 4, 5)], read)
    assert sorted(version.manifest.recipe["seed"] for version in versions_of(any_lake)) == [0, 1, 2, 3, 4, 5, 99]
    assert [verify(version) for version in versions_of(any_lake)] == [[]] * 7
    assert_tidy(any_lake)


def test_eight_writers_each_get_their_commits(lake):
    publish(lake, 0)
    numbers = [range(first, first + 5) for first in range(0x100, 0x180, 0x10)]
    race(processes.write_many, [(lake, own) for own in numbers], lambda: assert_whole(lake))
    assert set(ids(lake)) == {version_id(number) for own in [[0], *numbers] for number in own}
    assert newest_commit(lake.location).commit == len((lake.location / "commits").names()) == 2 * 41
    assert_tidy(lake)


@pytest.mark.parametrize(
    ("anywhere", "lacking"),
    [("disk", None), ("disk", "everything"), pytest.param("s3", None, marks=pytest.mark.extra)],
    indirect=["anywhere"],
)
def test_racing_publish_promote_tag_and_prune_leave_a_whole_latest(any_lake, lacking):
    publish(any_lake, 1)
    rounds = 30 if LONG and any_lake.location.is_local else 1
    if lacking:
        (any_lake.location / "latest").remove()

    def read():
        try:
            shards = open_shards(any_lake.location)
            assert shards.pooled()["number"].to_pylist() == [int(shards.version.id[0])] * 5
        except GoneError:  # a slow reader's version may be pruned, and it is told so
            pass

    orders = [(1, 2, 3), (2, 3, 1), (3, 1, 2), (3, 2, 1)] * (2 if LONG else 1)
    race(processes.churn, [(any_lake, order * rounds, lacking) for order in orders], read)
    assert_whole(any_lake)
    assert all(version.intact() for version in versions_of(any_lake))
    assert_tidy(any_lake, links=not lacking)


def test_with_a_tenth_of_requests_failing_the_version_is_the_same(s3, lake):
    plan = recipe(s3.bucket, lake.location, devices=30)
    expected = noniid_lib.run(plan)
    s3.fail(0.1)
    version = noniid_lib.run(plan, dest=f"{s3.bucket}/lake")
    assert (version.id, version.manifest.files) == (expected.id, expected.manifest.files)
    assert verify(version) == []
    assert sum(s3.faults.values()) >= 8
    s3.calm()
    assert_tidy(Lake(s3.bucket / "lake"))


@pytest.mark.parametrize("side", ["source", "dest"])
def test_wrong_keys_and_a_missing_bucket_stop_a_run_at_once(s3, lake, tmp_path, monkeypatch, side):
    plan = recipe(Location(str(tmp_path)), lake.location)
    with pytest.raises(RequestError, match='no bucket "absent"'):
        noniid_lib.run(plan | {side: "s3://absent/data"})
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "WRONG")
    with pytest.raises(RequestError, match="AWS_ACCESS_KEY_ID"):
        noniid_lib.run(plan | {side: f"{s3.bucket}/data"})
    assert len(s3.requests) <= 6
