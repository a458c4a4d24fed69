"""What makes two requests, or two versions, the same."""

import json
from typing import Any

import xxhash

from noniid_lib.assign.splits import Splits
from noniid_lib.lake.manifest import Manifest, Summary
from noniid_lib.lake.records import DamagedError
from noniid_lib.recipe.model import Method
from noniid_lib.recipe.validation import validate

ALGORITHM = 2
"""Raise it whenever the same source and recipe come to give another partition."""


def method_record(method: Method) -> dict[str, Any]:
    """The keys that affect the result, as JSON."""
    return method.model_dump(mode="json", include=set(Method.model_fields), exclude_none=True)


def recorded_method(manifest: Manifest) -> Method:
    """The method of a manifest, which must still have the id that its contents give. Only its source may be edited."""
    given = {key: value for key, value in manifest.recipe.items() if key != "source"}
    method = validate(Method, given, "the manifest's recipe")
    request = _digest(manifest.algorithm, manifest.source_digest, _pathless(given))
    names = Splits.of(method, list(manifest.source_rows)).names
    if version_id(request, manifest) != manifest.version or names != tuple(manifest.splits):
        raise DamagedError(f"the manifest of version {manifest.version} has been changed. Restore it, or delete it.")
    return method


def differing_keys(one: Method, other: Method) -> list[str]:
    first, second = _pathless(method_record(one)), _pathless(method_record(other))
    return [key for key in Method.model_fields if first.get(key) != second.get(key)]


def request_digest(method: Method, source_digest: str) -> str:
    return _digest(ALGORITHM, source_digest, _pathless(method_record(method)))


def version_id(request: str, summary: Summary) -> str:
    """The parent counts, because a version also carries the places of its parent's absent rows."""
    return _digest(request, summary.fingerprint, summary.parent, summary.device_columns)[:16]


def _pathless(record: dict[str, Any]) -> dict[str, Any]:
    """By now proportions_from names a version's own folder, whose name is the id."""
    return {
        key: value.rpartition("/")[2] if key == "proportions_from" and value else value for key, value in record.items()
    }


def _digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())
