"""The commands that read and manage a lake's versions."""

import argparse

from noniid_lib.cli.making import read_source
from noniid_lib.cli.output import emit, version_record
from noniid_lib.errors import RequestError, counted, printable, quote
from noniid_lib.lake.lake import Lake
from noniid_lib.lake.version import Version, open_version
from noniid_lib.look.text import align, describe_difference
from noniid_lib.places import TRAIN, check_split
from noniid_lib.storage.location import Location

_FAULTS_SHOWN = 20


def named_version(arguments: argparse.Namespace) -> Version:
    """The version that the arguments name, which must have their split."""
    version, split = (
        open_version(Location.parse(arguments.dest), arguments.version),
        getattr(arguments, "split", None),
    )
    if split is not None:
        check_split(split, version.manifest.splits)
    return version


def path(arguments: argparse.Namespace) -> None:
    version = named_version(arguments)
    found = version.split_locations[arguments.split] if arguments.split else version.location.url
    emit(arguments, found, printable(found))


def verify(arguments: argparse.Namespace) -> int:
    from noniid_lib.pipeline.audit import audit

    version, against_source = named_version(arguments), arguments.source is not None
    faults = audit(version, read_source(arguments.source), against_source=against_source)
    if faults:
        lines = [
            f"Version {version.id} has {counted(len(faults), 'fault')}. Remove stray files, and run its recipe again."
        ]
        lines += [f"- {printable(fault)}" for fault in faults[:_FAULTS_SHOWN]]
    else:
        lines = [
            f"Version {version.id} is whole: {len(version.manifest.files):,} files match their checksums and counts."
        ]
        lines += ["Every row that the recipe keeps is in its shard, once."] if against_source else []
    emit(arguments, {"version": version.id, "faults": faults}, "\n".join(lines))
    return 1 if faults else 0


def diff(arguments: argparse.Namespace) -> None:
    from noniid_lib.pipeline.diff import diff

    difference = diff(arguments.first, arguments.second)
    emit(arguments, difference, describe_difference(difference))


def versions(arguments: argparse.Namespace) -> None:
    rows = [("version", "latest since (UTC)", "scheme", "seed", "devices", "train rows", "Hellinger", "parent", "")]
    records = []
    for age, entry in enumerate(_lake(arguments).history()):
        manifest = entry.version.manifest
        train, kind, seed = manifest.splits[TRAIN], manifest.recipe["scheme"]["kind"], manifest.recipe["seed"]
        figures = f"{manifest.devices:,}", f"{train.rows:,}", f"{train.hellinger:.3f}"
        time, mark = f"{entry.time:%Y-%m-%d %H:%M:%S}", "" if age else "latest"
        rows.append((manifest.version, time, str(kind), str(seed), *figures, manifest.parent or "", mark))
        records.append({"latest": not age, "time": entry.time, **version_record(entry.version)})
    emit(arguments, records, align(rows))


def promote(arguments: argparse.Namespace) -> None:
    # A lake that has lost its commits starts its log again this way.
    version = Lake(Location.parse(arguments.dest)).promote(arguments.version)
    emit(arguments, version_record(version), f"Version {version.id} is the latest.")


def prune(arguments: argparse.Namespace) -> None:
    lake = _lake(arguments)
    if arguments.keep is None:
        if not arguments.dry_run:
            lake.clear_leftovers()
        emit(arguments, [], "No version was removed. To remove old ones, give --keep and how many to retain.")
        return
    removed = lake.prune(arguments.keep, dry_run=arguments.dry_run)
    verb = "Would remove" if arguments.dry_run else "Removed"
    emit(arguments, removed, "\n".join(f"{verb} version {gone}." for gone in removed) or "No version to remove.")


def _lake(arguments: argparse.Namespace) -> Lake:
    lake = Lake(Location.parse(arguments.dest))
    if lake.latest_id() is None:
        raise RequestError(f"{quote(arguments.dest)} holds no published version. Give a lake's folder, a run's dest.")
    return lake
