import pyarrow as pa
import pytest

from noniid_lib.write.row_hashes import hash_rows

LISTS = [None, [], [None], [None, None], [0], [1, 2], [2, 1], [1], [1, 2, None]]


@pytest.mark.parametrize(
    "array",
    [
        pa.array(LISTS, pa.list_(pa.int8())),
        pa.array(LISTS, pa.list_view(pa.timestamp("us", "+02:00"))),
        pa.array([[[1], [2]], [[1, 2]], [[1, 2], []], [[2], [1]]]),
        pa.array([None, [1, 2], [2, 1], [None, None]], pa.list_(pa.int8(), 2)),
        pa.array([None, [], [(1, 2)], [(2, 1)], [(1, None)]], pa.map_(pa.int8(), pa.int8())),
        pa.array([None, {}, {"a": 1, "b": 2}, {"a": 2, "b": 1}]),
        pa.array([None, 0, 1, 10**50], pa.decimal256(60)),
        pa.array(["b", None, "a", ""]).dictionary_encode(),
    ],
    ids=lambda array: str(array.type),
)
def test_rows_hash_apart_and_wherever_they_stand(array):
    table = pa.table({"x": array})
    hashes = hash_rows(table).tolist()
    assert len(set(hashes)) == len(array)
    assert [hash_rows(table[row : row + 1])[0] for row in range(len(array))] == hashes
