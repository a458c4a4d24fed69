"""Parquet types that Arrow drops."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noniid_lib import open_shards
from noniid_lib.errors import RequestError
from tests.source.making import write
from tests.write.readers import VERTICAL, database, in_duckdb, shards

POINT = "('POINT (1 ' || range || ')')::geometry"
STRING, ENUM, BSON = b"\x25\x00\x4c\x1c", b"\x25\x08\x4c\x4c", b"\x25\x28\x4c\xdc"


def from_duckdb(path, columns):
    path.parent.mkdir(exist_ok=True)
    with database() as connection:
        connection.sql(f"copy (select range id, {columns} from range(12)) to '{path}' (geoparquet_version 'none')")
    return path


def respelt(path, columns, old, new):
    """Arrow can't write these types, so a footer's bytes are replaced by as many others."""
    path.write_bytes(write(path, columns, store_schema=False).read_bytes().replace(old, new))
    return path


def leaf_types(path):
    return [column.logical_type.to_json() for column in pq.ParquetFile(path).schema]


@pytest.mark.parametrize(
    "columns",
    [
        f"{POINT} g, [g, null] gs, {{'n': 1, 'g': g}} s, map {{'k': g}} m",
        "timetz '12:00:00+02' zoned, time '12:00:00' plain, [zoned] zones",
        "{'a': range, 'b': 'x', 'c': 1.5, 'd': date '2020-01-01'}::variant v",
        "if(range % 2, range::variant, 'text'::variant) v",
        "{'metadata': 1} s, '[1]'::json j, [j] js, '00000000-0000-0000-0000-000000000007'::uuid u, [u] us",
    ],
    ids=["geometry", "timetz", "shredded variant", "mixed variant", "json and uuid"],
)
def test_duckdb_reads_shards_as_it_reads_their_source(tmp_path, columns):
    source = from_duckdb(tmp_path / "a.parquet", columns)
    assert in_duckdb(*shards(source)) == in_duckdb(source)


def test_types_follow_their_columns_to_the_devices_that_hold_them(tmp_path):
    source = from_duckdb(tmp_path / "a.parquet", f"{POINT} g, 1::variant v")
    held = [in_duckdb(file)[0] for file in shards(source, VERTICAL, id_column="id")]
    assert sorted(held) == [["BIGINT", "GEOMETRY"], ["BIGINT", "VARIANT"]]


def test_bson_and_geography_keep_their_types(tmp_path):
    bson = respelt(tmp_path / "bson/a.parquet", {"doc": ["\5\0\0\0\0"] * 4}, STRING, BSON)
    geography = from_duckdb(tmp_path / "geography/a.parquet", f"{POINT} g")
    geography.write_bytes(geography.read_bytes().replace(b"\x0c\x22", b"\x0c\x24"))
    for source, name in ((bson, "BSON"), (geography, "Geography")):
        assert name in leaf_types(source)[-1]
        assert leaf_types(shards(source)[0])[-1] == leaf_types(source)[-1]


@pytest.mark.parametrize(
    ("one", "other"),
    [("timetz '12:00:00+02'", "time '12:00:00'"), (POINT, "'a'::blob"), ("{'a': 1}::variant", "{'b': 1}::variant")],
)
def test_files_that_differ_in_such_a_type_are_refused_unless_it_is_left_out(tmp_path, one, other):
    from_duckdb(tmp_path / "in/a.parquet", f"{one} x")
    from_duckdb(tmp_path / "in/b.parquet", f"{other} x")
    with pytest.raises(RequestError, match=r'"x" has another Parquet type in .*b.parquet.*a.parquet.*columns'):
        shards(tmp_path / "in")
    assert in_duckdb(*shards(tmp_path / "in", columns=["id"]))[0] == ["BIGINT"]


@pytest.mark.parametrize(("value", "kind"), [(POINT, "GEOMETRY"), ("range::variant", "VARIANT")])
def test_a_file_that_lacks_such_a_column_has_nulls(tmp_path, value, kind):
    from_duckdb(tmp_path / "in/a.parquet", "1 n")
    from_duckdb(tmp_path / "in/b.parquet", f"1 n, {value} x")
    types, rows = in_duckdb(*shards(tmp_path / "in"))
    assert types[-1] == kind and [row[-1] for row in rows].count(None) == 12


@pytest.mark.parametrize("files", [1, 2])
def test_an_enum_is_text_for_every_reader_and_as_a_label(tmp_path, files):
    colours = ["red", "blue", "green"] * 4
    nested = {"all": [[colour] for colour in colours], "s": [{"c": colour} for colour in colours]}
    table = pa.table({"colour": colours, **nested})
    assert "Enum" in leaf_types(respelt(tmp_path / "in/a.parquet", table, STRING, ENUM))[2]
    if files == 2:
        write(tmp_path / "in/b.parquet", table)
    found = shards(tmp_path / "in", label="s.c", where="colour <> 'green'")
    assert open_shards(tmp_path / "lake").version.manifest.classes == ["blue", "red"]
    assert in_duckdb(*found)[0] == ["VARCHAR", "VARCHAR[]", "STRUCT(c VARCHAR)"]
    assert set(pl.read_parquet(found)["all"].explode()) == {"red", "blue"}
