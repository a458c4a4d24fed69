import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noniid_lib import run
from noniid_lib.errors import RequestError, StaleRunError
from noniid_lib.source.converted import open_source
from noniid_lib.source.keys.loading import load_keys
from noniid_lib.source.parquet import footer, opening
from noniid_lib.storage.location import Location
from noniid_lib.write.budget import Resources
from tests.source.making import whole, write

ROOM = 2**26


@pytest.fixture(autouse=True)
def few_footers(monkeypatch):
    monkeypatch.setattr(opening, "_KEPT_FOOTERS", 4)


def small_files(folder, count=70):
    """Hive folders of files that differ in their rows, row groups, types and columns."""
    rng = np.random.default_rng(0)
    for number in range(count):
        rows = 0 if number == 5 else int(rng.integers(1, 60))
        columns = {
            "n": pa.array(rng.integers(9, size=rows), pa.int32() if number // 10 == 2 else pa.int64()),
            "s": pa.array([{"text": f"{number}.{row % 3}"} for row in range(rows)], pa.struct({"text": pa.string()})),
        }
        if number // 10 == 4:
            columns["list"] = pa.array([[number]] * rows, pa.list_(pa.int8()))
        write(folder / f"site={number // 3:02}x/{number}.parquet", columns, row_group_size=25)
    return {"": [Location.parse(folder)]}


@pytest.mark.parametrize("room", [ROOM, 60_000])
@pytest.mark.parametrize(("piece_rows", "batch_rows"), [(10, 7), (300, 100), (9999, 9999)])
def test_rows_that_are_held_equal_those_read_later(tmp_path, room, piece_rows, batch_rows):
    locations = small_files(tmp_path)
    held, later = open_source(locations, room=room), open_source(locations)
    assert whole(held, piece_rows, batch_rows).equals(whole(later))
    assert (held.column_bytes(), held.digest()) == (later.column_bytes(), later.digest())
    for label in ("n", "s.text", "site"):
        assert np.array_equal(load_keys(held, label=label).label, load_keys(later, label=label).label)
    sent = pickle.loads(pickle.dumps(next(held.pieces(9999))))
    assert pa.concat_tables(sent.read(held.names, 50)).equals(whole(later))


def test_small_files_are_read_once_if_there_is_room(tmp_path):
    locations = small_files(tmp_path, 20)
    held, cramped = open_source(locations, room=ROOM), open_source(locations, room=2_000)
    expected = whole(open_source(locations))
    assert held.column_bytes() == cramped.column_bytes()
    for path in tmp_path.rglob("*.parquet"):
        path.unlink()
    assert whole(held).equals(expected) and held.digest() and len(held.column(["n"])) == len(expected)
    with pytest.raises(StaleRunError):
        whole(cramped)
    with pytest.raises(StaleRunError):
        held.check_unchanged()


def test_a_digest_is_the_same_whether_a_file_counts_as_small(tmp_path, monkeypatch):
    locations = small_files(tmp_path)
    sizes = sorted(path.stat().st_size for path in tmp_path.rglob("*.parquet"))
    digests = set()
    for small in (0, sizes[len(sizes) // 2], sizes[-1]):
        monkeypatch.setattr(footer, "_SMALL_FILE", small)
        digests.add(open_source(locations, room=ROOM).digest())
    assert len(digests) == 1


def test_holding_rows_changes_no_byte_of_the_shards(tmp_path, monkeypatch):
    small_files(tmp_path / "source")
    recipe = {"source": tmp_path / "source", "label": "n", "scheme": {"kind": "iid", "devices": 3}}
    held = run(recipe, dest=tmp_path / "a")
    monkeypatch.setattr(Resources, "source_room", 0)
    assert run(recipe, dest=tmp_path / "b").manifest.files == held.manifest.files


def test_damage_in_a_small_file_is_a_fault_only_where_it_is_read(tmp_path):
    for number in range(20):
        path = write(tmp_path / f"{number}.parquet", {"a": range(50), "b": range(50)}, write_page_checksum=True)
    chunk, data = pq.read_metadata(path).row_group(0).column(1), bytearray(path.read_bytes())
    data[chunk.data_page_offset - 3] ^= 1
    path.write_bytes(data)
    source = open_source({"": [Location.parse(tmp_path)]}, room=ROOM)
    assert len(source.column(["a"])) == 1000
    with pytest.raises(RequestError, match=r'19.parquet" is damaged'):
        whole(source)


def test_a_small_file_that_may_unpack_to_much_is_not_held(tmp_path):
    text = pa.DictionaryArray.from_arrays(np.zeros(2000, np.int8), ["x" * 100_000])
    for number in range(20):
        write(tmp_path / f"{number}.parquet", {"text": text}, store_schema=False)
    before = pa.total_allocated_bytes()
    source = open_source({"": [Location.parse(tmp_path)]}, room=ROOM)
    assert source.rows == 40_000 and pa.total_allocated_bytes() - before < 2**20


def test_sizes_are_the_same_whether_footers_are_kept(tmp_path, monkeypatch):
    locations = small_files(tmp_path)
    without = open_source(locations).column_bytes()
    monkeypatch.setattr(opening, "_KEPT_FOOTERS", 1000)
    assert open_source(locations).column_bytes() == without


def test_a_file_that_loses_a_row_group_makes_the_run_stale(tmp_path):
    for number in range(20):
        path = write(tmp_path / f"{number}.parquet", {"n": range(50)}, row_group_size=25)
    source = open_source({"": [Location.parse(tmp_path)]})
    write(path, {"n": [1]})
    with pytest.raises(StaleRunError):
        whole(source)


def test_a_held_value_that_does_not_fit_names_its_own_file(tmp_path):
    write(tmp_path / "floats.parquet", {"n": [0.5]})
    for number in range(20):
        write(tmp_path / f"{number:02}.parquet", {"n": [2**60 + 1 if number == 7 else 1]})
    with pytest.raises(RequestError, match=r"07\.parquet"):
        whole(open_source({"": [Location.parse(tmp_path)]}, room=ROOM))
