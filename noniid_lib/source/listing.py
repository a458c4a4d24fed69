"""Which files a source consists of."""

import errno
import glob
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from noniid_lib.errors import RequestError, listing, quote
from noniid_lib.places import TRAIN
from noniid_lib.source import folders
from noniid_lib.source.base import in_split_order
from noniid_lib.source.footer import MAGIC, conversion_hint
from noniid_lib.storage import disk
from noniid_lib.storage.location import Entry, Location

_PARQUET = re.compile(r"\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd?|lz4|brotli))?$", re.IGNORECASE)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_BAD_PATHS = {
    errno.ELOOP: "is a loop of symbolic links. Mend or remove the link.",
    errno.ENAMETOOLONG: "has too long a name for the file system. Check the path.",
}


class Listed(NamedTuple):
    """One file of a source."""

    split: str
    entry: Entry
    hive: Mapping[str, str | None]
    """The key=value folders between the split's root and the file."""


def list_files(locations: Mapping[str, Sequence[Location]], dest: Location | None = None) -> list[Listed]:
    """Each file once, in the order of the source's rows."""
    files = []
    for name in in_split_order(locations):
        split = name or TRAIN
        try:
            found = [_expand(location, split, dest) for location in locations[name]]
        except OSError as error:
            if error.errno not in _BAD_PATHS:
                raise
            raise RequestError(f"the source {quote(error.filename)} {_BAD_PATHS[error.errno]}") from error
        levels = zip(*(root.url.rstrip("/").split("/") for root, _ in found), strict=False)
        depth = len(list(takewhile(lambda parts: len(set(parts)) == 1, levels)))
        for _, entries in found:
            for folder, within in groupby(entries, lambda entry: entry.location.url.rpartition("/")[0]):
                hive = _hive(folder.split("/")[depth:])
                files += [Listed(split, entry, hive) for entry in within]
    return _distinct(files)


def io_threads(files: Iterable[Listed]) -> int:
    """How many of these files to read at once."""
    places = {file.entry.location.is_local: file.entry.location for file in files}
    return max(location.io_threads for location in places.values())


def _expand(location: Location, split: str, dest: Location | None) -> tuple[Location, list[Entry]]:
    """The folder that a file, folder or glob starts from, and its data files."""
    if entry := location.entry():
        return location.parent, [entry]
    root, entries = location, _walk(location)
    if not entries and _has_wildcard(location.url):
        while _has_wildcard(root.url) and not root.names():
            root = root.parent
        for match in Location(glob.escape(root.url) + location.url[len(root.url) :]).glob():
            entries += [entry] if (entry := match.entry()) else _walk(match)
    if not entries:
        cause = "matches no file" if root != location else "doesn't exist, or is an empty folder"
        raise RequestError(f"the source {quote(location)} {cause}.")
    if dest:
        folders.check_dest(location, root, dest)
    named = {entry.location.url[len(root.url) :].lstrip("/"): entry for entry in entries}
    folders.check_table_format(root, named)
    data = {name: entry for name, entry in named.items() if _is_data(name, entry)}
    if not data:
        hint = next(filter(None, (conversion_hint(entry.location) for entry in entries)), "")
        raise RequestError(f"{quote(location)} holds no Parquet file, only {listing(named)}. {hint}".strip())
    if split == TRAIN:
        folders.check_one_split(location, root, data)
    return root, list(data.values())


def _walk(folder: Location, above: tuple[str, ...] = ()) -> list[Entry]:
    """Every file beneath a folder, also through links to other folders, whose rows would else be lost."""
    entries = folder.walk()
    if not folder.is_local:
        return entries
    above = (*above, folders.resolved(folder))
    links = set(map(Location, disk.links(folder.url)))
    for link in sorted(links - {entry.location for entry in entries} if links else ()):
        target = folders.resolved(link)
        if not any(f"{one}/".startswith(f"{target}/") for one in above):
            entries += _walk(link, above)
        if _PARQUET.search(link.name) and not link.names():
            raise RequestError(f"{quote(link)} is a link to a missing file. Fetch the file, or remove the link.")
    return entries


def _has_wildcard(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def _is_data(name: str, entry: Entry) -> bool:
    *parents, file = name.split("/")
    if file[0] in "._" or any(part[:1] in "._" and "=" not in part for part in parents):
        return False
    if "." in file or entry.size < len(MAGIC):
        return bool(_PARQUET.search(file))
    with entry.location.open() as opened:  # Hive and Trino give their files no suffix
        return opened.read(len(MAGIC)) == MAGIC


def _hive(parts: Iterable[str]) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in parts if "=" in part[1:])
    return {_unescaped(key): None if value == _HIVE_NULL else _unescaped(value) for key, value in pairs}


def _unescaped(text: str) -> str:
    """Strictly, since a stand-in for bad bytes would make one value of several."""
    try:
        return unquote_to_bytes(text).decode()
    except UnicodeError:
        raise RequestError(
            f"{quote(text)}, in the name of a key=value folder, isn't UTF-8 text once its escapes are decoded. "
            "Rename the folder, writing a percent sign as %25."
        ) from None


def _distinct(files: Iterable[Listed]) -> list[Listed]:
    kept: dict[tuple[str, str], Listed] = {}
    stamps: dict[str, Location] = {}
    for file in files:
        location = file.entry.location
        # Only files with one stamp can be one file under two names, and resolving links is slow.
        first = stamps.setdefault(file.entry.stamp, location)
        if first is not location and folders.resolved(first) == folders.resolved(location):
            location = first
        earlier = kept.setdefault((location.url, file.entry.stamp), file)
        if earlier.split != file.split:
            raise RequestError(
                f"{quote(location)} is in both the {earlier.split} and the {file.split} source. Give each "
                "split its own files, or give one source and use holdout."
            )
    return list(kept.values())
