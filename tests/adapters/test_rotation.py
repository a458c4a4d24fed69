import numpy as np
import pyarrow as pa
import pytest

from noniid_lib import FeatureNoise, RequestError, Rotation
from tests.adapters.lakes import IID, expected_images, pictures, published


@pytest.mark.parametrize(("groups", "turns"), [(4, [0, 0, 1, 1, 2, 2, 3, 3]), (2, [0] * 4 + [2] * 4)])
def test_blocks_of_devices_turn_and_the_server_does_not(tmp_path, groups, turns):
    source = pictures().append_column("boxes", pa.array([[[0, 1, 2, 3]]] * 60))
    shards = published(tmp_path, source, {**IID, "devices": 8}, server_holdout=6)
    for device, split, turn in [*zip(range(8), ["train"] * 8, turns, strict=True), (None, "server", 0)]:
        rows = shards.rows(device, split, transform=Rotation(groups))
        assert np.allclose(rows.to_numpy()[0], np.rot90(expected_images(rows.table["id"]), turn, (2, 3)))


@pytest.mark.parametrize(("shape", "axes"), [((5, 5), (1, 2)), ((5, 5, 3), (1, 2)), ((3, 5, 5), (2, 3))])
def test_arrays_turn_about_their_height_and_width(tmp_path, shape, axes):
    pixels = np.random.default_rng(0).integers(256, size=(12, *shape), dtype=np.uint8)
    source = pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels), "y": [0, 1] * 6})
    shards = published(tmp_path, source, {**IID, "devices": 4})
    x = shards.rows(transform=Rotation()).to_numpy()[0]
    assert x.dtype == np.uint8
    assert np.array_equal(x, np.concatenate([np.rot90(pixels[shards.indices(k)], k, axes) for k in range(4)]))


def test_new_owners_change_no_devices_turn_and_noise_may_follow(tmp_path):
    source, seen = pictures().append_column("site", pa.array(np.arange(60) // 10)), []
    for rows in (40, 60):
        shards = published(tmp_path, source[:rows], {"kind": "owner", "column": "site"}, id_column="id")
        seen.append([Rotation().degrees(shards.rows(device).shard) for device in range(shards.devices)])
    assert seen == [[0, 90, 180, 270], [0, 90, 180, 270, 0, 90]]
    both = shards.rows(1, transform=lambda table, shard: FeatureNoise(0.01)(Rotation()(table, shard), shard))
    assert 0 < np.abs(both.to_numpy()[0] - shards.rows(1, transform=Rotation()).to_numpy()[0]).max() < 0.05


def test_what_cannot_turn_is_refused(tmp_path):
    shards = published(tmp_path, pa.table({"wide": [[[1, 2, 3], [4, 5, 6]]] * 6, "n": range(6), "y": [0, 1] * 3}))
    for rotation, cause in [(Rotation(), "as many devices"), (Rotation(3), "square"), (Rotation(2, "n"), "no images")]:
        with pytest.raises(RequestError, match=cause):
            shards.rows(0, transform=rotation)
    with pytest.raises(RequestError, match="2, 3 or 4"):
        Rotation(5)
