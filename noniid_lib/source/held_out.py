"""Refusing to pool held-out files into train, with the source that keeps them apart."""

import json
import re
from collections.abc import Callable, Collection, Mapping

from noniid_lib.errors import RequestError, printable, quote
from noniid_lib.places import TRAIN
from noniid_lib.source.split_names import Mark, mixed_splits
from noniid_lib.storage.location import Location
from noniid_lib.storage.store import shared_depth

_TARGET_PARTS = 3
"""So many of the last parts of a link's target count. Those above, such as /home/dev, say nothing of the file."""


def check_one_split(
    source: Location, root: Location, targets: Mapping[str, str], reach: Callable[[Location], Collection[str]]
) -> None:
    """`targets` has each file's real path by its name beneath the root, and `reach` gives the files of a source."""
    home = root.resolved().url.rstrip("/")
    paths = {name: name.split("/") for name in targets}
    for name, target in targets.items():
        if target != f"{home}/{name}":
            parts = target.split("/")
            paths[name] += parts[shared_depth([parts, home.split("/")]) :][-_TARGET_PARTS:]
    splits: dict[str, dict[str, Mark | None]] = {}
    for name, mark in mixed_splits(paths).items():
        splits.setdefault(mark.split if mark else TRAIN, {})[name] = mark
    if not splits:
        return
    if TRAIN not in splits:  # a source needs one
        splits[TRAIN] = splits.pop("validation")
    form = []
    for split in sorted(splits, key=lambda split: (split != TRAIN, split)):
        urls = _spelling(root, splits[split], reach)
        form.append(f"{split}: {printable(json.dumps(urls if len(urls) > 1 else urls[0], ensure_ascii=False))}")
    raise RequestError(
        f"{quote(source)} holds files of several splits, which would all be trained on. Name the splits: "
        f"source: {{{', '.join(form)}}}. To pool them on purpose, give them as a list."
    )


def _spelling(
    root: Location, marks: Mapping[str, Mark | None], reach: Callable[[Location], Collection[str]]
) -> list[str]:
    """Few folders or globs that reach just these files, or else the files."""
    files = {(root / name).url for name in marks}
    starts = {_start(name, mark) for name, mark in marks.items()}
    shapes = {re.sub(r"\d+", "*", name) for name in marks}
    for patterns in sorted([starts, shapes], key=len):
        if {url for pattern in patterns for url in reach(root / pattern)} == files:
            return sorted((root / pattern).url for pattern in patterns)
    return sorted(files)


def _start(name: str, mark: Mark | None) -> str:
    """A path as far as its split's name. Hive folders on the way become globs, which keeps their columns."""
    parts = name.split("/")
    *above, last = parts[: mark.depth + 1 if mark else 1]
    if mark and mark.depth == len(parts) - 1:
        last = last[: mark.end] + "*"
    return "/".join([*(re.sub("=.*", "=*", part) for part in above), last])
