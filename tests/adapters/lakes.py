"""Small lakes to train on."""

import io
import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import noniid_lib

NAMES = ["cat", "dog", "eel"]
FEATURES = {"image": {"_type": "Image"}, "y": {"names": NAMES, "_type": "ClassLabel"}}
IID = {"kind": "iid", "devices": 3}


def published(folder, table, scheme=IID, label="y", **keys):
    folder.mkdir(exist_ok=True)
    pq.write_table(table, folder / "source.parquet")
    recipe = {"source": folder / "source.parquet", "dest": folder / "lake", "label": label, "scheme": scheme}
    noniid_lib.run({**recipe, **keys})
    return noniid_lib.open_shards(folder / "lake")


def pixels(number, shape=(4, 6, 3)):
    return np.random.default_rng(number).integers(256, size=shape, dtype=np.uint8)


def expected_images(ids):
    return np.stack([pixels(number).transpose(2, 0, 1) / 255 for number in ids.to_pylist()])


def png(image):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, "PNG")
    return {"bytes": file.getvalue(), "path": None}


def pictures(rows=60, image=pixels):
    """As Hugging Face writes them. A row's image follows from its id."""
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    images = pa.array([png(image(number)) for number in range(rows)], kind)
    metadata = {"huggingface": json.dumps({"info": {"features": FEATURES}, "fingerprint": "0123456789abcdef"})}
    return pa.table({"id": np.arange(rows), "image": images, "y": np.arange(rows) % 3}, metadata=metadata)


def with_manifest(shards, **fields):
    """The same files under another manifest."""
    version = shards.version
    return noniid_lib.Shards(replace(version, manifest=version.manifest.model_copy(update=fields)))
