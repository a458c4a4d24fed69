"""GeoParquet's metadata must be true of each shard."""

import json
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noniid_lib.errors import RequestError
from tests.source.making import write
from tests.write.readers import VERTICAL, in_duckdb, shards

POINTS = [struct.pack("<BIdd", 1, 1, x, x) for x in range(8)]
COVERING = {"bbox": {side: ["box", side] for side in ("xmin", "ymin", "xmax", "ymax")}}
PLAIN = {"encoding": "WKB", "geometry_types": ["Point"]}


def record(**columns):
    return {"version": "1.1.0", "primary_column": next(iter(columns)), "columns": columns}


def geo_file(path, **home):
    boxes = [dict.fromkeys(COVERING["bbox"], float(x)) for x in range(8)]
    table = pa.table({"n": range(8), "home": POINTS, "work": POINTS, "box": boxes})
    geo = record(home=PLAIN | {"bbox": [0, 0, 7, 7], "covering": COVERING} | home, work=PLAIN)
    return write(path, table.replace_schema_metadata({"geo": json.dumps(geo)}))


def geo_of(path):
    entry = pq.read_metadata(path).metadata.get(b"geo")
    assert entry == (pq.read_schema(path).metadata or {}).get(b"geo")
    return entry and json.loads(entry)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (None, record(home=PLAIN | {"covering": COVERING}, work=PLAIN)),
        (["home"], record(home=PLAIN)),
        (["work", "box"], record(work=PLAIN)),
        (["n"], None),
    ],
)
def test_the_record_names_only_the_shards_columns_and_no_bounds(tmp_path, columns, expected):
    assert geo_of(shards(geo_file(tmp_path / "a.parquet"), columns=columns)[0]) == expected


def test_each_vertical_device_has_a_record_of_its_own_geometries(tmp_path):
    files = shards(geo_file(tmp_path / "a.parquet"), VERTICAL, columns=["home", "work"])
    for file in files:
        assert geo_of(file) == record(**{pq.read_schema(file).names[-1]: PLAIN})
        assert in_duckdb(file)[0][-1].startswith("GEOMETRY")


@pytest.mark.parametrize(
    "each", [[["Point", "Polygon"]], [["Point"], ["Polygon"]], [["Point"], []]], ids=["several", "differ", "unknown"]
)
def test_geometry_types_that_a_shard_may_not_match_become_unknown(tmp_path, each):
    for number, types in enumerate(each):
        geo_file(tmp_path / f"in/{number}.parquet", geometry_types=types)
    columns = geo_of(shards(tmp_path / "in")[0])["columns"]
    assert (columns["home"]["geometry_types"], columns["work"]) == ([], PLAIN)


def test_one_crs_may_be_spelt_in_two_ways_but_two_are_refused(tmp_path):
    crs = {"name": "one", "id": {"authority": "EPSG", "code": 3857}}
    geo_file(tmp_path / "in/a.parquet", crs=crs)
    geo_file(tmp_path / "in/b.parquet", crs=crs | {"name": "other"})
    assert geo_of(shards(tmp_path / "in")[0])["columns"]["home"]["crs"] == crs
    geo_file(tmp_path / "in/b.parquet")
    with pytest.raises(RequestError, match=r'"home" has another CRS.*b.parquet.*a.parquet.*columns'):
        shards(tmp_path / "in")
    assert geo_of(shards(tmp_path / "in", columns=["work"])[0]) == record(work=PLAIN)


def test_a_record_that_is_only_in_the_footer_is_kept(tmp_path):
    table = pa.table({"home": POINTS})
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"geo": json.dumps(record(home=PLAIN))})
    assert geo_of(shards(tmp_path / "a.parquet")[0]) == record(home=PLAIN)
