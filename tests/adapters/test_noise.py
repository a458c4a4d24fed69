from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from scipy import stats

from noniid_lib import FeatureNoise, RequestError
from tests.adapters.lakes import pictures, published, with_manifest
from tests.samples import sample

TWO = {"kind": "iid", "devices": 2}
FIVE = {"kind": "iid", "devices": 5}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    keys = {"id_column": "id", "holdout": 0.5, "server_holdout": 6}
    return published(tmp_path_factory.mktemp("noise"), pictures(606), FIVE, **keys)


def noise_of(shards, device, split="train", seed=0):
    noisy, y = shards.rows(device, split, transform=FeatureNoise(0.4, seed=seed)).to_numpy()
    clean, clean_y = shards.rows(device, split).to_numpy()
    assert noisy.dtype == clean.dtype and np.array_equal(y, clean_y)
    return noisy - clean


def test_the_deviation_rises_evenly_from_none_to_sigma(shards):
    noises = [noise_of(shards, device) for device in range(5)]
    np.testing.assert_allclose([noise.std() for noise in noises], [0, 0.1, 0.2, 0.3, 0.4], 0.04)
    assert abs(noises[4].mean()) < 0.02
    assert not noise_of(shards, None, "server").any()


def test_noise_repeats_and_is_independent_between_seeds_devices_and_splits(shards):
    first = noise_of(shards, 4)
    assert np.array_equal(first, noise_of(shards, 4))
    assert np.array_equal(first, noise_of(shards, None)[-len(first) :])
    for other in (noise_of(shards, 4, seed=1), noise_of(shards, 3), noise_of(shards, 4, "test")):
        assert abs(np.corrcoef(first[:50].ravel(), other[:50].ravel())[0, 1]) < 0.06


def test_labels_keys_and_text_are_left_alone(tmp_path):
    shards = published(tmp_path, sample().to_arrow(), FIVE, id_column="id", group_column="patient", folds=2)
    noisy, clean = shards.rows(4, transform=FeatureNoise(1)).table, shards.device(4)
    assert [name for name in clean.column_names if noisy[name] != clean[name]] == ["x"]
    with pytest.raises(RequestError, match='column "site" holds'):
        shards.rows(4, transform=FeatureNoise(1, "site"))


def test_pandas_keeps_its_index_and_takes_noisy_integers(tmp_path):
    frame = pd.DataFrame({"x": pd.array([1, None] * 10, "Int64"), "y": [0, 1] * 10}, pd.Index([*range(20)], name="n"))
    shards = published(tmp_path, pa.Table.from_pandas(frame), FIVE)
    noisy, clean = shards.rows(4, transform=FeatureNoise(0.1)).to_pandas(), shards.rows(4).to_pandas()
    assert noisy.index.equals(clean.index)
    assert noisy["x"].isna().equals(clean["x"].isna())
    assert (noisy["x"].dropna() != 1).all()


def test_an_empty_shard_takes_noise(tmp_path):
    shards = published(tmp_path, pictures(), FIVE, id_column="id", holdout_devices=1)
    x, y = shards.rows(int(shards.rows(split="unseen").device[0]), transform=FeatureNoise(1)).to_numpy()
    assert len(x) == len(y) == 0


@pytest.mark.parametrize("sigma", [-1, float("nan"), float("inf"), "big"])
def test_a_bad_sigma_is_refused(sigma):
    with pytest.raises(RequestError, match="sigma must be a number"):
        FeatureNoise(sigma)


def noise_by_row(shards):
    """Each row's noise, under its clean value of x, which tells the rows apart."""
    found = {}
    for split in set(shards.splits) - {"server"}:
        clean, noisy = (shards.rows(1, split, transform=one).table["x"] for one in (None, FeatureNoise(1)))
        found |= dict(zip(clean.to_pylist(), pc.subtract(noisy, clean).to_pylist(), strict=True))
    return found


def numbered(numbers, **columns):
    return pa.table({"x": np.array(numbers, float), "y": np.array(numbers) % 2, **columns})


IDS = {
    "integers": lambda numbers: pa.array(numbers - 40, pa.int16()),
    "floats": lambda numbers: pa.array(numbers / 4, pa.float32()),
    "text": lambda numbers: pa.array(["é" * (number % 3) + str(number or "") for number in numbers]),
    "categories": lambda numbers: pa.array(numbers.astype(str)).dictionary_encode(),
    "uuids": lambda numbers: pa.array([int(number).to_bytes(16) for number in numbers], pa.uuid()),
    "decimals": lambda numbers: pa.array([Decimal(int(number)) / 4 for number in numbers], pa.decimal64(9, 2)),
    "days": lambda numbers: pa.array(numbers.astype(np.int32), pa.date32()),
    "instants": lambda numbers: pa.array(numbers, pa.timestamp("s", "+02:00")),
    "times": lambda numbers: pa.array(numbers.astype(np.int32), pa.time32("s")),
    "durations": lambda numbers: pa.array(numbers, pa.duration("s")),
}


@pytest.mark.parametrize("kind", IDS)
def test_noise_follows_the_id_whether_or_not_the_shards_hold_it(tmp_path, kind):
    def noise(folder, numbers, **keys):
        table = numbered(numbers, id=IDS[kind](numbers))
        return noise_by_row(published(tmp_path / folder, table, TWO, id_column="id", **keys))

    held = noise("held", np.arange(120))
    left_out = noise("left out", np.arange(160)[::-1], columns=["x", "y"], holdout=0.3, seed=3)
    both = held.keys() & left_out.keys()
    assert len(both) > 15 and all(held[row] == left_out[row] for row in both)
    assert len(set(held.values())) == len(held)


@pytest.mark.parametrize("columns", [None, ["x", "y"], ["x", "y", "site"]])
def test_old_rows_keep_their_noise_as_rows_come_and_go_and_ids_widen(tmp_path, columns):
    def noise(numbers, width):
        table = numbered(numbers, site=np.array(["a", "b"])[numbers % 2], n=(numbers // 2 - 20).astype(width))
        keys = {"id_column": ["site", "n"], "columns": columns, "holdout": 0.2, "server_holdout": 10}
        shards = published(tmp_path, table, TWO, where="x <> 77", **keys)
        return noise_by_row(shards), shards.version.manifest.parent

    (before, _), (after, parent) = noise(np.arange(200), np.int8), noise(np.arange(50, 400), np.int64)
    old = [row for row in before if row >= 50]
    assert parent and old and [after[row] for row in old] == [before[row] for row in old]


def test_a_vertical_shard_finds_the_ids_that_it_lacks(tmp_path):
    table = numbered(np.arange(50), id=np.arange(50) * 7 % 50, z=np.zeros(50))
    scheme = {"kind": "vertical", "device_columns": [["z"], ["x"]]}
    held = published(tmp_path / "held", table, scheme, id_column="id")
    left_out = published(tmp_path / "left out", table, scheme, id_column="id", columns=["x", "y", "z"], holdout=0.2)
    assert noise_by_row(held) == noise_by_row(left_out)


def test_rows_that_a_transform_has_thinned_need_their_ids(tmp_path):
    def thinned(table, shard):
        return FeatureNoise(1)(table[5:], shard)

    table = numbered(np.arange(40), id=np.arange(40))
    held = published(tmp_path / "held", table, TWO, id_column="id")
    assert held.rows(1, transform=thinned).table == held.rows(1, transform=FeatureNoise(1)).table[5:]
    with pytest.raises(RequestError, match="ids are unknown"):
        published(tmp_path / "not", table, TWO, id_column="id", columns=["x", "y"]).rows(1, transform=thinned)


def test_devices_that_came_later_change_no_deviation(tmp_path):
    shards = published(tmp_path, numbered(np.arange(50)), FIVE)
    grown = with_manifest(shards, devices=9, first_devices=5)
    assert noise_by_row(grown) == noise_by_row(shards) != noise_by_row(with_manifest(shards, devices=9))


def test_noise_is_gaussian_and_independent_between_rows_columns_and_pixels(tmp_path):
    zeros = pa.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((20_000, 8), np.float32))
    table = pa.table({"id": np.arange(20_000), "a": zeros, "b": zeros})
    shards = published(tmp_path, table, TWO, label=None, id_column="id")
    rows = shards.rows(1, transform=FeatureNoise(1))
    x = rows.to_numpy()[0][np.argsort(rows.table["id"])]
    assert stats.kstest(x.ravel(), "norm").pvalue > 0.001
    neighbours = np.hstack([x[1:], x[:-1]])
    for values in (neighbours, neighbours**2):
        assert np.abs(np.corrcoef(values.T) - np.eye(32)).max() < 0.045


def test_an_ids_noise_is_the_same_in_every_release(tmp_path):
    table = numbered([0, 1], id=["a", "b"], n=[5, 6], z=[0, 0])
    scheme = {"kind": "vertical", "device_columns": [["z"], ["x"]]}
    noise = noise_by_row(published(tmp_path, table, scheme, id_column=["id", "n"]))
    assert [noise[0], noise[1]] == pytest.approx([0.59721934, -0.39699579])


def test_byte_pixels_keep_their_range_and_get_noise_to_match(tmp_path):
    grid = np.random.default_rng(0).integers(256, size=(400, 4, 4), dtype=np.uint8)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(grid)
    pixels = {
        "tensors": tensors,
        "flat": tensors.storage,
        "nested": pa.array(grid.tolist(), pa.list_(pa.list_(pa.uint8()))),
    }
    shards = published(tmp_path, pa.table({**pixels, "age": grid[:, 0, 0]}), TWO, label=None, server_holdout=10)
    for name, deviation in {**dict.fromkeys(pixels, 25.5), "age": 0.1}.items():
        for device, split, share in [(1, "train", 1), (0, "train", 0), (None, "server", 0)]:
            clean, noisy = (
                shards.rows(device, split, transform=one).to_numpy(name)[0] for one in (None, FeatureNoise(0.1))
            )
            assert noisy.dtype.kind == "f"
            assert np.sqrt(np.mean((noisy - clean) ** 2)) == pytest.approx(share * deviation, rel=0.15)
