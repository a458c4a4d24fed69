"""One published version, and finding it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import xxhash

from noniid_lib.errors import RequestError, listing, quote
from noniid_lib.lake.commits import newest_commit
from noniid_lib.lake.layout import LATEST, LATEST_JSON, MANIFEST, VERSION_ID, VERSIONS
from noniid_lib.lake.manifest import Manifest
from noniid_lib.lake.records import DamagedError, GoneError, checksum, read_manifest
from noniid_lib.storage.location import Location
from noniid_lib.storage.store import LINK, folders_of
from noniid_lib.threads import in_threads

if TYPE_CHECKING:
    import pyarrow as pa

_BLOCK = 2**20
_MEND = "Delete it and run the version's recipe again."


@dataclass(frozen=True)
class Version:
    id: str
    location: Location
    """The version's own folder."""
    manifest: Manifest = field(repr=False, compare=False)

    @property
    def split_locations(self) -> dict[str, str]:
        return {split: (self.location / split).url for split in self.manifest.splits}

    def read(self, path: str) -> bytes:
        """A file that the manifest lists, checked against its checksum."""
        if path not in self.manifest.files:
            raise RequestError(f"version {self.id} has no {quote(path)}.")
        if self.location.is_local:
            steps = (path, *folders_of([path]))
            _refuse_links(self.location, [step for step in steps if os.path.islink((self.location / step).url)])
        try:
            data = (self.location / path).read()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            if not (self.location / MANIFEST).entry():
                raise GoneError(f"version {self.id} has been pruned. Open the latest version.") from None
            raise DamagedError(f"{quote(self.location / path)} is missing. Run its recipe again.") from None
        if checksum(data) != self.manifest.files[path]["checksum"]:
            raise DamagedError(f"{quote(self.location / path)} doesn't match its checksum. {_MEND}")
        return data

    def table(self, name: str) -> pa.Table:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            return pq.ParquetFile(pa.BufferReader(self.read(name))).read()
        except pa.ArrowInvalid:
            raise DamagedError(f"{quote(self.location / name)} isn't Parquet. {_MEND}") from None

    def intact(self) -> bool:
        """Whether every file is there at its size and, on local disk, has its checksum."""
        files = self.manifest.files
        sizes = sizes_within(self.location, files)
        if any(sizes.get(path) != record["bytes"] for path, record in files.items()):
            return False
        if not self.location.is_local:
            return True
        paths, threads = list(files), self.location.io_threads
        return all(in_threads(self._match, (paths[first::threads] for first in range(threads)), threads))

    def _repr_html_(self) -> str:
        from noniid_lib.look.markup import notebook_html

        return notebook_html(self)

    def _match(self, paths: list[str]) -> bool:
        block = memoryview(bytearray(_BLOCK))
        for path in paths:
            digest = xxhash.xxh3_64()
            try:
                with open(f"{self.location}/{path}", "rb", buffering=0) as file:
                    while size := file.readinto(block):
                        digest.update(block[:size])
            except FileNotFoundError:
                return False
            if digest.hexdigest() != self.manifest.files[path]["checksum"]:
                return False
        return True


def sizes_within(folder: Location, paths: Collection[str]) -> dict[str, int]:
    """The sizes of all that a version's folder holds, provided that no link leads these paths out of it."""
    _refuse_linked(folder)
    sizes = folder.sizes()
    if links := {path for path, size in sizes.items() if size == LINK}:
        _refuse_links(folder, sorted(links & {*paths, *folders_of(paths)}))
    return sizes


def strays(paths: Iterable[str], manifest: Manifest) -> list[str]:
    """Of some files that a manifest doesn't list, those that a reader of a split's folder would meet."""
    hidden = (".", "_")
    return sorted(
        path
        for path in paths
        if path.partition("/")[0] in manifest.splits and not path.rpartition("/")[2].startswith(hidden)
    )


def _refuse_linked(folder: Location) -> None:
    for location in (folder, folder / MANIFEST):
        if location.is_local and os.path.islink(location.url):
            _refuse_links(location.parent, [location.name])


def _refuse_links(folder: Location, links: list[str]) -> None:
    if links:
        raise RequestError(
            f"{quote(folder / links[0])} is a symbolic link, and a version may hold none. "
            "Put what it points to in its place, or delete it and run the version's recipe again."
        )


def find_version(lake: Location, version_id: str) -> Version | None:
    folder = version_folder(lake, version_id)
    _refuse_linked(folder)
    try:
        return Version(version_id, folder, read_manifest(folder / MANIFEST, version_id))
    except (FileNotFoundError, NotADirectoryError):
        return None


def version_folder(lake: Location, version_id: str) -> Location:
    if not re.fullmatch(VERSION_ID, version_id):
        raise RequestError(f"{quote(version_id)} isn't a version id, which has 16 hexadecimal digits.")
    return lake / f"{VERSIONS}/{version_id}"


def latest_version(lake: Location) -> Version | None:
    """None if there is no commit, or the newest commit's version has lost its manifest."""
    tried = None
    # A version may be superseded and pruned between the reading of its commit and of its manifest.
    while (commit := newest_commit(lake)) and commit != tried:
        if found := find_version(lake, commit.version):
            return found
        tried = commit
    return None


def named_version(lake: Location, name: str) -> Version:
    """The version with this id, or the only one whose id starts so."""
    if re.fullmatch(VERSION_ID, name) and (found := find_version(lake, name)):
        return found
    ids = sorted(known for known in (lake / VERSIONS).names() if re.fullmatch(VERSION_ID, known))
    matches = [known for known in ids if name and known.startswith(name.lower())]
    versions = [found for known in matches if (found := find_version(lake, known))]
    if len(versions) > 1:
        raise RequestError(f"{quote(name)} starts several versions: {listing(matches)}. Give more digits.")
    if not versions:
        others = sorted({*ids} - {*matches})
        error = GoneError if re.fullmatch(VERSION_ID, name) else RequestError
        raise error(f"{quote(lake)} has no version {quote(name)}. It has {listing(others) or 'none'}.")
    return versions[0]


def open_version(location: Location, version: str | None = None) -> Version:
    """Open a version of a lake, or the one whose folder or manifest this is."""
    if location.name == LATEST_JSON or (location.name == LATEST and not location.is_local):
        location = location.parent if newest_commit(location.parent) else location
    folder = location.parent if location.name == MANIFEST else location
    if folder != location or folder.entry() or not newest_commit(folder):
        if not (folder / MANIFEST).entry():
            settings = sorted(name for name in folder.names() if "=" in name)
            sweep = (
                f" If it is a sweep's folder, give one of its lakes, beneath {listing(settings)}." if settings else ""
            )
            raise RequestError(f"{quote(location)} holds no published version.{sweep}")
        return _in_folder(folder, version)
    if version not in (None, LATEST):
        return named_version(location, str(version))
    if not (found := latest_version(location)):
        raise DamagedError(
            f"the latest version of {quote(location)} has lost its manifest. "
            "Run its recipe again, or promote another version."
        )
    return found


def _in_folder(folder: Location, version: str | None) -> Version:
    if folder.is_local and os.path.islink(folder.url) and folder.parent.name != VERSIONS:
        folder = Location(os.path.realpath(folder.url))  # pins what `latest` points to now
    _refuse_linked(folder)
    manifest = read_manifest(folder / MANIFEST)
    if version is not None and not manifest.version.startswith(version.lower()):
        raise RequestError(f"{quote(folder)} is version {manifest.version}, not {quote(version)}.")
    return Version(manifest.version, folder, manifest)
