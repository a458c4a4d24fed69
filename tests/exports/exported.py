import json
from pathlib import Path

from noniid_lib import open_shards, run
from noniid_lib.exports.marker import MARKER
from tests.samples import recipe, sample


def iid(devices=3):
    return {"kind": "iid", "devices": devices}


def keys(folder, frame=None, **more):
    return recipe(folder, sample(120) if frame is None else frame, **{"scheme": iid(), **more})


def opened(folder, frame=None, **more):
    return open_shards(run(keys(folder, frame, **more)))


def of_table(folder, table, **more):
    """Shards of an Arrow table, whose types polars would change."""
    import pyarrow.parquet as pq

    pq.write_table(table, folder / "source.parquet")
    return open_shards(run({"source": folder / "source.parquet", "dest": folder / "lake", "scheme": iid(1), **more}))


def marker(out):
    return json.loads((Path(out) / MARKER).read_text())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def each_shard(shards):
    """Each split, device and table. The server's has the device None."""
    for split in shards.splits:
        for device in [None] if split == "server" else range(shards.devices):
            yield split, device, shards.rows(device, split).table
