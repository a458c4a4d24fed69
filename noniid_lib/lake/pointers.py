"""latest.json and the `latest` link, which follow the commit log for readers that don't use noniid."""

import os
import re
from contextlib import suppress

from noniid_lib.errors import RequestError, quote
from noniid_lib.lake.commits import Commit
from noniid_lib.lake.layout import LATEST, LATEST_JSON, VERSION_ID, VERSIONS, version_folder
from noniid_lib.storage.disk import UNSUPPORTED
from noniid_lib.storage.location import Location

_OPENING = b'{\n  "format": 1,\n  "commit": '


def refuse_foreign_pointers(lake: Location) -> None:
    """Publishing beside a `latest` that never moves would leave its readers with the wrong data."""
    foreign = None
    if (text := _copy(lake)) is not None and not _OPENING.startswith(text[: len(_OPENING)]):
        foreign = lake / LATEST_JSON
    if (target := _target(lake)) is not None and not re.fullmatch(f"{VERSIONS}/{VERSION_ID}", target):
        foreign = lake / LATEST
    if foreign:
        raise RequestError(
            f"{quote(foreign)} wasn't made by noniid, which needs that name. Move it, or choose another dest."
        )


def point_at(lake: Location, commit: Commit) -> bool:
    """Whether both pointers are up to date."""
    return _copy(lake) == _here(lake, commit) and (not lake.is_local or _target(lake) == _link(commit))


def pointed_commit(lake: Location) -> int | None:
    """The number of the commit that latest.json copies, if it is there and whole."""
    found = re.match(re.escape(_OPENING) + rb"([0-9]{1,18}),", _copy(lake) or b"")
    return int(found[1]) if found else None


def point(lake: Location, commit: Commit, scratch: Location) -> None:
    if _copy(lake) != (text := _here(lake, commit)):
        (lake / LATEST_JSON).replace(text, scratch)
    if lake.is_local and _target(lake) != _link(commit):
        draft = (scratch / os.urandom(8).hex()).url
        os.makedirs(scratch.url, exist_ok=True)
        try:
            os.symlink(_link(commit), draft)
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
        else:
            os.replace(draft, (lake / LATEST).url)


def _here(lake: Location, commit: Commit) -> bytes:
    """The commit, with the locations that it has now: the lake may have been moved."""
    folder = version_folder(lake, commit.version)
    splits = {split: (folder / split).url for split in commit.splits}
    return commit.model_copy(update={"location": folder.url, "splits": splits}).encode()


def _link(commit: Commit) -> str:
    return f"{VERSIONS}/{commit.version}"


def _copy(lake: Location) -> bytes | None:
    try:
        return (lake / LATEST_JSON).read()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except IsADirectoryError:
        return b"a folder"


def _target(lake: Location) -> str | None:
    """Where `latest` points: "" if it isn't a link, and None if there is none."""
    if not lake.is_local or not os.path.lexists(path := (lake / LATEST).url):
        return None
    with suppress(OSError):
        return os.readlink(path)
    return ""
