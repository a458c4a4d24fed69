import json

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from noniid_lib import FeatureNoise, RequestError
from tests.adapters.lakes import FEATURES, expected_images, pictures, published

GREY = [
    Image.new("L", (9, 5), 51),
    Image.new("RGB", (3, 7), (51, 51, 51)),
    Image.new("RGB", (3, 7), (51, 51, 51)).quantize(),
    Image.new("RGBA", (8, 8), (51, 51, 51, 255)),
    np.full((4, 6), 51 * 257, np.uint16),
    Image.new("LA", (2, 2), (51, 255)),
]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return published(tmp_path_factory.mktemp("mixed"), pictures(6, GREY.__getitem__))


@pytest.mark.parametrize(
    ("image", "shape"), [({"mode": "L", "size": 4}, (1, 4, 4)), ({"mode": "rgb", "size": [2, 5]}, (3, 2, 5))]
)
def test_images_of_any_form_are_brought_to_one(mixed, image, shape):
    np.testing.assert_allclose(mixed.rows().to_numpy(image=image)[0], np.full((6, *shape), 0.2), 1e-6)
    np.testing.assert_allclose(mixed.rows().with_images(image).to_numpy()[0], np.full((6, *shape), 0.2), 1e-6)
    noisy, _ = mixed.rows(transform=FeatureNoise(0.1, image=image)).to_numpy()
    assert noisy.shape == (6, *shape) and 0.01 < noisy.std() < 0.2


@pytest.mark.extra
def test_torch_and_hugging_face_take_the_form(mixed):
    image = {"mode": "RGB", "size": [2, 5]}
    assert {x.shape for x, _ in mixed.rows().to_torch(image=image)} == {(3, 2, 5)}
    assert {(row["image"].mode, row["image"].size) for row in mixed.rows().to_huggingface(image=image)} == {
        ("RGB", (5, 2))
    }


def test_a_size_alone_keeps_16_bits(tmp_path):
    rows = published(tmp_path, pictures(3, lambda _: np.full((4, 6), 1000, np.uint16))).rows()
    np.testing.assert_allclose(rows.to_numpy(image={"size": 2})[0], np.full((3, 1, 2, 2), 1000 / 65535), 1e-6)


def test_a_null_image_stays_null_when_the_others_are_encoded_anew(tmp_path):
    table = pictures(6)
    table = table.set_column(1, "image", table["image"].take([None, 1, None, 3, 4, 5]))
    rows = published(tmp_path, table).rows()
    assert rows.with_images({"mode": "RGB"}).table.equals(rows.table)


@pytest.mark.parametrize(
    ("image", "message"),
    [({"mode": "grey"}, "mode"), ({"size": 0}, "size"), ({"size": [1, 2, 3]}, "height and a width"), (224, "such as")],
)
def test_a_bad_form_is_refused(mixed, image, message):
    with pytest.raises(RequestError, match=message):
        mixed.rows().to_numpy(image=image)


def test_arrays_of_bytes_take_a_form_and_other_numbers_refuse_one(tmp_path):
    pixels = pa.FixedShapeTensorArray.from_numpy_ndarray(np.full((6, 5, 7, 3), 51, np.uint8))
    rows = published(tmp_path, pa.table({"pixels": pixels, "age": range(6), "y": [0, 1] * 3})).rows()
    np.testing.assert_allclose(rows.to_numpy("pixels", image={"mode": "L"})[0], np.full((6, 1, 5, 7), 0.2), 1e-6)
    with pytest.raises(RequestError, match='"age" holds no image'):
        rows.to_numpy("age", image={"size": 2})


@pytest.mark.parametrize("transform", [None, FeatureNoise(0), lambda table, shard: table.replace_schema_metadata()])
def test_the_one_column_of_images_is_x_whatever_stands_beside_it(tmp_path, transform):
    table = pictures(6).append_column("writer", [list("abcabc")])
    table = table.append_column("sound", pa.array([{"bytes": b"RIFF", "path": "a.wav"}] * 6, table["image"].type))
    features = FEATURES | {"sound": {"_type": "Audio"}}
    shards = published(
        tmp_path, table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    )
    rows = shards.rows(transform=transform)
    np.testing.assert_allclose(rows.to_numpy()[0], expected_images(shards.pooled()["id"]), 1e-6)
    assert rows.to_numpy("sound")[0][0]["bytes"] == b"RIFF"
