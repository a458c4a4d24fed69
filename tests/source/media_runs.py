"""Small images, and runs whose rows a test reads back."""

import io
import json

import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from noniid_lib import open_shards, run

SCHEME = {"kind": "iid", "devices": 2}


def png(shade):
    file = io.BytesIO()
    Image.new("L", (4, 3), shade).save(file, "png")
    return file.getvalue()


def pictures(folder, *names, start=0):
    """Write a different image under each name."""
    written = {name: png(start + at) for at, name in enumerate(names)}
    for name, content in written.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return written


def publish(source, dest, **keys):
    return run({"source": source, "dest": dest, "scheme": SCHEME, **keys})


def by_path(dest, column, split="train"):
    return open_shards(dest).pooled(split).sort_by([(pc.field(column, "path"), "ascending")])


def in_source_order(dest, split="train"):
    """With an id_column, only if the source is sorted by it."""
    shards = open_shards(dest)
    places = [place for device in range(shards.devices) for place in shards.indices(device, split)]
    table = pa.concat_tables(shards.device(device, split) for device in range(shards.devices))
    return table.take(sorted(range(len(places)), key=places.__getitem__))


def features(table):
    return json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]


def notes(version):
    return " ".join(note.text for note in version.manifest.notes)
