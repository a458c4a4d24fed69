import errno
import io
import pickle
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow.parquet import encryption

from noniid_lib.errors import RequestError, StaleRunError
from noniid_lib.source import interface as base
from noniid_lib.source.keys.loading import load_keys
from noniid_lib.source.parquet import footer, pieces
from noniid_lib.source.parquet import opening as digest
from noniid_lib.storage.location import Location
from tests.source.making import class_label, frame_of, named, opened, whole, write


@pytest.fixture(autouse=True, params=[True, False], ids=["whole", "in parts"])
def read_whole(request, monkeypatch):
    """These files are small, and must read alike when they are taken for large ones."""
    if not request.param:
        monkeypatch.setattr(footer, "_SMALL_FILE", 0)
    return request.param


@pytest.mark.parametrize(("piece_rows", "batch_rows"), [(1, 1), (7, 3), (30, 100), (1000, 1000)])
def test_pieces_cover_every_row_in_order_even_after_pickling(tmp_path, piece_rows, batch_rows):
    for name, rows, group in [("a", range(25), 10), ("b", range(0), 1), ("c", range(25, 60), 4)]:
        write(
            tmp_path / f"{name}.parquet",
            {"n": pa.array(rows, pa.int64()), "x": ["x"] * len(rows)},
            row_group_size=group,
        )
    seen = []
    for piece in pickle.loads(pickle.dumps(list(opened(tmp_path).pieces(piece_rows)))):
        assert piece.start == len(seen)
        for table in piece.read(["x", "n"], batch_rows):
            assert table.column_names == ["x", "n"] and 0 < len(table) <= batch_rows
            seen += table["n"].to_pylist()
        assert piece.start + piece.rows == len(seen)
    assert seen == list(range(60))


def test_odd_column_names_select_only_themselves(tmp_path):
    columns = {"a.b": [1], "a": [{"b": 2}], "*": [3], "^a.*$": [4]}
    source = opened(write(tmp_path / "a.parquet", columns))
    for name, values in columns.items():
        assert frame_of(source, [name]).to_dict(as_series=False) == {name: values}
        assert next(next(source.pieces(1)).read([name], 1)).to_pydict() == {name: values}


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_files_that_differ_give_a_union_in_either_order(tmp_path, names):
    first = pa.table({"n": pa.array([1], pa.int8()), "s": pa.array(["x"]).dictionary_encode(), "z": [None]})
    second = pa.table({"extra": [0.5], "n": [300], "s": ["y"], "z": [{"k": 1}]})
    write(tmp_path / f"{names[0]}.parquet", first.replace_schema_metadata({"same": "1", "other": "1"}))
    write(tmp_path / f"{names[1]}.parquet", second.replace_schema_metadata({"same": "1", "other": "2"}))
    source = opened(tmp_path)
    rows = [{"extra": None, "n": 1, "s": "x", "z": None}, {"extra": 0.5, "n": 300, "s": "y", "z": {"k": 1}}]
    assert source.schema == second.schema and source.schema.metadata == {b"same": b"1"}
    assert whole(source).sort_by("n").to_pylist() == frame_of(source, source.names).sort("n").to_dicts() == rows
    assert load_keys(source, label="z.k").classes.keys == ("1",)


def test_types_that_cannot_be_joined_are_refused_by_file_and_column(tmp_path):
    write(tmp_path / "a.parquet", {"y": [1]})
    write(tmp_path / "b.parquet", {"y": ["1"]})
    with pytest.raises(RequestError, match=r'"y" is string in .*b.parquet" but int64 in .*a.parquet'):
        opened(tmp_path)


def test_a_join_never_rounds_a_value(tmp_path):
    write(tmp_path / "a.parquet", {"y": [2**53 + 1]})
    write(tmp_path / "b.parquet", {"y": [1.0]})
    with pytest.raises(RequestError, match=r'"y" of .*a.parquet" has values that don\'t fit'):
        load_keys(opened(tmp_path), label="y")


def test_class_names_must_agree_between_files(tmp_path):
    table = pa.table({"y": [0, 1]})
    write(tmp_path / "a.parquet", class_label(table, {"y": named("cat", "dog")}))
    write(tmp_path / "b.parquet", table)
    assert load_keys(opened(tmp_path), label="y").classes.names == ("cat", "dog")
    write(tmp_path / "c.parquet", class_label(table, {"y": named("dog", "cat")}))
    with pytest.raises(RequestError, match="other class names"):
        opened(tmp_path)


@pytest.mark.parametrize("index", [pd.RangeIndex(10, 18, 2, name="id"), pd.Index(list("wxyz"), name="id")])
def test_pandas_categoricals_and_a_named_index_survive(tmp_path, index):
    columns = {"n": pd.Categorical([30, 10, 30, 20]), "s": pd.Categorical(list("baab"), list("cba"), True)}
    frame = pd.DataFrame(columns, index=index)
    frame[:2].to_parquet(tmp_path / "a.parquet")
    frame[2:].to_parquet(tmp_path / "b.parquet", row_group_size=1)
    source = opened(tmp_path)
    shard = write(tmp_path / "_shard", whole(source, 1).take([3, 0]))
    expected = pd.concat([pd.read_parquet(tmp_path / f"{name}.parquet") for name in "ab"]).iloc[[3, 0]]
    pd.testing.assert_frame_equal(pd.read_parquet(shard), expected)
    assert load_keys(source, label="n", id_column=["id"]).classes.keys == ("10", "20", "30")
    assert load_keys(source, label="s").classes.values.to_pylist() == ["a", "b"]


def test_an_unnamed_range_index_is_not_claimed_for_shuffled_rows(tmp_path):
    pd.DataFrame({"n": pd.array([1, None], "Int8")}, index=range(5, 7)).to_parquet(tmp_path / "a.parquet")
    back = whole(opened(tmp_path)).take([1, 0]).to_pandas()
    assert list(back.index) == [0, 1] and back.dtypes.to_dict() == {"n": "Int8"}


def test_categories_that_outgrow_their_codes_can_still_be_taken(tmp_path):
    values = {name: [f"{name}{n}" for n in range(100)] for name in "ab"}
    for name, its in values.items():
        pd.DataFrame({"c": pd.Categorical(its)}).to_parquet(tmp_path / f"{name}.parquet")
    assert whole(opened(tmp_path)).take([199, 0])["c"].to_pylist() == ["b99", "a0"]
    assert opened(tmp_path / "a.parquet").schema.field("c").type.index_type == pa.int8()


def int96(path, times):
    return write(
        path,
        {"t": times},
        use_deprecated_int96_timestamps=True,
        store_schema=False,
        use_dictionary=False,
        compression="none",
    )


def test_files_whose_leaves_are_alike_keep_their_own_nested_columns(tmp_path):
    write(tmp_path / "a.parquet", {"a": [[1]]}, store_schema=False)
    write(tmp_path / "b.parquet", {"b": [[2]]}, store_schema=False)
    assert whole(opened(tmp_path)).to_pydict() == {"a": [[1], None], "b": [None, [2]]}


def test_int96_keeps_the_year_9999(tmp_path):
    times = [datetime(2024, 1, 1, 1, 2, 3, 456), datetime(9999, 12, 31), None, datetime(1, 1, 1)]
    source = opened(int96(tmp_path / "a.parquet", times))
    shard = write(tmp_path / "shard.parquet", whole(source))
    assert [row[0] for row in duckdb.read_parquet(str(shard)).fetchall()] == times
    assert frame_of(source, ["t"])["t"].to_list() == times


def test_int96_keeps_nanoseconds_and_refuses_what_no_unit_holds(tmp_path):
    source = opened(int96(tmp_path / "a.parquet", pa.array([[1, 2]], pa.list_(pa.timestamp("ns")))))
    assert whole(source)["t"].cast(pa.list_(pa.int64())).to_pylist() == [[1, 2]]
    int96(tmp_path / "b.parquet", [[datetime(9999, 1, 1)]])
    with pytest.raises(RequestError, match="No Arrow type holds both"):
        whole(opened(tmp_path))


@pytest.mark.parametrize(
    "micros", [2**63 - 1, 9_089_380_393_200_000_000, 2**64 - 107_000_000 * 86_400 * 10**6 + 10**8 * 864 * 10**3]
)
def test_int96_that_overflowed_in_spark_is_read_as_spark_reads_it(tmp_path, micros):
    day = 86_400 * 10**6
    path = int96(tmp_path / "a.parquet", pa.array([123_456], pa.timestamp("us")))
    days, rest = divmod(2**64 - micros - 2_440_588 * day, day)
    stored = np.int64(123_456_000).tobytes() + np.int32(2_440_588).tobytes()
    path.write_bytes(path.read_bytes().replace(stored, np.int64(-rest * 1000).tobytes() + np.int32(-days).tobytes()))
    assert whole(opened(path))["t"].cast(pa.int64()).to_pylist() == [micros]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"PA", "not a Parquet file"),
        (lambda data: data[:-20], "is truncated"),
        (lambda data: b"PARE" + data[4:-4] + b"PARE", "is encrypted"),
        (lambda data: b"a,b\n1,2\n3,4\n", "not a Parquet file.*read.delimiter"),
        (lambda data: data[:-200] + b"\xff" * 192 + data[-8:], "is damaged"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, damage, message):
    write(tmp_path / "good.parquet", {"n": [1]})
    bad = write(tmp_path / "bad.parquet", {"n": [1]})
    bad.write_bytes(damage(bad.read_bytes()))
    with pytest.raises(RequestError, match=f'bad.parquet" (is )?{message}'):
        opened(tmp_path)


def test_no_rows_too_many_rows_and_repeated_names_are_refused(tmp_path, monkeypatch):
    empty = write(tmp_path / "a.parquet", {"n": pa.array([], pa.int8())})
    with pytest.raises(RequestError, match="the test source has no rows"):
        opened(train=write(tmp_path / "b.parquet", {"n": [1, 2]}), test=empty)
    with pytest.raises(RequestError, match='several columns named "n"'):
        opened(write(tmp_path / "c.parquet", pa.table([[1], [2]], ["n", "n"])))
    monkeypatch.setattr(base, "MAX_ROWS", 1)
    with pytest.raises(RequestError, match="2 rows, and the limit is 1"):
        opened(tmp_path / "b.parquet")


def test_damaged_pages_name_their_file(tmp_path):
    path = write(tmp_path / "a.parquet", {"n": range(1000)})
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 500 + data[504:])
    for read in (whole, lambda source: frame_of(source, ["n"])):
        with pytest.raises(RequestError, match=r'a.parquet" is damaged'):
            read(opened(path))


@pytest.mark.parametrize(
    "change",
    [lambda path: path.unlink(), lambda path: path.write_bytes(b"PAR1"), lambda path: write(path, {"n": [7, 8, 9]})],
)
def test_a_file_that_changes_makes_the_run_stale(tmp_path, change, read_whole):
    path = write(tmp_path / "a.parquet", {"n": [1, 2]})
    source = opened(tmp_path)
    source.check_unchanged()
    change(path)
    steps = [source.check_unchanged, lambda: whole(source), lambda: frame_of(source, ["n"])]
    for step in steps if read_whole else [*steps, source.digest]:
        with pytest.raises(StaleRunError):
            step()


def test_a_file_that_arrives_is_left_for_the_next_run(tmp_path):
    source = opened(write(tmp_path / "a.parquet", {"n": [1]}).parent)
    write(tmp_path / "b.parquet", {"n": [2]})
    (tmp_path / "c.parquet").write_bytes(b"PAR1, and half written")
    source.check_unchanged()
    assert source.column(["n"]).to_list() == [1]


def test_a_failing_disk_stays_an_os_error(tmp_path, monkeypatch, read_whole):
    source = opened(write(tmp_path / "a.parquet", {"n": [1]}))

    class Failing(io.BytesIO):
        def read(self, size=-1):
            raise OSError(errno.EIO, "try again")

    monkeypatch.setattr(Location, "open", lambda location: pa.PythonFile(Failing(location.read()), "r"))
    monkeypatch.setattr(Location, "read_range", lambda *_: Failing().read())
    steps = [lambda: whole(source), lambda: opened(tmp_path)]
    for step in steps if read_whole else [*steps, source.digest]:
        with pytest.raises(OSError, match="try again"):
            step()


def test_the_digest_follows_bytes_splits_and_hive_values_but_not_paths_or_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(digest, "_BLOCK", 100)
    a, b = (write(tmp_path / f"d/k=1/{n}.parquet", {"n": [n]}) for n in (1, 2))
    first = opened(tmp_path / "d").digest()
    shutil.copytree(tmp_path / "d", tmp_path / "copy")
    monkeypatch.setattr(Location, "io_threads", 7)
    assert opened(tmp_path / "copy").digest() == first
    (tmp_path / "copy/k=1").rename(tmp_path / "copy/k=2")
    others = [opened(tmp_path / "copy").digest(), opened(a, b).digest(), opened(train=a, test=b).digest()]
    write(b, {"n": [3]})
    assert len({first, *others, opened(tmp_path / "d").digest()}) == 5


def test_storage_sees_through_a_dictionary_and_batches_keep_to_their_bytes(tmp_path, monkeypatch):
    source = opened(write(tmp_path / "a.parquet", {"n": range(500), "s": [{"b": b"x" * 10_000}] * 500}))
    assert source.column_bytes()["n"] == 4000
    assert source.column_bytes()["s"] == pytest.approx(5e6, rel=0.01)
    monkeypatch.setattr(pieces, "BATCH_BYTES", 100_000)
    assert max(table.nbytes for table in next(source.pieces(500)).read(["s"], 500)) <= 100_000


@pytest.mark.extra
@pytest.mark.parametrize(("nested", "small_first"), [(False, 0), (True, 0), (True, 100)])
def test_a_row_group_of_over_2_gb_keeps_its_type(tmp_path, nested, small_first):
    kind = pa.struct({"bytes": pa.binary()}) if nested else pa.binary()

    def column(value, rows):
        return pa.array([{"bytes": value} if nested else value] * rows, kind)

    chunks = [column(b"x" * 2**20, 100)] * 21
    table = pa.table({"blob": pa.chunked_array([column(b"", small_first), *chunks], kind)})
    source = opened(write(tmp_path / "a.parquet", table))
    rows = size = 0
    for part in next(source.pieces(10**6)).read(["blob"], 10**6):
        assert part.schema == table.schema and part.nbytes < 300 * 2**20
        rows, size = rows + len(part), size + part.nbytes
    assert rows == 2100 + small_first and size // 2**20 == 2100


def test_a_run_imports_neither_pandas_nor_arrow_datasets(tmp_path):
    columns = {"s": ["a", "b"], "i": [2, 1], "f": [0.5, 1], "t": [{"x": datetime(2024, 1, 1)}] * 2}
    write(tmp_path / "k=a/a.parquet", columns, use_deprecated_int96_timestamps=True)
    script = """if True:
        import sys
        from noniid_lib.source.keys.loading import load_keys
        from noniid_lib.source.formats.memory import memory_source
        from tests.source.making import opened, whole
        source = opened(sys.argv[1])
        for label in ("s", "k", "t.x"):
            load_keys(source, label=label, id_column=["i"], where="f > 0", group_column="s",
                number_columns={"column": "f"})
        load_keys(source, label="f", bins=2)
        for one in (source, memory_source({"": whole(source)}, None), memory_source({"": ["a"]}, "s")):
            load_keys(one, label="s"), whole(one), one.digest(), one.column_bytes()
        print(sorted({"pandas", "pyarrow.dataset"} & set(sys.modules)))
    """
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert done.stdout == "[]\n", done.stderr


def test_a_source_on_s3_reads_as_it_does_on_disk(tmp_path, s3):
    for name in ("k=a/0.parquet", "k=b/0.parquet"):
        path = write(tmp_path / name, {"y": [2, 1], "s": [name, None]}, row_group_size=1)
        (s3.bucket / "d [1]" / name).write(path.read_bytes())
    local = opened(tmp_path)
    for given in ("d [1]", "d [1]/*/*.parquet"):
        remote = opened((s3.bucket / given).url)
        assert whole(remote) == whole(local) and remote.digest() == local.digest()
        assert load_keys(remote, label="y", owner_columns={"column": "k"}).label.tolist() == [1, 0, 1, 0]
    (s3.bucket / "d [1]" / name).write(b"PAR1")
    with pytest.raises(StaleRunError):
        whole(remote)


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_an_encrypted_file_is_refused_as_it_is_opened(tmp_path, plaintext_footer):
    class Vault(encryption.KmsClient):
        def wrap_key(self, key, name):
            return key.hex()

    settings = encryption.EncryptionConfiguration(
        "footer", column_keys={"key": ["secret"]}, plaintext_footer=plaintext_footer, double_wrapping=False
    )
    factory = encryption.CryptoFactory(lambda _: Vault())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
    path = write(tmp_path / "a.parquet", {"y": [1], "secret": [2]}, encryption_properties=properties)
    with pytest.raises(RequestError, match="is encrypted"):
        opened(path)


def test_text_that_is_not_utf8_is_refused_as_a_label(tmp_path):
    path = write(tmp_path / "a.parquet", {"y": pa.array([b"caf\xe9"]).view(pa.string())})
    with pytest.raises(RequestError, match="isn't UTF-8"):
        load_keys(opened(path), label="y")


@pytest.mark.parametrize("nest", [lambda kind: kind, pa.list_, lambda kind: pa.struct({"a": kind})])
def test_decimals_are_not_rounded_to_join_floats(tmp_path, nest):
    write(tmp_path / "a.parquet", {"x": pa.nulls(1, nest(pa.decimal128(38, 20)))})
    write(tmp_path / "b.parquet", {"x": pa.nulls(1, nest(pa.float64()))})
    with pytest.raises(RequestError, match=r'"x" is .*double.*b\.parquet.*decimal.*a\.parquet'):
        opened(tmp_path)


def test_a_column_of_128_bit_integers_is_named(tmp_path):
    pl.DataFrame({"n": [1], "big": pl.Series([1], dtype=pl.Int128)}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(RequestError, match=r'128-bit integers.* in "big"\. Cast'):
        opened(tmp_path)


def test_a_list_view_beside_the_label_prints_nothing(tmp_path, capfd):
    source = opened(write(tmp_path / "a.parquet", {"n": [1], "l": pa.array([[1]], pa.list_view(pa.int8()))}))
    assert source.column(["n"]).to_list() == [1] and not capfd.readouterr().err
