"""Exporting whatever a path names: one version, or the latest of each setting of a sweep."""

from typing import Any

from noniid_lib.api.shards import open_shards
from noniid_lib.exports.installing import Export
from noniid_lib.lake.kept_exports import is_split_file, lake_of
from noniid_lib.recipe.exporting import ExportTo
from noniid_lib.report.subjects import find_subjects
from noniid_lib.storage.location import Location, PathLike


def export_each(dest: PathLike, version: str | None, source: Any, format: str, to: ExportTo) -> dict[str, Export]:
    """Each export under its setting, which is also its folder within OUT. Without a sweep, one stands under ""."""
    location, exports = Location.parse(dest), {}
    found = [] if is_split_file(location) else find_subjects(location, [] if version is None else [version])
    for one in [subject.version for subject in found] or [None]:
        lake = lake_of(one).url if one else ""
        setting = lake.removeprefix(f"{location}/") if lake.startswith(f"{location}/") else ""
        shards = open_shards(one, source=source) if one else open_shards(location, version, source=source)
        out = f"{to.out}/{setting}" if setting else to.out
        exports[setting] = shards.export(out, format, features=to.features, image=to.image)
    return exports
