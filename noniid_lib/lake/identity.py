"""What makes two requests, or two versions, the same."""

import json
from typing import Any

import xxhash

from noniid_lib.assign.splits import Splits
from noniid_lib.errors import DamagedError
from noniid_lib.lake.manifest import Manifest, Summary
from noniid_lib.recipe.model import Method

ALGORITHM = 2
"""Raise it whenever the same source and recipe come to give another partition."""


def check_identity(manifest: Manifest) -> None:
    """A manifest must still have the id that its contents give. Only its source may be edited."""
    request = _digest(manifest.algorithm, manifest.source_digest, _pathless(manifest.recipe.record()))
    names = Splits.of(manifest.recipe, list(manifest.source_rows)).names
    if version_id(request, manifest) != manifest.version or names != tuple(manifest.splits):
        raise DamagedError(f"the manifest of version {manifest.version} has been changed. Restore it, or delete it.")


def differing_keys(one: Method, other: Method) -> list[str]:
    first, second = _pathless(one.record()), _pathless(other.record())
    return [key for key in Method.model_fields if first.get(key) != second.get(key)]


def request_digest(method: Method, source_digest: str) -> str:
    return _digest(ALGORITHM, source_digest, _pathless(method.record()))


def version_id(request: str, summary: Summary) -> str:
    """The parent counts, because a version also carries the places of its parent's absent rows."""
    return _digest(request, summary.fingerprint, summary.parent, summary.device_columns)[:16]


def _pathless(record: dict[str, Any]) -> dict[str, Any]:
    """By now proportions_from names a version's own folder, whose name is the id, and a scheme's file has a digest."""
    if "digest" in record["scheme"]:
        record = record | {"scheme": {key: value for key, value in record["scheme"].items() if key != "indices"}}
    return {
        key: value.rpartition("/")[2] if key == "proportions_from" and value else value for key, value in record.items()
    }


def _digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())
