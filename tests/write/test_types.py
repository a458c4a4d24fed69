"""Values, types and metadata through a whole run."""

import json
from decimal import Decimal
from random import Random
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noniid_lib import open_shards, run
from noniid_lib.api.audit import audit
from noniid_lib.errors import RequestError
from noniid_lib.write.budget import WriteSizes
from tests.source.making import named, write
from tests.source.test_round_trip import LEAVES, PUBLIC, random_table


def through(source, devices=3, **keys):
    return run(
        {"source": source, "dest": source.parent / "lake", "scheme": {"kind": "iid", "devices": devices}, **keys}
    )


def as_text(files):
    rows = duckdb.read_parquet(str(files), hive_partitioning=False)
    return rows.types, sorted(rows.select("columns(*)::varchar").fetchall(), key=repr)


@pytest.mark.parametrize("seed", range(40))
def test_random_schemas_come_through_a_partition_unchanged(tmp_path, monkeypatch, seed):
    if seed % 2:
        fit = WriteSizes.fit
        monkeypatch.setattr(WriteSizes, "fit", lambda *args: fit(*args[:-1], spill_all=True))
    source = tmp_path / "source.parquet"
    pq.write_table(random_table(Random(seed), 40).append_column("id", [np.arange(40)]), source, row_group_size=7)
    version, original = through(source), pq.read_table(source)
    shards = [open_shards(tmp_path / "lake").device(device) for device in range(3)]
    assert all(shard.schema.equals(original.schema, check_metadata=True) for shard in shards)
    rows = sorted((row for shard in shards for row in shard.to_pylist()), key=lambda row: row["id"])
    assert repr(rows) == repr(original.to_pylist())
    assert as_text(tmp_path / "lake/latest/train/*/*.parquet") == as_text(source)
    assert audit(version, against_source=True) == []


def test_pandas_reads_a_shard_as_it_reads_the_source(tmp_path):
    frame = pd.DataFrame(
        {
            "y": pd.Categorical([30, 10, 20] * 10),
            "size": pd.Categorical(["large", "small"] * 15, ["small", "medium", "large"], ordered=True),
            "count": pd.array([1, None] * 15, "Int64"),
        },
        index=pd.Index(np.arange(30) * 2, name="patient"),
    )
    frame.to_parquet(tmp_path / "source.parquet")
    version = through(tmp_path / "source.parquet", label="y", folds=2)
    back = pd.read_parquet(version.split_locations["train"]).drop(columns=["device", "fold"]).sort_index()
    pd.testing.assert_frame_equal(back, pd.read_parquet(tmp_path / "source.parquet"))
    assert version.manifest.classes == ["10", "20", "30"]


def test_hugging_face_and_avro_records_name_no_column_that_was_left_out(tmp_path):
    features, avro = {"x": named("a"), "y": named("b")}, {"type": "record", "fields": [{"name": "x"}, {"name": "y"}]}
    entries = {b"huggingface": json.dumps({"info": {"features": features}}), b"parquet.avro.schema": json.dumps(avro)}
    source = write(tmp_path / "source.parquet", pa.table({"x": [0] * 6, "y": [0] * 6}, metadata=entries))
    through(source)
    assert open_shards(tmp_path / "lake").device(0).schema.metadata == pq.read_schema(source).metadata
    through(source, columns=["y"])
    ((key, entry),) = open_shards(tmp_path / "lake").device(0).schema.metadata.items()
    assert (key, json.loads(entry)) == (b"huggingface", {"info": {"features": {"y": named("b")}}})


def test_polars_keeps_every_value_of_nested_enums_that_differ_between_files(tmp_path):
    (tmp_path / "in").mkdir()
    for name, grades in (("a", ["low", "high"]), ("b", ["low", "medium", "high"])):
        column = pl.Series([grades] * 3, dtype=pl.List(pl.Enum(grades)))
        pl.DataFrame({"grades": column}).write_parquet(tmp_path / f"in/{name}.parquet")
    through(tmp_path / "in")
    back = pl.read_parquet(tmp_path / "lake/latest/train/*/*.parquet")["grades"].to_list()
    assert sorted(back) == [["low", "high"]] * 3 + [["low", "medium", "high"]] * 3


def test_a_long_list_of_categories_is_not_repeated_in_every_file(tmp_path):
    table = pa.table({"user": pa.array([f"user {number}" for number in range(20_000)]).dictionary_encode()})
    pq.write_table(table, tmp_path / "source.parquet")
    through(tmp_path / "source.parquet", devices=20)
    shard = open_shards(tmp_path / "lake").device(0)
    assert shard.schema == table.schema and len(shard["user"].chunk(0).dictionary) == 1000


RARE = {
    pa.timestamp("us", "+02:00"): [1, 2],
    pa.timestamp("us"): [0, 9_089_380_393_200_000_000],
    pa.timestamp("ms", "UTC"): [-(2**62), 0],
    pa.date32(): [0, 2**31 - 1],
    pa.decimal32(5, 1): [Decimal(-1), Decimal(2)],
    pa.decimal256(30, 1): [Decimal(-1), Decimal(2)],
    pa.string_view(): ["a", "a view of some length"],
    pa.binary_view(): [b"a", b"\xff"],
    pa.uuid(): [UUID(int=1).bytes, UUID(int=2**128 - 1).bytes],
    pa.json_(): ["1", "[]"],
    pa.dictionary(pa.int8(), pa.string()): ["a", "b"],
}
LABELS = [*(LEAVES | {pa.float16(): [-2.0, 1.0], pa.float64(): [-0.0, 1e30]}).items(), *RARE.items()]
NOT_LABELS = {
    pa.decimal256(60, 1): [Decimal(10**50), Decimal(2)],
    pa.list_view(pa.int8()): [[1, None], []],
    pa.large_list_view(pa.string()): [["a"], ["b", "c"]],
    pa.list_(pa.timestamp("us", "+02:00")): [[1], [2, 3]],
    pa.map_(pa.int8(), pa.decimal256(60, 1)): [[(1, Decimal(1))], []],
    pa.null(): [None, None],
}


@pytest.mark.parametrize(("kind", "values"), LABELS, ids=lambda case: str(case) if type(case) is not list else "")
def test_every_kind_of_label_is_counted_audited_extended_and_reused(tmp_path, kind, values):
    source, keys = tmp_path / "source.parquet", {"label": "y", "id_column": "id"}
    low, high = sorted(values)
    table = pa.table({"id": np.arange(24), "y": pa.array([high, high, low, None] * 6, kind)})
    pq.write_table(table[:12], source)
    first = through(source, **keys)
    pq.write_table(table, source)
    second = through(source, extend=True, **keys)
    reused = through(source, dest=tmp_path / "other", proportions_from=str(tmp_path / "lake"), **keys)
    for version in (second, reused):
        assert version.manifest.classes == first.manifest.classes
        assert version.counts()["train"].class_totals().tolist() == [6, 12, 6]
        assert audit(version, against_source=True) == []
    if kind == pa.uuid():
        assert first.manifest.classes == [str(UUID(bytes=value)) for value in values]


def test_the_audit_takes_types_that_polars_lacks_or_hashes_by_code(tmp_path):
    columns = {str(kind): pa.array([*values, None] * 4, kind) for kind, values in NOT_LABELS.items()}
    pq.write_table(pa.table(columns), tmp_path / "arrow.parquet")
    tags = pl.Series([[f"tag {number}", "all"] for number in range(30)], dtype=pl.List(pl.Categorical))
    pl.DataFrame({"tags": tags}).write_parquet(tmp_path / "polars.parquet")
    for name in ("arrow", "polars"):
        assert audit(through(tmp_path / f"{name}.parquet"), against_source=True) == []


def test_an_interval_is_refused_unless_it_is_left_out(tmp_path):
    source = tmp_path / "source.parquet"
    duckdb.sql("select range id, to_days(range::int) stay, [stay] stays from range(9)").write_parquet(str(source))
    for keys, name in [({}, "stay"), ({"columns": ["stays"]}, "stays"), ({"columns": ["id"], "label": "stay"}, "stay")]:
        with pytest.raises(RequestError, match=f'"{name}".*INTERVAL.*columns'):
            through(source, **keys)
    assert not list(tmp_path.glob("lake/**/*.parquet"))
    assert audit(through(source, columns=["id"]), against_source=True) == []


@pytest.mark.parametrize("column", ["zoned", "plain"])
def test_times_of_day_stay_zoned_or_plain(tmp_path, column):
    source = tmp_path / "source.parquet"
    duckdb.sql("select timetz '12:00:00+02' zoned, time '12:00:00' plain from range(9)").write_parquet(str(source))
    through(source, columns=[column])
    expected = duckdb.read_parquet(str(source)).select(column).types
    assert as_text(tmp_path / "lake/latest/train/*/*.parquet")[0] == expected


@pytest.mark.extra
@pytest.mark.parametrize("original", PUBLIC, ids=lambda path: path.stem)
def test_public_files_come_through_a_partition(tmp_path, original):
    expected = pq.ParquetFile(original, coerce_int96_timestamp_unit="us").read()
    if not len(expected):
        pytest.skip("it has no rows")
    version = through(original, devices=2, dest=tmp_path)
    back = open_shards(tmp_path).pooled().drop_columns("device")
    assert back.schema.types == expected.schema.types and audit(version, against_source=True) == []
    if original.stem == "int96_from_spark":
        years = duckdb.read_parquet(f"{tmp_path}/latest/train/*/*").select("year(a)").fetchall()
        assert {year for (year,) in years} == {290_000, None, 2024, 9999}
    else:
        assert sorted(map(repr, back.to_pylist())) == sorted(map(repr, expected.to_pylist()))
