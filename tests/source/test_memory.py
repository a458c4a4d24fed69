import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from noniid_lib.errors import RequestError
from noniid_lib.source.formats.memory import memory_source
from noniid_lib.source.formats.memory_tables import gathered
from noniid_lib.source.keys.loading import load_keys
from tests.source.making import frame_of, whole

COLUMNS = {"y": ["b", "a", "b"], "x": [[1], [], [2, 3]]}


def source_of(data, label=None):
    return memory_source({"": data}, label)


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch, pd.DataFrame])
def test_every_kind_of_table_gives_its_labels_and_rows(make):
    source = source_of(make(COLUMNS))
    assert list(source.names) == ["y", "x"]
    assert load_keys(source, label="Y").label.tolist() == [1, 0, 1]
    assert whole(source, 2, 1).to_pydict() == COLUMNS


@pytest.mark.parametrize(
    "labels",
    [
        [5, 3, 5],
        (5, 3.0, 5),
        [np.int64(5), np.int64(3), np.int64(5)],
        np.array([5, 3, 5], ">i2"),
        np.array([[5], [3], [5]]),
        np.array([5, 0, 3, 0, 5], np.float16)[::2],
        np.array(["5", "3", "5"]),
        np.array(["5", "3", "5"], object),
        pl.Series("other", [5, 3, 5]),
        pd.Series([5, 3, 5], index=pd.Index([9, 8, 7], name="i"), dtype="category"),
        pd.Categorical([5, 3, 5]),
        pa.array([5, 3, 5]),
        pa.chunked_array([[5], [3, 5]]),
    ],
)
def test_a_bare_array_becomes_one_column(labels):
    source = source_of(labels)
    keys = load_keys(source, label="label")
    assert (list(source.names), keys.classes.keys, keys.label.tolist()) == (["label"], ("3", "5"), [1, 0, 1])
    assert whole(source_of(labels, "y")).column_names == ["y"]


@pytest.mark.parametrize("labels", [["a", float("nan")], [1, None], np.ma.array([1, 2], mask=[0, 1])])
def test_missing_labels_in_an_array_are_unlabelled(labels):
    keys = load_keys(source_of(labels), label="label")
    assert len(keys.classes) == 1 and keys.label.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.eye(3), "argmax"),
        ([1, "1"], "one type"),
        (["1", 1], "one type"),
        ([1.0, 2**53 + 1], "one type"),
        ([], "no rows"),
        ("a.parquet", "noniid_lib.run"),
        ({1, 2}, "a set"),
    ],
)
def test_what_is_no_table_or_labels_is_refused(data, message):
    with pytest.raises(RequestError, match=message):
        source_of(data)


def test_planning_leaves_other_columns_alone():
    source = source_of(pd.DataFrame({"y": [1, 2], "wide": [object(), object()]}))
    assert len(load_keys(source, label="y")) == 2
    with pytest.raises(RequestError, match="wide"):
        whole(source)
    failing = pl.LazyFrame({"y": [1, 2], "wide": ["a", "b"]}).with_columns(pl.col("wide").cast(int))
    assert len(load_keys(source_of(failing), label="y")) == 2


def test_a_lazy_frame_whose_rows_move_is_refused():
    source = source_of(pl.LazyFrame({"y": range(100), "x": range(100)}).select(pl.all().shuffle()))
    load_keys(source, label="y")
    with pytest.raises(RequestError, match="Collect it first"):
        whole(source)


def test_a_named_pandas_index_is_a_column_and_comes_back_as_the_index():
    frame = pd.DataFrame({"y": pd.Categorical(["b", "a"]), 7: [1, 2]}, index=pd.RangeIndex(4, 6, name="id"))
    for source in (source_of(frame), source_of(pa.table(frame.rename(columns=str)))):
        assert load_keys(source, label="y", id_column=["id"]).ids["id"].to_list() == [4, 5]
        pd.testing.assert_frame_equal(whole(source).to_pandas(), frame.rename(columns=str), check_index_type=False)


def test_splits_of_different_kinds_are_joined():
    source = memory_source({"test": pd.DataFrame({"y": [2]}), "train": pl.DataFrame({"y": [1, 1], "x": [3, 4]})}, "y")
    assert load_keys(source, label="y").origin.tolist() == [0, 0, 1]
    assert frame_of(source, ["x"])["x"].to_list() == whole(source)["x"].to_pylist() == [3, 4, None]


def test_the_digest_follows_values_not_buffers():
    plain = source_of(pa.table({"y": [1, None, 3]})).digest()
    assert source_of(pa.table({"y": pa.chunked_array([[9, 1], [None, 3]])}).slice(1)).digest() == plain
    others = [pa.table({"y": [1, 3, None]}), pa.table({"z": [1, None, 3]}), pa.table({"y": [1, None, 4]})]
    assert len({plain, *(source_of(table).digest() for table in others)}) == 4


def test_a_pickled_piece_carries_only_its_rows():
    sent = pickle.dumps(list(source_of(np.arange(100_000)).pieces(10))[3])
    assert len(sent) < 2000
    assert next(pickle.loads(sent).read(["label"], 10))["label"].to_pylist() == list(range(30, 40))


def test_gathering_from_chunks_equals_taking():
    table, rows = (
        pa.table({"s": pa.chunked_array([["a", "b"], [], ["c"], ["d", "e"]], pa.string())}),
        np.array([4, 0, 2, 4, 1]),
    )
    assert gathered(table, rows).equals(table.take(rows))


@pytest.mark.extra
def test_a_hugging_face_dataset_keeps_its_order_and_features():
    import datasets

    features = datasets.Features(y=datasets.ClassLabel(names=["cat", "dog"]), n=datasets.Value("int8"))
    dataset = datasets.Dataset.from_dict({"y": [0, 1, -1, 1], "n": [0, 1, 2, 3]}, features).select([3, 2, 0])
    source = source_of(dataset)
    keys = load_keys(source, label="y")
    assert keys.classes.names == ("cat", "dog") and keys.label.tolist() == [1, 2, 0]
    back = datasets.Dataset(whole(source))
    assert back.features == features and back.to_dict() == dataset.to_dict()
