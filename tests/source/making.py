"""Making small sources, and reading them back."""

import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from noniid_lib.source.converted import open_source
from noniid_lib.storage.location import Location


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        pq.write_table(columns if isinstance(columns, pa.Table) else pa.table(columns), file, **options)
    return path


def opened(*paths, dest=None, **splits):
    return open_source({name: [path] for name, path in splits.items()} or paths, dest and Location.parse(dest))


def whole(source, piece_rows=1000, batch_rows=1000):
    pieces = source.pieces(piece_rows)
    return pa.concat_tables(table for piece in pieces for table in piece.read(source.names, batch_rows))


def class_label(table, features):
    return table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})


def named(*names):
    return {"_type": "ClassLabel", "names": list(names)}


def frame_of(source, columns):
    return pl.DataFrame([source.column([name]) for name in columns])
