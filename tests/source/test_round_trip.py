"""What Piece.read gives must come back the same from a shard, in every reader."""

from datetime import date
from decimal import Decimal
from pathlib import Path
from random import Random

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noniid_lib.errors import RequestError
from noniid_lib.write.encoding import Encoding
from noniid_lib.write.shard_format import in_transit, transit_schema
from tests.source.making import frame_of, opened, whole, write

PUBLIC = sorted((Path(__file__).parents[3] / "shared/parquet-testing").glob("*.parquet"))
LEAVES = {
    pa.bool_(): [True, False],
    pa.int8(): [-128, 5],
    pa.uint64(): [0, 2**64 - 1],
    pa.float16(): [np.float16(0.5), np.float16(-2)],
    pa.float64(): [0.1, float("inf")],
    pa.string(): ["", "é"],
    pa.large_string(): ["a", "b" * 40],
    pa.binary(): [b"\xff", b""],
    pa.binary(2): [b"ab", b"\0\0"],
    pa.decimal128(20, 3): [Decimal("-1.001"), Decimal(10**16)],
    pa.date32(): [date(1900, 1, 1), date(2100, 1, 1)],
    pa.time64("us"): [1, 10**9],
    pa.duration("ms"): [-1, 7],
    pa.timestamp("ns"): [1, 10**18],
    pa.timestamp("us", "Asia/Tokyo"): [-1, 10**15],
}


def random_type(random, depth):
    """A type, and a function that draws a value of it."""
    shape = random.choice(["leaf", "leaf", "list", "large", "fixed", "struct", "map"]) if depth else "leaf"
    if shape == "leaf":
        kind = random.choice(list(LEAVES))
        return kind, lambda: random.choice(LEAVES[kind])
    inner, draw = random_type(random, depth - 1)

    def some():
        return [None if random.random() < 0.2 else draw() for _ in range(random.randrange(3))]

    return {
        "list": (pa.list_(inner), some),
        "large": (pa.large_list(inner), some),
        "fixed": (pa.list_(inner, 2), lambda: [draw(), draw()]),
        "struct": (pa.struct({"a": inner, "b c": pa.int8()}), lambda: {"a": draw(), "b c": None}),
        "map": (pa.map_(pa.string(), inner), lambda: list(zip("kl", some(), strict=False))),
    }[shape]


def random_table(random, rows=20):
    arrays = [
        pa.array(random.choices(["x", "y", None], k=rows)).dictionary_encode(),
        pa.array([random.randbytes(16) for _ in range(rows)], pa.uuid()),
        pa.array(random.choices(["a view of some length", None], k=rows), pa.string_view()),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(rows * 4.0).reshape(rows, 2, 2)),
    ]
    arrays = random.sample(arrays, 2)
    for _ in range(4):
        kind, draw = random_type(random, 2)
        arrays.append(pa.array([None if random.random() < 0.2 else draw() for _ in range(rows)], kind))
    fields = [pa.field(f"c{at}", array.type, metadata={"at": str(at)}) for at, array in enumerate(arrays)]
    return pa.table(arrays, schema=pa.schema(fields, {"note": "kept"}))


def reversed_shard(source, path):
    table = whole(source, 5, 3)
    moved = in_transit(table, transit_schema(table)).take(np.arange(source.rows)[::-1].copy())
    path.write_bytes(Encoding.suited_to(moved).encode(moved, source.schema))
    return path


def duck(path):
    rows = duckdb.read_parquet(str(path))
    return rows.types, rows.select("columns(*)::varchar").fetchall()


@pytest.mark.parametrize("seed", range(20))
def test_random_schemas_come_back_the_same_in_every_reader(tmp_path, seed):
    random = Random(seed)
    codec = random.choice(["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
    options = {"compression": codec, "data_page_version": random.choice(["1.0", "2.0"]), "row_group_size": 7}
    original = write(tmp_path / "a.parquet", random_table(random), **options)
    once = reversed_shard(opened(original), tmp_path / "once.parquet")
    twice = reversed_shard(opened(once), tmp_path / "twice.parquet")
    assert pq.read_schema(once).equals(pq.read_schema(original), check_metadata=True)
    assert repr(pq.read_table(once).to_pylist()[::-1]) == repr(pq.read_table(original).to_pylist())
    assert duck(twice) == duck(original)
    assert pl.read_parquet(twice).equals(pl.read_parquet(original))
    flat = [field.name for field in pq.read_schema(once) if not pa.types.is_nested(field.type)]
    assert pd.read_parquet(twice, columns=flat).map(repr).equals(pd.read_parquet(original, columns=flat).map(repr))


def test_nested_views_come_back_as_views(tmp_path):
    text = pa.string_view()
    kinds = [pa.list_(text), pa.large_list(text), pa.list_(text, 1), pa.map_(pa.int8(), text), pa.struct({"a": text})]
    values = [["a"], ["b"], ["c"], [(1, "d")], {"a": "e"}]
    table = pa.table({str(at): pa.array([values[at], None], kind) for at, kind in enumerate(kinds)})
    back = pq.read_table(reversed_shard(opened(write(tmp_path / "a.parquet", table)), tmp_path / "b.parquet"))
    assert back.schema == table.schema and back.to_pylist()[::-1] == table.to_pylist()


@pytest.mark.extra
@pytest.mark.parametrize("original", PUBLIC, ids=lambda path: path.stem)
def test_public_files_come_back_the_same(tmp_path, original):
    expected = pq.ParquetFile(original, coerce_int96_timestamp_unit="us").read()
    if not len(expected):
        with pytest.raises(RequestError, match="no rows"):
            opened(original)
        return
    source = opened(original)
    shard = reversed_shard(source, tmp_path / "shard.parquet")
    assert pq.read_schema(shard).types == expected.schema.types
    assert frame_of(source, source.names).shape == expected.shape
    if original.stem == "int96_from_spark":
        years = duckdb.read_parquet(str(shard)).select("year(a)").fetchall()
        assert [year for (year,) in years] == [290_000, None, 2024, 9999, 2024, 2024]
        assert pq.read_table(shard)["a"][0].value == 9_089_380_393_200_000_000
        return
    assert repr(pq.read_table(shard).to_pylist()[::-1]) == repr(expected.to_pylist())
    if "byte_stream_split" not in original.stem:  # of these readers only pyarrow decodes it
        assert duck(shard)[1][::-1] == duck(original)[1]
