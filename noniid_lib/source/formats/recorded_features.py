"""Hugging Face's features of converted columns."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from noniid_lib.source.metadata.entries import class_names

_KEY = b"huggingface"


def with_features(table: pa.Table, features: Mapping[str, Any]) -> pa.Table:
    """The table with these features recorded, beside those that it has."""
    if not features:
        return table
    metadata = table.schema.metadata or {}
    known = json.loads(metadata.get(_KEY, "{}")).get("info", {}).get("features", {})
    return table.replace_schema_metadata(metadata | {_KEY: json.dumps({"info": {"features": known | features}})})


def kept_class_names(parent: pa.Schema | None, column: str, names: Sequence[str]) -> list[str]:
    """The parent's classes, also those that have gone, and then the new ones."""
    earlier = (class_names(parent, [column]) if parent else None) or []
    known = set(earlier)
    return [*earlier, *(name for name in names if name not in known)]
