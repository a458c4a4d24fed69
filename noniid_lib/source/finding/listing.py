"""Which files a source consists of."""

import errno
import glob
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from noniid_lib.errors import RequestError, counted, listing, quote
from noniid_lib.notes import Note
from noniid_lib.places import TRAIN
from noniid_lib.source.finding import folders as folders
from noniid_lib.source.finding.held_out import check_one_split
from noniid_lib.source.interface import in_split_order
from noniid_lib.storage import disk
from noniid_lib.storage.location import Entry, Location
from noniid_lib.storage.store import shared_depth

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


class _Found(NamedTuple):
    """What a file, folder or glob reaches."""

    root: Location
    """The folder that it starts from, and that the names are relative to."""
    data: dict[str, Entry]
    others: dict[str, Entry]


def list_files(
    locations: Mapping[str, Sequence[Location]], dest: Location | None = None
) -> tuple[list[Listed], tuple[Note, ...]]:
    """Each file once, in the order of the source's rows, and a note of any skipped files that could be data."""
    files = []
    skipped: dict[Location, str] = {}
    for name in in_split_order(locations):
        split = name or TRAIN
        try:
            found = [_checked(location, split, dest) for location in locations[name]]
        except OSError as error:
            if error.errno not in _BAD_PATHS:
                raise
            raise RequestError(f"the source {quote(error.filename)} {_BAD_PATHS[error.errno]}") from error
        depth = shared_depth(one.root.url.rstrip("/").split("/") for one in found)
        for _, data, others in found:
            skipped |= {entry.location: path for path, entry in others.items() if could_be_data(path, entry)}
            for folder, within in groupby(data.values(), lambda entry: entry.location.url.rpartition("/")[0]):
                hive = _hive(folder.split("/")[depth:])
                files += [Listed(split, entry, hive) for entry in within]
    read = {file.entry.location for file in files} if skipped else ()
    return _distinct(files), skipped_notes([path for location, path in skipped.items() if location not in read])


def io_threads(files: Iterable[Listed]) -> int:
    """How many of these files to read at once."""
    places = {file.entry.location.is_local: file.entry.location for file in files}
    return max(location.io_threads for location in places.values())


def _checked(location: Location, split: str, dest: Location | None) -> _Found:
    """A file is taken as it is. A folder or glob may reach more than was meant."""
    if entry := location.entry():
        return _Found(location.parent, {location.name: entry}, {})
    root, data, others = found = _expand(location)
    if not data and not others:
        cause = "matches no file" if root != location else "doesn't exist, or is an empty folder"
        raise RequestError(f"the source {quote(location)} {cause}.")
    if dest:
        folders.check_dest(location, root, dest)
    if not data:
        hint = next(filter(None, (conversion_hint(entry.location) for entry in others.values())), "")
        raise RequestError(f"{quote(location)} holds no Parquet file, only {listing(others)}. {hint}".strip())
    urls = [entry.location.url for entry in data.values()]
    targets = disk.real_paths(urls) if root.is_local else urls
    for paths in [urls] if targets == urls else [urls, targets]:  # a link may lead into a table, or out of one
        folders.check_plain_files(location, root, paths)
    if split == TRAIN:
        check_one_split(location, root, dict(zip(data, targets, strict=True)), _reach)
    return found


def _reach(location: Location) -> list[str]:
    return [location.url] if location.entry() else [entry.location.url for entry in _expand(location).data.values()]


def _expand(location: Location) -> _Found:
    root, entries, matched = location, _walk(location), set()
    if not entries and _has_wildcard(location.url):
        while _has_wildcard(root.url) and not root.names():
            root = root.parent
        for match in Location(glob.escape(root.url) + location.url[len(root.url) :]).glob():
            if entry := match.entry():
                entries.append(entry)
                matched.add(match.url)
            else:
                entries += _walk(match)
                _check_link(match)
    found, patterns = _Found(root, {}, {}), location.url[len(root.url) :].split("/")
    for entry in entries:
        name = entry.location.url[len(root.url) :].lstrip("/")
        (found.data if is_data(name, entry, patterns, entry.location.url in matched) else found.others)[name] = entry
    return found


def _walk(folder: Location, above: tuple[str, ...] = ()) -> list[Entry]:
    """Every file beneath a folder, also through links to other folders, whose rows would else be lost."""
    entries = folder.walk()
    if not (folder.is_local and folder.can_exist):
        return entries
    above = (*above, folder.resolved().url)
    links = set(map(Location, disk.links(folder.url)))
    for link in sorted(links - {entry.location for entry in entries} if links else ()):
        target = link.resolved().url
        if not any(f"{one}/".startswith(f"{target}/") for one in above):
            entries += _walk(link, above)
        _check_link(link)
    return entries


def _check_link(link: Location) -> None:
    """For a name that leads to no file."""
    if link.is_local and PARQUET.search(link.name) and not os.path.exists(link.url):
        raise RequestError(f"{quote(link)} is a link to a missing file. Fetch the file, or remove the link.")


def _has_wildcard(text: str) -> bool:
    return any(mark in text for mark in "*?[")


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
        if first is not location and first.resolved() == location.resolved():
            location = first
        earlier = kept.setdefault((location.url, file.entry.stamp), file)
        if earlier.split != file.split:
            raise RequestError(
                f"{quote(location)} is in both the {earlier.split} and the {file.split} source. Give each "
                "split its own files, or give one source and use holdout."
            )
    return list(kept.values())


PARQUET = re.compile(r"\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd?|lz4|brotli))?$", re.IGNORECASE)
_SIDE_FILE = re.compile(
    r"""(^|/)(
        \.(git|dvc|cache/huggingface)/.*
        | _(success|(common_)?metadata|(started|committed)_[^/]*|manifest\.json)
        | \.(_[^/]*|ds_store|\w*ignore|git\w*)
        | (readme|licen[cs]e|notice|citation|changelog)(\.\w+)?
        | (dataset_infos?|dataset_dict|state|metadata|schema)\.json
        | [^/]*\.(crc|md5|sha\d+(sum)?|md|rst|pdf|html|py|pyc|ipynb|sh|sql|ya?ml|toml|lock|log|dvc)
    )$""",
    re.IGNORECASE | re.VERBOSE,
)


def is_data(name: str, entry: Entry, patterns: Sequence[str], matched: bool) -> bool:
    """`patterns` are the parts of a glob, and `matched` says that it matched the file and not just a folder above."""
    *parents, file = name.split("/")
    for part in (file, *(parent for parent in parents if "=" not in parent)):
        if part[:1] in "._" and not any(one[:1] == part[:1] and fnmatchcase(part, one) for one in patterns):
            return False
    if PARQUET.search(file):
        return True
    if ("." in file and not matched) or not could_be_data(name, entry):
        return False
    return entry.location.read_range(0, min(len(MAGIC), entry.size)) == MAGIC  # Hive and Trino give no suffix


def could_be_data(name: str, entry: Entry) -> bool:
    return entry.size > 0 and not _SIDE_FILE.search(name)


def skipped_notes(names: Collection[str]) -> tuple[Note, ...]:
    if not names:
        return ()
    shown = (re.sub("=[^/]*/", "=*/", name) for name in names)  # a Hive value may be an id, a group or an owner
    text = (
        f"Skipped {counted(len(names), 'file')} that could be data: {listing(shown, most=10)}. To read such a file, "
        "list it in the source, after converting it if it isn't Parquet."
    )
    return (Note("skipped", text),)


MAGIC = b"PAR1"
SCANS = {
    "csv": "scan_csv('in.csv')",
    "tsv": "scan_csv('in.tsv', separator='\\t')",
    "jsonl": "scan_ndjson('in.jsonl')",
    "ndjson": "scan_ndjson('in.ndjson')",
    "feather": "scan_ipc('in.feather')",
}


def conversion_hint(location: Location) -> str:
    """How to make Parquet of a file in another format, or nothing if its name gives no format."""
    scan = SCANS.get(location.name.lower().removesuffix(".gz").rpartition(".")[2])
    return f"Convert it first: {conversion_command(scan)}" if scan else ""


def conversion_command(scan: str) -> str:
    return f"python -c \"import polars; polars.{scan}.sink_parquet('out.parquet')\""
