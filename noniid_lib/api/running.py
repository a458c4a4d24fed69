"""Running a recipe, and replaying a version."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, overload

from noniid_lib import steps
from noniid_lib.api.shards import Published
from noniid_lib.assign.pins import StoredPlaces, remember
from noniid_lib.assign.proportions import Proportions
from noniid_lib.assign.splits import Splits
from noniid_lib.errors import RequestError, printable
from noniid_lib.lake.identity import check_identity
from noniid_lib.lake.operations import Lake
from noniid_lib.lake.version import Version, open_version
from noniid_lib.recipe.load import RecipeLike, load_recipe, load_source
from noniid_lib.recipe.model import Recipe
from noniid_lib.report.terminal import compare, describe
from noniid_lib.source.keys.loading import keys_for
from noniid_lib.source.parquet.dataset import open_source
from noniid_lib.storage.location import Location, PathLike
from noniid_lib.write.outcome import Outcome
from noniid_lib.write.shard_files import recorded_columns

Shown = TypeVar("Shown")


@overload
def run(recipe: RecipeLike, *, sweep: None, **overrides: Any) -> Published: ...
@overload
def run(recipe: RecipeLike, *, sweep: Mapping[str, Any], **overrides: Any) -> dict[str, Published]: ...
@overload
def run(recipe: RecipeLike, **overrides: Any) -> Published | dict[str, Published]: ...
def run(recipe: RecipeLike, **overrides: Any) -> Published | dict[str, Published]:
    """Partition the recipe's source, publish it, and return the version.

    The recipe is a Recipe, a mapping or a file's path. Keyword arguments replace its keys, and None clears one. A
    sweep returns a dictionary of versions, under settings such as "seed=0/alpha=0.1".
    """
    versions = run_settings(load_recipe(recipe, **overrides))
    return versions.get("", versions)


def run_settings(recipe: Recipe) -> dict[str, Published]:
    return steps.for_each_setting(recipe, lambda job: Published.of(*steps.finish(job)))


def rehearse(recipe: Recipe, show: Callable[[Outcome], Shown]) -> dict[str, Shown]:
    """What run_settings would publish. It writes nothing, and needs no cluster."""
    local = recipe.model_copy(update={"executor": "local", "scheduler": None})
    return steps.for_each_setting(local, lambda job: show(steps.decide(job)))


def replay(version: PathLike, dest: PathLike, source: Any = None) -> Published:
    """Publish a version again, under its own id, drawing nothing and solving nothing.

    `version` is a version, a lake, a version's folder, or a folder with only manifest.json and assignment.parquet.
    `source` says where the source is, if not where the manifest says.
    """
    original, lake = open_version(version), Lake(Location.parse(dest))
    outcome = recall(original, source, lake.location)
    try:
        stored = original.to_extend()
    except RequestError:  # only the manifest and the assignment were handed on
        stored = _infer_stored(outcome)
    with steps.write(replace(outcome, to_store=stored), lake, original.manifest) as staged:
        return Published.of(*steps.publish(staged, lake))


def recall(version: Version, source: Any = None, dest: Location | None = None) -> Outcome:
    """The version's stored assignment, joined to the very source that it was made from."""
    manifest, recipe = version.manifest, version.manifest.recipe
    check_identity(manifest)
    if not (paths := source or recipe.source):
        raise RequestError(f"version {version.id} was made from a table in memory, so it has no source to read.")
    opened = open_source(load_source(paths), dest)
    if opened.digest() != manifest.source_digest:
        raise RequestError(
            f"the source is not the one that version {version.id} was made from: its digest is {opened.digest()}, "
            f"not {manifest.source_digest}. Name the original files with --source."
        )
    keys, places = keys_for(recipe, opened), version.places()
    columns = recorded_columns(recipe, opened, manifest.device_columns)
    devices = 1 if columns.of_device else manifest.devices
    if len(places) != opened.rows or places.device.max() >= devices:
        raise RequestError(f"the assignment of version {version.id} does not fit its manifest. Fetch both again.")
    places = places if keys.row is None else places[keys.row]
    counts = places.count(keys.label, devices, len(keys.classes) + 1)
    outcome = Outcome(recipe, opened, columns, keys, places, counts, StoredPlaces(devices), earlier=manifest)
    if outcome.places.fingerprint() != manifest.fingerprint:
        raise RequestError(f"the recipe of version {version.id} no longer selects the rows that it placed.")
    return outcome


def _infer_stored(outcome: Outcome) -> StoredPlaces:
    """What the rows at hand tell, so that the copy can be extended too. Absent rows are not known."""
    keys, places, counts, scheme = outcome.keys, outcome.key_places, outcome.key_counts, outcome.method.scheme
    proportions = None
    if keys.ids is not None and scheme.builds:
        proportions = Proportions(keys.classes.keys, Splits.of(outcome.method, list(keys.source_rows)).total(counts))
    owners = scheme.recall_owners(keys, places.device)
    return StoredPlaces(counts[0].devices, proportions, owners, *remember(keys, places, None), keys.classes.keys)


_HEADLINES = {
    "published": "Published version {}",
    "unchanged": "Nothing has changed, so nothing was written. The latest version is {}",
    "restored": "Version {} answers this recipe, and is the latest again",
    "mended": "Version {} was damaged, and is whole again",
}


def describe_runs(versions: Mapping[str, Published]) -> str:
    """One run's summary, or the table that compares a sweep's."""
    if "" in versions:
        return describe_run(versions[""])
    extra = {setting: (version.id, version.status) for setting, version in versions.items()}
    return compare({setting: version.manifest for setting, version in versions.items()}, extra)


def describe_run(version: Published) -> str:
    headline = _HEADLINES[version.status].format(version.id)
    return f"{headline}: {printable(str(version.location))}\n{describe(version.manifest)}"
