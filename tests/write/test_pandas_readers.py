"""What pandas gets from a shard, through pyarrow and through fastparquet."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noniid_lib import partition
from noniid_lib.write.encoding import Encoding
from tests.source.making import write
from tests.write.readers import IID, VERTICAL, in_fastparquet, shards

GRADES = ["low", "medium", "high"]


def assert_read_alike(file):
    table, frame = pq.ParquetFile(file).read(), in_fastparquet(file)
    assert pa.table({name: pa.array(frame[name]) for name in frame}).cast(table.schema).equals(table)


@pytest.mark.parametrize("nulls", [False, True])
def test_fastparquet_reads_whole_numbers_and_times_of_any_range(tmp_path, nulls):
    rng, columns = np.random.default_rng(0), {}
    for kind, start in [("int32", -5), ("uint32", 2**31), ("int64", 2**60), ("M8[us]", 2**50), ("M8[ns]", 2**60)]:
        for bits in (10, 27, 28, 30, *([40] if start > 2**32 else [])):
            values = (start + rng.integers(0, 2**bits, 3000)).astype(kind)
            columns[f"{kind} {bits}"] = pa.array(values, mask=rng.random(3000) < 0.2 * nulls)
    for file in shards(write(tmp_path / "a.parquet", columns)):
        assert_read_alike(file)


@pytest.mark.parametrize(
    ("kind", "far"), [(pa.int64(), 2**30), (pa.timestamp("s"), 2**20), (pa.struct({"n": pa.int64()}), 2**30)], ids=str
)
def test_deltas_are_given_up_in_a_file_whose_numbers_lie_further_apart_than_the_samples(kind, far):
    def drawn(most):
        values = pa.array(np.random.default_rng(0).integers(0, most, 4000))
        return pa.table({"x": pa.StructArray.from_arrays([values], ["n"]) if kind.num_fields else values.cast(kind)})

    encoding = Encoding.suited_to(drawn(2**15))
    near, apart = (pq.read_metadata(pa.BufferReader(encoding.encode(drawn(most)))) for most in (2**15, far))
    assert "DELTA_BINARY_PACKED" in near.row_group(0).column(0).encodings
    assert "DELTA_BINARY_PACKED" not in apart.row_group(0).column(0).encodings


@pytest.mark.parametrize("keys", [{}, {"folds": 2}, {"scheme": VERTICAL}, {"columns": 1}], ids=str)
@pytest.mark.parametrize(
    "names",
    [[0, 1], [0.5, 1.5], pd.to_datetime(["2020", "2021"]), pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")])],
    ids=["integers", "floats", "times", "two levels"],
)
def test_column_names_that_are_not_text_are_read_as_text(tmp_path, names, keys):
    frame = pd.DataFrame(np.arange(24).reshape(12, 2), pd.Index(list("abcdefghijkl"), name="key"), names)
    frame.to_parquet(source := tmp_path / "a.parquet")
    first = pq.read_schema(source).names[0]
    files = shards(source, **({"columns": [first]} if "columns" in keys else keys))
    for file in files:
        stored = [name for name in pq.read_schema(file).names if name != "key"]
        assert list(in_fastparquet(file)) == list(pd.read_parquet(file)) == stored
    if "scheme" not in keys:
        whole = pd.read_parquet(files[0].parents[1])
        assert sorted(whole[first]) == list(range(0, 24, 2))
        assert whole.index.name == (None if "columns" in keys else "key")


def test_columns_that_files_lack_or_store_in_other_units_are_read_exactly(tmp_path):
    (tmp_path / "in").mkdir()
    times = pd.date_range("2020", periods=8, tz="Asia/Tokyo")
    pd.DataFrame({"t": times.as_unit("ms"), "n": 2**60 + 1}).to_parquet(tmp_path / "in/a.parquet")
    pd.DataFrame({"t": times.as_unit("us")}).to_parquet(tmp_path / "in/b.parquet")
    for file in shards(tmp_path / "in"):
        for frame in (pd.read_parquet(file), in_fastparquet(file)):
            assert frame["n"].dropna().unique().tolist() == [2**60 + 1] and frame["t"].isin(times).all()


def graded(order, ordered=True):
    return pa.Table.from_pandas(pd.DataFrame({"grade": pd.Categorical(order[::-1] * 10, order, ordered)}))


@pytest.mark.parametrize("held_in", ["files", "row groups", "chunks", "splits"])
@pytest.mark.parametrize(("first", "ordered"), [(GRADES, True), (GRADES[:2], True), (GRADES[::2], False)])
def test_categories_stay_ordered_only_where_the_orders_agree(tmp_path, held_in, first, ordered):
    parts = [graded(first), graded(GRADES)]
    if held_in == "files":
        for number, part in enumerate(parts):
            write(tmp_path / f"in/{number}.parquet", part)
        shards(tmp_path / "in")
    elif held_in == "row groups":
        with pq.ParquetWriter(tmp_path / "a.parquet", parts[0].schema) as writer:
            writer.write_table(parts[0])
            writer.write_table(parts[1])
        shards(tmp_path / "a.parquet")
    else:
        table = pa.concat_tables(parts) if held_in == "chunks" else {"train": parts[0], "test": parts[1]}
        partition(table, scheme=IID).publish(tmp_path / "lake")
    file = min(tmp_path.glob("lake/latest/train/*/*.parquet"))
    for kind in (pd.read_parquet(file)["grade"].dtype, in_fastparquet(file)["grade"].dtype):
        assert kind.ordered == ordered
        assert not ordered or list(kind.categories) == GRADES[: len(kind.categories)]


def test_orders_that_differ_within_lists_are_dropped(tmp_path):
    for name, order in (("a", GRADES[::2]), ("b", GRADES)):
        grades = graded(order)["grade"].chunk(0)
        write(tmp_path / f"in/{name}.parquet", {"all": pa.ListArray.from_arrays([0, 0, 5, 10], grades)})
    assert not pq.read_schema(shards(tmp_path / "in")[0]).field("all").type.value_type.ordered


def test_a_categorical_that_arrow_decodes_gets_no_false_order(tmp_path):
    files = shards(write(tmp_path / "a.parquet", graded([3.5, 1.5, 2.5])))
    assert all(in_fastparquet(file)["grade"].dtype == float for file in files)
