"""Rebuilding a version from its source, its manifest and its assignment."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from noniid_lib.assign.assignment import Assignment
from noniid_lib.assign.heritage import Heritage, keyed
from noniid_lib.assign.pins import group_places, remember
from noniid_lib.assign.proportions import Proportions
from noniid_lib.assign.splits import Splits
from noniid_lib.errors import RequestError
from noniid_lib.lake.lake import Lake
from noniid_lib.lake.version import Version, open_version
from noniid_lib.pipeline import planning
from noniid_lib.pipeline.columns import choose_columns
from noniid_lib.pipeline.identity import recorded_method
from noniid_lib.pipeline.job import open_paths
from noniid_lib.pipeline.outcome import Outcome
from noniid_lib.pipeline.publishing import Published, publish_outcome
from noniid_lib.pipeline.tables import read_heritage, read_places
from noniid_lib.recipe.load import load_recipe
from noniid_lib.schemes.base import LabelScheme
from noniid_lib.storage.location import Location


def replay(version: str | os.PathLike[str], dest: str | os.PathLike[str], source: Any = None) -> Published:
    """Publish a version again, under its own id, drawing nothing and solving nothing.

    `version` is a lake, a version's folder, or a folder with only manifest.json and assignment.parquet.
    `source` says where the source is, if not where the manifest says.
    """
    original = open_version(Location.parse(version))
    outcome = recall(original, source, Location.parse(dest))
    try:
        heritage = read_heritage(original)
    except RequestError:  # only the manifest and the assignment were handed on
        heritage = _infer_heritage(outcome)
    outcome = replace(outcome, assignment=replace(outcome.assignment, heritage=heritage))
    return publish_outcome(outcome, Lake(Location.parse(dest)), original.manifest)


def recall(version: Version, source: Any = None, dest: Location | None = None) -> Outcome:
    """The version's stored assignment, joined to the very source that it was made from."""
    manifest = version.manifest
    method, paths = recorded_method(manifest), source or manifest.recipe.get("source")
    if not paths:
        raise RequestError(f"version {version.id} was made from a table in memory, so it has no source to read.")
    opened = open_paths(load_recipe(dict(method), source=paths, dest=".").source, dest)
    if opened.digest() != manifest.source_digest:
        raise RequestError(
            f"the source is not the one that version {version.id} was made from: its digest is {opened.digest()}, "
            f"not {manifest.source_digest}. Name the original files with --source."
        )
    keys, places = planning.load(method, opened), read_places(version)
    columns = choose_columns(method, opened, manifest.device_columns)
    devices = 1 if columns.of_device else manifest.devices
    if len(places) != opened.rows or places.device.max() >= devices:
        raise RequestError(f"the assignment of version {version.id} does not fit its manifest. Fetch both again.")
    places = places if keys.row is None else places[keys.row]
    counts = places.count(keys.label, devices, len(keys.classes) + 1)
    outcome = Outcome(
        method, opened, columns, keys, Assignment(places, counts, Heritage(devices), ()), earlier=manifest
    )
    if outcome.places.fingerprint() != manifest.fingerprint:
        raise RequestError(f"the recipe of version {version.id} no longer selects the rows that it placed.")
    return outcome


def _infer_heritage(outcome: Outcome) -> Heritage:
    """What the rows at hand tell, so that the copy can be extended too. Absent rows are not known."""
    keys, places, counts = outcome.keys, outcome.assignment.places, outcome.assignment.counts
    devices, proportions, owners = counts[0].devices, None, None
    if keys.ids is not None and isinstance(outcome.method.scheme, LabelScheme):
        splits = Splits.of(outcome.method, list(keys.source_rows))
        proportions = Proportions(keys.classes.keys, splits.total(counts))
    if keys.owners is not None:
        device = group_places(keys.owners, places, places.device >= 0).device
        owners = keyed(keys.owners.values).with_columns(device=device)
        # An owner without a device may be too small as yet. One that was passed over can be told only by sample.
        owners = owners if getattr(outcome.method.scheme, "sample", None) else owners.filter(device >= 0)
    return Heritage(devices, proportions, owners, *remember(keys, places, None), keys.classes.keys)
