"""A Dataset's files are published with it."""

import pyarrow as pa
import pytest

from noniid_lib import open_shards, partition
from noniid_lib.errors import RequestError
from noniid_lib.source.formats import media
from tests.write.readers import IID

pytestmark = pytest.mark.extra


@pytest.fixture
def files(tmp_path):
    for number in range(6):
        (tmp_path / f"{number}.bin").write_bytes(bytes([number]))
    return [tmp_path / f"{number}.bin" for number in range(6)]


def by_path(path):
    return {"bytes": None, "path": str(path)}


def dataset(values, feature=lambda datasets: datasets.Image()):
    import datasets

    features = datasets.Features({"n": datasets.Value("int64"), "x": feature(datasets)})
    table = pa.table({"n": range(len(values)), "x": values}, features.arrow_schema)
    return datasets.Dataset(table, datasets.DatasetInfo(features=features))


def published(data, dest, **keys):
    partition(data, scheme=IID, **keys).publish(dest)
    return open_shards(dest).pooled().sort_by("n")


@pytest.mark.parametrize(
    ("feature", "wrap"),
    [
        (lambda d: d.Image(), lambda one: one),
        (lambda d: d.Audio(), lambda one: one),
        (lambda d: d.List(d.Image()), lambda one: [None, one]),
        (lambda d: d.List(d.Image(), length=2), lambda one: [one, one]),
        (lambda d: d.LargeList({"n": d.Value("int8"), "clip": d.Video()}), lambda one: [{"n": 1, "clip": one}, None]),
    ],
    ids=["image", "audio", "list", "fixed list", "structs"],
)
@pytest.mark.parametrize("rows", [range(1, 6), [5, 1, 3, 2, 4]], ids=["slice", "selection"])
def test_the_files_of_the_selected_rows_are_embedded(tmp_path, files, feature, wrap, rows):
    own = {"bytes": b"own", "path": "gone.png"}
    data = dataset([*map(wrap, map(by_path, files[:4])), wrap(own), None], feature).select(rows)
    files[0].unlink()
    expected = [wrap(by_path(file) | {"bytes": file.read_bytes()}) for file in files[1:4]]
    assert published(data, tmp_path / "lake")["x"].to_pylist() == [*expected, wrap(own), None]


def test_a_missing_file_is_refused_unless_its_column_is_left_out(tmp_path, files):
    files[3].unlink()
    data = dataset(list(map(by_path, files)))
    with pytest.raises(RequestError, match=r'"x" names the file .*3.bin.*No such file.*columns'):
        published(data, tmp_path / "lake")
    assert len(published(data, tmp_path / "lake", columns=["n"])) == 6


def test_a_url_stays_a_url(tmp_path):
    values = [by_path(f"http://127.0.0.1:1/{number}.png") for number in range(4)]
    assert published(dataset(values), tmp_path / "lake")["x"].to_pylist() == values


def test_a_changed_file_gives_a_new_version(tmp_path, files):
    data = dataset(list(map(by_path, files)))
    published(data, tmp_path / "lake")
    files[0].write_bytes(b"x")
    assert published(data, tmp_path / "lake")["x"][0]["bytes"].as_py() == b"x"


def test_partitioning_looks_at_no_file(files, monkeypatch):
    monkeypatch.delattr(media, "local_paths")
    data = dataset(list(map(by_path, files)))
    found = partition({"train": data, "test": data}, "n", scheme=IID)
    assert found.matrix().sum() == 6 and len(found.indices(0)) == 3 and found.summary.devices == 2
