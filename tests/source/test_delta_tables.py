import json
import struct
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noniid_lib import RequestError, replay
from tests.source.media_runs import in_source_order, publish

pytestmark = pytest.mark.extra


def append(table, start, **options):
    from deltalake import DeltaTable, write_deltalake

    ids = range(start, start + 6)
    rows = pa.table({"id": ids, "label": [f"c{at % 2}" for at in ids]})
    write_deltalake(table, rows, mode="append", **options)
    return DeltaTable(table)


def ids(lake):
    return in_source_order(lake)["id"].to_pylist()


def test_a_table_extends_and_replays_at_its_pinned_version(tmp_path):
    table, lake, keys = tmp_path / "t", tmp_path / "lake", {"label": "label", "id_column": "id", "max_removed": 0.5}
    append(table, 0, partition_by="label")
    first = publish(table, lake, **keys)
    append(table, 6).delete("id = 3")
    assert publish(table, lake, **keys).manifest.parent == first.id
    assert ids(lake) == [0, 1, 2, *range(4, 12)]
    assert publish(table, lake, **keys).status == "unchanged"
    assert replay(first, tmp_path / "again").id == first.id
    assert ids(tmp_path / "again") == list(range(6))
    publish(table, tmp_path / "old", read={"version": 1})
    assert ids(tmp_path / "old") == list(range(12))
    with pytest.raises(RequestError, match="Its latest is 2"):
        publish(table, lake, read={"version": 3})
    with pytest.raises(RequestError, match="table's own folder"):
        publish(f"{table}/*/*.parquet", lake)


def test_a_checkpoint_in_another_order_moves_no_row(tmp_path):
    table = tmp_path / "t"
    *_, latest = (append(table, start) for start in (6, 0, 12))
    version = publish(table, tmp_path / "lake")
    latest.create_checkpoint()
    (checkpoint,) = table.glob("_delta_log/*.parquet")
    actions = pq.read_table(checkpoint)
    pq.write_table(actions.take(list(reversed(range(len(actions))))), checkpoint)
    (table / "_delta_log/_last_checkpoint").unlink()
    replay(version, tmp_path / "again")
    assert ids(tmp_path / "again") == ids(tmp_path / "lake")


def test_deletion_vectors_and_column_mapping_are_honoured(tmp_path):
    """The log is written by hand, since deltalake writes no deletion vector."""
    table = tmp_path / "t"
    (table / "_delta_log").mkdir(parents=True)
    pq.write_table(pa.table({"col-1": range(6)}), table / "0.parquet")
    # A portable 64-bit roaring bitmap of the positions 1 and 4.
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 4)
    vector = table / f"deletion_vector_{uuid.uuid4()}.bin"
    vector.write_bytes(b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    mapping = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "col-1"}
    schema = {"type": "struct", "fields": [{"name": "id", "type": "long", "nullable": True, "metadata": mapping}]}
    needs = ["deletionVectors", "columnMapping"]
    actions = {
        "protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": needs, "writerFeatures": needs},
        "metaData": {
            "id": str(uuid.uuid4()),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps(schema),
            "partitionColumns": [],
            "configuration": {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "1"},
        },
        "add": {
            "path": "0.parquet",
            "partitionValues": {},
            "size": (table / "0.parquet").stat().st_size,
            "modificationTime": 0,
            "dataChange": True,
            "stats": json.dumps({"numRecords": 6}),
            "deletionVector": {
                "storageType": "p",
                "pathOrInlineDv": vector.as_uri(),
                "offset": 1,
                "sizeInBytes": len(bitmap),
                "cardinality": 2,
            },
        },
    }
    (table / f"_delta_log/{0:020}.json").write_text("\n".join(json.dumps({key: one}) for key, one in actions.items()))
    publish(table, tmp_path / "lake")
    assert ids(tmp_path / "lake") == [0, 2, 3, 5]


def test_a_vacuumed_version_is_refused(tmp_path):
    append(tmp_path / "t", 0)
    next((tmp_path / "t").glob("*.parquet")).unlink()
    with pytest.raises(RequestError, match="VACUUM"):
        publish(tmp_path / "t", tmp_path / "lake")
