"""What a shard's footer must take from the source's files, beyond their Arrow schema."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from noniid_lib.source.calendars import CALENDAR_KEYS, calendar_entries
from noniid_lib.source.files import File
from noniid_lib.source.logical import LogicalTypes, joined_types
from noniid_lib.source.spark import check_instants


@dataclass(frozen=True)
class ShardFooter:
    logical_types: LogicalTypes = field(default_factory=dict)
    calendar: Mapping[bytes, bytes] | None = None

    @classmethod
    def of(cls, files: Sequence[File], columns: Sequence[str]) -> ShardFooter:
        """Refuses files that no one footer is true of, in these columns."""
        first = {file.layout: str(file.entry.location) for file in reversed(files)}
        layouts = {where: layout for layout, where in sorted(first.items(), key=lambda item: item[1])}
        check_instants({where: (one.schema, one.instants) for where, one in layouts.items()}, columns)
        types = joined_types({where: (one.schema, one.logical_types) for where, one in layouts.items()}, columns)
        return cls(types, calendar_entries(files, columns))

    def with_calendar(self, schema: pa.Schema) -> pa.Schema:
        if self.calendar is None:
            return schema
        rest = {key: value for key, value in (schema.metadata or {}).items() if key not in CALENDAR_KEYS}
        return schema.with_metadata({**rest, **self.calendar})
