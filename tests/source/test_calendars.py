"""Spark must show the same old dates and instants in a shard as in its source."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noniid_lib.errors import RequestError
from tests.source.making import write
from tests.write.readers import shards

PREFIX = "org.apache.spark."
OLD, NEW = date(1000, 1, 1), date(1600, 1, 1)
OLD_TIME = datetime(1800, 1, 1, tzinfo=UTC)
PLAIN = {"version": "3.5.1"}
LEGACY = PLAIN | {"legacyDateTime": ""}
TOKYO = {"timeZone": "Asia/Tokyo"}


def source_of(folder, *files):
    """Each file has one value and some entries. A time without a zone is stored as INT96."""
    for number, (value, entries) in enumerate(files):
        table = pa.table({"n": range(4), "x": [value] * 4}, metadata={PREFIX + key: entries[key] for key in entries})
        int96 = isinstance(value, datetime) and not value.tzinfo
        write(folder / f"in/{number}.parquet", table, use_deprecated_int96_timestamps=int96)
    return folder / "in"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([(OLD, LEGACY), (NEW, PLAIN)], LEGACY),
        ([(NEW, LEGACY), (OLD, PLAIN)], PLAIN),
        ([(OLD, LEGACY | {"version": "3.4.0"}), (OLD, LEGACY)], LEGACY),
        ([(OLD, {"version": "2.4.8"}), (OLD, LEGACY | TOKYO)], LEGACY),
        (
            [(OLD_TIME, LEGACY | TOKYO), (datetime(1950, 1, 1, tzinfo=UTC), LEGACY | {"timeZone": "UTC"})],
            LEGACY | TOKYO,
        ),
        ([(datetime(1800, 1, 1), PLAIN | TOKYO | {"legacyINT96": ""})], LEGACY | TOKYO),
        ([(datetime(1800, 1, 1), {"version": "3.0.1"})], LEGACY | {"version": "3.0.1"}),
        ([(datetime(1800, 1, 1), LEGACY | TOKYO)], PLAIN),
    ],
)
def test_a_shard_is_marked_with_the_calendar_of_its_old_values(tmp_path, files, expected):
    entries = pq.read_metadata(shards(source_of(tmp_path, *files))[0]).metadata
    found = {key.decode().removeprefix(PREFIX): value.decode() for key, value in entries.items()}
    assert {key: value for key, value in found.items() if key.isalnum()} == expected


@pytest.mark.parametrize(
    "files",
    [
        [(OLD, LEGACY), (OLD, PLAIN)],
        [(OLD, LEGACY), (OLD, {})],
        [(OLD_TIME, LEGACY | TOKYO), (OLD_TIME, LEGACY | {"timeZone": "UTC"})],
        [(datetime(1800, 1, 1), PLAIN | {"legacyINT96": ""}), (datetime(1800, 1, 1), PLAIN)],
    ],
)
def test_old_values_in_two_calendars_are_refused_unless_they_are_left_out(tmp_path, files):
    source = source_of(tmp_path, *files)
    with pytest.raises(RequestError, match=r"0.parquet.*1.parquet.*CORRECTED.*columns"):
        shards(source)
    assert pq.read_schema(shards(source, columns=["n"])[0]).names == ["n"]
