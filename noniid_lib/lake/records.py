"""Reading the lake's JSON records, which anyone may have damaged or rewritten."""

import re
from collections import Counter
from typing import TypeVar

import xxhash
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from noniid_lib.errors import RequestError, StaleRunError, printable, quote
from noniid_lib.lake.layout import VERSION_ID
from noniid_lib.lake.manifest import FORMAT, Manifest
from noniid_lib.limits import MAX_DEVICES
from noniid_lib.places import TRAIN
from noniid_lib.storage.location import Location
from noniid_lib.storage.store import Data

Record = TypeVar("Record", bound=BaseModel)

_NAME = r"(?!\.\.?(?:/|$))[^/\\\x00-\x1f]{1,255}"
_PATH = re.compile(rf"(?:{_NAME}/){{0,2}}{_NAME}(?<=\.parquet)")


class DamagedError(RequestError):
    """A file of the lake isn't as it was written."""


class GoneError(RequestError, StaleRunError):
    """A version has been pruned. A run that relied on it starts again; a reader is told so."""


def checksum(data: Data) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def parse(model: type[Record], data: bytes, location: Location, way_out: str) -> Record:
    try:
        fields = from_json(data)
        found = fields.get("format") if isinstance(fields, dict) else None
        if isinstance(found, int) and found > FORMAT:
            raise RequestError(f"{quote(location)} has format {found}, and this noniid reads {FORMAT}. Upgrade noniid.")
        if found == FORMAT:
            return model.model_validate(fields)
        fault = "it names no format"
    except RequestError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{quote('.'.join(map(str, first['loc'])), 80)}: {printable(first['msg'])}"
    except ValueError:
        fault = "it isn't JSON"
    raise DamagedError(f"{quote(location)} is damaged ({fault}). {way_out}")


def read_manifest(location: Location, version_id: str | None = None) -> Manifest:
    way_out = "Restore it, or delete it and run the version's recipe again."
    manifest = parse(Manifest, location.read(), location, way_out)
    if fault := manifest_fault(manifest, version_id):
        raise DamagedError(f"{quote(location)} is damaged ({fault}). {way_out}")
    return manifest


def manifest_fault(manifest: Manifest, version_id: str | None) -> str | None:
    """Names from a manifest become paths to read and to delete, so none may lead out of its version."""
    if not re.fullmatch(VERSION_ID, manifest.version) or version_id not in (None, manifest.version):
        return f"it is of version {quote(manifest.version, 40)}"
    if not 1 <= manifest.devices <= MAX_DEVICES or next(iter(manifest.splits), None) != TRAIN:
        return "it has no train split, or an impossible number of devices"
    scheme = manifest.recipe.get("scheme")
    if not (
        isinstance(scheme, dict)
        and isinstance(scheme.get("kind"), str)
        and isinstance(manifest.recipe.get("seed"), int)
    ):
        return "its recipe lacks a scheme or a seed"
    for name in (manifest.partition_key, *manifest.splits):
        if not re.fullmatch(_NAME, name):
            return f"{quote(name, 80)} can't name a folder"
    rows = Counter[str]()
    for path, record in manifest.files.items():
        if not _PATH.fullmatch(path):
            return f"{quote(path, 80)} isn't a Parquet file within the version"
        rows[path.partition("/")[0]] += record["rows"]
    with_shards = manifest.recipe.get("output") != "assignment"
    for split, skew in manifest.splits.items():
        if skew.devices > manifest.devices or (with_shards and rows[split] != skew.rows):
            return f"its devices and files don't add up to the split {quote(split)}"
    if not all(0 <= number < len(manifest.classes) for number in manifest.class_numbers or ()):
        return "it numbers a class that it doesn't have"
    return None if len(manifest.classes) == len(manifest.class_names) else "its classes and their names differ"
