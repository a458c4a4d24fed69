"""Spark believes its own footer entry, so that must be true of every shard."""

import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noniid_lib import run
from noniid_lib.errors import RequestError
from noniid_lib.source.metadata.spark import SPARK
from tests.source.making import write

IID = {"kind": "iid", "devices": 2}
VERTICAL = {"kind": "vertical", "devices": 2}
TIMES = [datetime(2020, 1, day) for day in range(1, 9)]


def spark_file(path, types, **more):
    fields = [{"name": name, "type": kind, "nullable": False, "metadata": {}} for name, kind in types.items()]
    table = pa.table({"n": range(8), "t": TIMES, **more})
    return write(path, table.replace_schema_metadata({SPARK: json.dumps({"type": "struct", "fields": fields})}))


def shards(source, dest, scheme=IID, **keys):
    run({"source": source, "dest": dest, "scheme": scheme, **keys})
    return sorted(dest.glob("latest/train/*/*.parquet"))


def recorded(path):
    types = {field["name"]: field["type"] for field in json.loads(pq.read_metadata(path).metadata[SPARK])["fields"]}
    assert list(types) == pq.read_schema(path).names
    return types


def test_a_true_record_is_kept_byte_for_byte(tmp_path):
    source = spark_file(tmp_path / "a.parquet", {"n": "long", "t": "timestamp"})
    shard = shards(source, tmp_path / "lake")[0]
    assert pq.read_metadata(shard).metadata[SPARK] == pq.read_metadata(source).metadata[SPARK]


def test_the_record_follows_added_dropped_and_dealt_columns(tmp_path):
    spark_file(tmp_path / "in/y=a/a.parquet", {"n": "long", "t": "timestamp"})
    shard = shards(tmp_path / "in", tmp_path / "lake", columns=["t", "y"], folds=2)[0]
    assert recorded(shard) == {"t": "timestamp", "y": "string", "fold": "byte"}
    one, other = map(recorded, shards(tmp_path / "in", tmp_path / "dealt", VERTICAL))
    assert one | other == {"row": "long", "n": "long", "t": "timestamp", "y": "string"}


def test_records_that_differ_are_joined(tmp_path):
    types = {"n": "long", "t": "timestamp"}
    spark_file(tmp_path / "in/a.parquet", types | {"x": "byte"}, x=pa.array(range(8), pa.int8()))
    spark_file(tmp_path / "in/b.parquet", types | {"x": "long", "z": "string"}, x=range(8), z=["z"] * 8)
    assert recorded(shards(tmp_path / "in", tmp_path / "lake")[0]) == types | {"x": "long", "z": "string"}


def test_a_record_that_cannot_be_made_true_is_dropped(tmp_path):
    source = spark_file(tmp_path / "a.parquet", {"n": "long"}, x=pa.array(range(8), pa.timestamp("ns")))
    assert SPARK not in pq.read_metadata(shards(source, tmp_path / "lake")[0]).metadata


def impala_file(path):
    columns = {"n": range(8), "t": TIMES, "s": [{"a": "x", "ts": [time]} for time in TIMES]}
    return write(path, columns, use_deprecated_int96_timestamps=True, store_schema=False)


def test_int96_times_are_recorded_as_instants_for_spark_alone(tmp_path):
    shard = shards(impala_file(tmp_path / "a.parquet"), tmp_path / "lake")[0]
    assert recorded(shard)["t"] == recorded(shard)["s"]["fields"][1]["type"]["elementType"] == "timestamp"
    assert pq.read_schema(shard).field("t").type == pa.timestamp("us")


def test_int96_times_stay_instants_beside_types_that_spark_reads_as_numbers(tmp_path):
    columns = {"t": TIMES, "wait": pa.array(range(8), pa.duration("s")), "none": pa.nulls(8)}
    source = write(tmp_path / "a.parquet", columns, use_deprecated_int96_timestamps=True)
    assert recorded(shards(source, tmp_path / "lake")[0]) == {"t": "timestamp", "wait": "long", "none": "integer"}


def test_int96_nanoseconds_affect_only_their_own_column(tmp_path):
    columns = {"fine": pa.array(range(8), pa.timestamp("ns")), "t": TIMES, "far": [datetime(9999, 1, 1)] * 8}
    source = write(tmp_path / "a.parquet", columns, use_deprecated_int96_timestamps=True, store_schema=False)
    with pytest.raises(RequestError, match=r'"fine".*nanoseconds.*"far".*columns'):
        shards(source, tmp_path / "lake")
    files = shards(source, tmp_path / "lake", columns=["t", "far"])
    assert recorded(files[0]) == {"t": "timestamp", "far": "timestamp"}
    files = shards(source, tmp_path / "lake", columns=["fine", "t"])
    assert SPARK not in pq.read_metadata(files[0]).metadata
    back = pq.read_table(files, partitioning=None).sort_by("fine")
    assert back.equals(pa.table(columns).drop_columns("far"))


def test_instants_beside_local_times_are_refused_unless_they_are_left_out(tmp_path):
    impala_file(tmp_path / "in/a.parquet")
    spark_file(tmp_path / "in/b.parquet", {"n": "long", "t": "timestamp"})
    assert recorded(shards(tmp_path / "in", tmp_path / "lake")[0])["t"] == "timestamp"
    write(tmp_path / "in/b.parquet", {"n": range(8), "t": TIMES})
    with pytest.raises(RequestError, match=r'"t" has INT96 instants in .*a.parquet.*b.parquet.*columns'):
        shards(tmp_path / "in", tmp_path / "lake")
    assert recorded(shards(tmp_path / "in", tmp_path / "lake", columns=["n"])[0]) == {"n": "long"}


@pytest.mark.extra
def test_spark_reads_shards_as_it_reads_their_source(tmp_path, monkeypatch):
    from pyspark.sql import SparkSession

    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    options = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.warehouse.dir": str(tmp_path / "warehouse"),
    }

    def seen(frame):
        return frame.dtypes, sorted(frame.selectExpr(*(f"string({name})" for name in frame.columns)).collect())

    with SparkSession.builder.master("local[1]").config(map=options).getOrCreate() as spark:
        query = "select id, if(id < 4, 'a', 'b') y, timestamp'2020-01-01' t, array(t) ts, parse_json('[1]') v"
        spark.sql(f"{query} from range(8)").write.partitionBy("y").parquet(str(tmp_path / "spark"))
        for mode, year in (("LEGACY", 1000), ("CORRECTED", 2000)):
            spark.conf.set("spark.sql.parquet.int96RebaseModeInWrite", mode)
            old = spark.sql(f"select id, timestamp'{year}-01-01' t, date'2000-01-01' d from range(4)")
            old.write.mode("append").parquet(str(tmp_path / "old"))
        for source in (tmp_path / "spark", tmp_path / "old", impala_file(tmp_path / "impala.parquet")):
            files = shards(source, tmp_path / f"lake-{source.stem}", folds=2)
            back = spark.read.parquet(*map(str, files))
            assert back.columns[-1] == "fold"
            assert seen(back.drop("fold")) == seen(spark.read.parquet(str(source)))
