"""What there is to look at: partitions, versions and sweeps, each under a name."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeAlias, runtime_checkable
from urllib.parse import unquote

from noniid_lib.counts.table import Table
from noniid_lib.errors import RequestError, quote
from noniid_lib.lake.commits import newest_commit
from noniid_lib.lake.manifest import Summary
from noniid_lib.lake.version import Version, open_version
from noniid_lib.limits import MAX_SWEEP
from noniid_lib.places import check_split
from noniid_lib.report.grid import Grid, Order, make_grid
from noniid_lib.report.scheme_classes import By, by_scheme, class_noun, shows_scheme
from noniid_lib.storage.location import Location, PathLike


@runtime_checkable
class InMemory(Protocol):
    """A Partition."""

    @property
    def summary(self) -> Summary: ...
    @property
    def outcome(self) -> Any: ...


Showable: TypeAlias = "PathLike | InMemory | Sequence[Showable] | Mapping[str, Showable]"


@dataclass(frozen=True)
class Subject:
    name: str
    summary: Summary
    load_counts: Callable[[], Mapping[str, Table]]
    load_skew_counts: Callable[[], Mapping[str, Table]]
    version: Version | None = None
    noun: str = "class"

    @cached_property
    def counts(self) -> Mapping[str, Table]:
        """Read only when drawn, since a sweep may have a thousand lakes."""
        return self.load_counts()

    def shown(self, by: By = "auto") -> Subject:
        """With the classes that are to be drawn for its own."""
        if not shows_scheme(self.summary, by):
            return self
        summary, noun = by_scheme(self.summary), class_noun(self.summary)
        return replace(self, summary=summary, load_counts=self.load_skew_counts, noun=noun)

    def grid(self, split: str, room: tuple[int, int], order: Order = "auto", like: Grid | None = None) -> Grid:
        return make_grid(self.summary, self.counts[split], split, room, order, like, self.noun)

    def check_split(self, split: str) -> None:
        check_split(split, self.summary.splits)


def find_subjects(given: Showable, versions: Sequence[str] = ()) -> list[Subject]:
    """One thing or several, under distinct names. A mapping gives the names; `versions` picks from each lake."""
    found = _subjects(given, versions)
    if not found:
        raise RequestError("there is nothing to look at. Give a partition, a version or a lake's path.")
    return _tell_apart(
        [subject if subject.name else replace(subject, name=subject.summary.recipe.scheme.title()) for subject in found]
    )


def _subjects(given: Any, versions: Sequence[str]) -> list[Subject]:
    if isinstance(version := getattr(given, "version", given), Version):
        return [_published("", version)]
    if isinstance(given, str | os.PathLike):
        return _at(Location.parse(given), versions)
    if isinstance(given, Mapping):
        return [
            replace(subject, name=f"{name} {subject.name}".strip())
            for name, inner in given.items()
            for subject in _subjects(inner, versions)
        ]
    if isinstance(given, list | tuple):
        return [subject for inner in given for subject in _subjects(inner, versions)]
    if isinstance(given, InMemory):
        return [Subject("", given.summary, lambda: given.outcome.counts, lambda: given.outcome.skew_counts)]
    raise RequestError(
        f"a {type(given).__name__} can't be shown. Give a Partition, a version, Shards or a path, or a list of them."
    )


def _published(name: str, version: Version) -> Subject:
    return Subject(name, version.manifest, version.counts, version.skew_counts, version)


def _at(location: Location, versions: Sequence[str]) -> list[Subject]:
    lakes = {} if location.entry() or newest_commit(location) else dict(_swept_lakes(location))
    if lakes and versions:
        raise RequestError(f"{quote(location)} holds a sweep. Name one of its lakes to choose a version.")
    if lakes:
        return [_published(name, open_version(lakes[name])) for name in sorted(lakes, key=_by_value)]
    return [_published("", open_version(location, version)) for version in versions or [None]]  # type: ignore[list-item]


def _swept_lakes(folder: Location, setting: str = "") -> Iterable[tuple[str, Location]]:
    names = [name for name in folder.names() if "=" in name]
    for name in names if len(names) <= MAX_SWEEP else ():
        if not (inner := folder / name).entry():
            if newest_commit(inner):
                yield setting + unquote(name), inner
            else:
                yield from _swept_lakes(inner, f"{setting}{unquote(name)}/")


def _by_value(setting: str) -> list[Any]:
    """So that alpha=2 comes before alpha=10."""
    parts = re.split(r"(?<==)(\d+\.?\d*(?:e[-+]?\d+)?)(?=/|$)", setting)
    return [float(part) if position % 2 else part for position, part in enumerate(parts)]


def _tell_apart(subjects: list[Subject]) -> list[Subject]:
    """Add to equal names their seed, devices, lake, version and position, as far as it takes to tell them apart."""
    marks: list[Callable[[int, Subject], str]] = [
        lambda _, subject: f"seed {subject.summary.recipe.seed}",
        lambda _, subject: f"{subject.summary.devices:,} devices",
        lambda _, subject: subject.version.location.parent.parent.name if subject.version else "in memory",
        lambda _, subject: subject.version.id[:8] if subject.version else "",
        lambda position, _: f"no. {position + 1}",
    ]
    for mark in marks:
        marked = [f"{subject.name}, {mark(position, subject)}" for position, subject in enumerate(subjects)]
        forms = Counter(
            name for name, _ in {(subject.name, new) for subject, new in zip(subjects, marked, strict=True)}
        )
        subjects = [
            replace(subject, name=new) if forms[subject.name] > 1 else subject
            for subject, new in zip(subjects, marked, strict=True)
        ]
    return subjects
