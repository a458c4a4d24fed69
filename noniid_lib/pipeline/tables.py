"""The Parquet files that stand beside a version's shards."""

from __future__ import annotations

import io
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from noniid_lib.arrays import Ints, blocks
from noniid_lib.arrow import to_arrow, to_numpy, unviewed
from noniid_lib.assign.heritage import Heritage
from noniid_lib.assign.proportions import Proportions
from noniid_lib.counts.table import Table
from noniid_lib.errors import RequestError
from noniid_lib.forks import check_polars_works
from noniid_lib.lake import layout
from noniid_lib.places import NOWHERE, SERVER, Places
from noniid_lib.source import codes
from noniid_lib.source.series import as_series
from noniid_lib.write.deltas import needing_statistics, suits_deltas

if TYPE_CHECKING:
    from noniid_lib.lake.version import Version


def encode(schema: pa.Schema, parts: Iterable[pa.Table], deltas: Collection[str]) -> pa.Buffer:
    """Deltas are several times faster than a dictionary or a codec, and near as small."""
    others = [name for name in schema.names if name not in deltas]
    sink = io.BytesIO()  # unlike Arrow's own, it grows without a second copy
    with pq.ParquetWriter(
        sink,
        schema,
        use_dictionary=[name for name in others if not name.startswith(("key_", "rows"))],
        column_encoding=dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
        compression=dict.fromkeys(others, "zstd") or "none",
        data_page_version="1.0",
        write_statistics=needing_statistics(schema),
        write_batch_size=2**14,
    ) as writer:
        for part in parts:
            writer.write_table(part)
    return pa.py_buffer(sink.getvalue())


def encode_table(table: pa.Table) -> pa.Buffer:
    return encode(table.schema, [table], [name for name in table.column_names if suits_deltas(table[name])])


def _texts(texts: tuple[str, ...] | list[str]) -> pa.Array:
    return pl.Series(texts, dtype=pl.String).to_arrow().cast(pa.string())


def counts_table(counts: Mapping[str, Table], labels: pa.Array) -> pa.Table:
    """Every class has an entry, if only of zero rows, so that the file gives the whole list of classes."""
    if (kind := unviewed(labels.type)) != labels.type:
        labels = labels.cast(kind)
    tables = [*counts.values()]
    absent = np.flatnonzero(np.sum([table.class_totals() for table in tables], axis=0)[:-1] == 0)
    tables[0] = tables[0].plus(Table(absent * 0, absent, absent * 0, tables[0].devices, tables[0].classes))
    split = np.repeat(np.arange(len(tables)), [len(table.value) for table in tables])
    device, label, rows = (np.concatenate([getattr(t, part) for t in tables]) for part in ("device", "label", "value"))
    return pa.Table.from_arrays(
        [
            _texts([*counts]).take(to_arrow(split)),
            to_arrow(device.astype(np.int32), (np.array([*counts]) != SERVER)[split]),
            labels.take(to_arrow(label, label < len(labels))),
            to_arrow(rows.astype(np.int64)),
        ],
        ["split", "device", "label", "rows"],
    )


def read_counts(version: Version) -> dict[str, Table]:
    """Each split's count table. Its columns are the manifest's classes, and then the unlabelled rows."""
    check_polars_works()
    manifest, table = version.manifest, version.table(layout.COUNTS)
    label = np.zeros(table.num_rows, np.int64)
    if manifest.classes:
        # Numbered as the source's labels were. Null comes last, where the unlabelled column is.
        values = as_series("label", table["label"])
        label = codes.encode(values.cast(pl.Float64) if values.dtype.is_float() else values).codes.astype(np.int64)
        if manifest.class_numbers:
            label = np.array([*manifest.class_numbers, len(manifest.classes)])[label]
    frame = pl.DataFrame(table.drop_columns("label")).with_columns(pl.col("device").fill_null(0), label=label)
    shape = manifest.devices, len(manifest.classes) + 1
    parts = {name: frame.filter(pl.col("rows") > 0, split=name) for name in manifest.splits}
    return {
        name: Table.tally(part["device"].to_numpy(), part["label"].to_numpy(), part["rows"].to_numpy(), *shape)
        for name, part in parts.items()
    }


def encode_assignment(places: Places) -> pa.Buffer:
    """A row group at a time, so that the wide form of the places is never whole in memory."""
    parts = (_assignment_table(places[block]) for block in blocks(len(places), 2**20))
    return encode(_assignment_table(places[:0]).schema, parts, ["device", "fold"])


def _assignment_table(places: Places) -> pa.Table:
    def column(values: np.ndarray) -> pa.Array:
        return to_arrow(values, values != NOWHERE if values.min(initial=0) == NOWHERE else None)

    split = pa.DictionaryArray.from_arrays(column(places.split), _texts(places.splits), safe=False)
    fold = pa.nulls(len(places), pa.int8()) if places.fold is None else column(places.fold)
    return pa.Table.from_arrays([column(places.device.astype(np.int32)), split, fold], ["device", "split", "fold"])


def read_places(version: Version) -> Places:
    """The assignment, confirmed against the manifest's fingerprint."""
    manifest = version.manifest
    splits, table = tuple(manifest.splits), version.table(layout.ASSIGNMENT)
    names = table["split"].combine_chunks().dictionary_encode()
    numbers = np.array([splits.index(name) if name in splits else NOWHERE for name in names.dictionary.to_pylist()])
    device, fold, code = (
        _or_nowhere(column) for column in (table["device"], table["fold"], names.indices.cast(pa.int32()))
    )
    split = np.append(numbers, NOWHERE).astype(np.int8)[code]
    places = Places(splits, device, split, fold if manifest.recipe.get("folds") else None)
    if places.fingerprint() != manifest.fingerprint:
        raise RequestError(f"the assignment of version {version.id} does not match its manifest. Fetch both again.")
    return places


def _or_nowhere(column: pa.Array | pa.ChunkedArray) -> Ints:
    return to_numpy(pc.fill_null(column, to_arrow(np.array([NOWHERE])).cast(column.type)[0]))


def heritage_tables(heritage: Heritage) -> dict[str, pa.Table]:
    frames = {layout.IDS: heritage.rows, layout.GROUPS: heritage.groups, layout.OWNERS: heritage.owners}
    tables = {name: frame.to_arrow() for name, frame in frames.items() if frame is not None}
    if plan := heritage.proportions:
        label = _texts(plan.classes).take(to_arrow(plan.rows.label, plan.rows.label < len(plan.classes)))
        columns = [to_arrow(plan.rows.device.astype(np.int32)), label, to_arrow(plan.rows.value.astype(float))]
        tables[layout.PLAN] = pa.Table.from_arrays(columns, ["device", "label", "rows"])
    return tables


def read_heritage(version: Version) -> Heritage:
    """All that a run needs to extend this version."""
    manifest, proportions = version.manifest, None
    if (plan := read_frame(version, layout.PLAN)) is not None:
        classes = plan["label"].drop_nulls().unique().sort()
        label = plan["label"].cast(pl.Enum(classes)).to_physical().cast(pl.Int64).fill_null(len(classes))
        cells = plan["device"].to_numpy(), label.to_numpy(), plan["rows"].to_numpy()
        proportions = Proportions(tuple(classes), Table.tally(*cells, manifest.devices, len(classes) + 1))
    owners, rows, groups = (read_frame(version, name) for name in (layout.OWNERS, layout.IDS, layout.GROUPS))
    present, names = tuple(manifest.present_classes), tuple(manifest.class_names)
    return Heritage(
        manifest.devices, proportions, owners, rows, groups, present, names, folds=manifest.recipe.get("folds", 0)
    )


def read_frame(version: Version, name: str) -> pl.DataFrame | None:
    return pl.DataFrame(version.table(name)).rechunk() if name in version.manifest.files else None
