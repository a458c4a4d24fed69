"""Partitioning a small source, and opening its shards with other libraries."""

import duckdb
import pytest

from noniid_lib import run
from noniid_lib.api.audit import audit

IID = {"kind": "iid", "devices": 2}
VERTICAL = {"kind": "vertical", "devices": 2}


def shards(source, scheme=IID, **keys):
    """The train files of a version that has been verified against its source."""
    dest = source.parent / "lake"
    assert audit(run({"source": source, "dest": dest, "scheme": scheme, **keys}), against_source=True) == []
    files = sorted(dest.glob("latest/train/*/*.parquet"))
    assert files
    return files


def database():
    return duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})


def in_duckdb(*files):
    """The types, and the sorted rows as text."""
    with database() as connection:
        rows = connection.read_parquet(list(map(str, files)), hive_partitioning=False)
        return list(map(str, rows.types)), sorted(rows.select("columns(*)::varchar").fetchall(), key=repr)


def in_fastparquet(file):
    with open(file, "rb") as opened:
        return pytest.importorskip("fastparquet").ParquetFile(opened).to_pandas()
