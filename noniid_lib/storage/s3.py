"""S3-compatible object storage.

Listing and deleting use S3's own calls: s3fs's `find` takes time with the square of the folders, and its
`rm` reads names as patterns and passes over keys that it failed to delete.
"""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from noniid_lib.errors import RequestError, StaleRunError, quote
from noniid_lib.storage.s3_client import CONNECTIONS as CONNECTIONS
from noniid_lib.storage.s3_client import call
from noniid_lib.storage.store import Data, Stat, folders_of
from noniid_lib.threads import in_threads

if TYPE_CHECKING:
    import pyarrow as pa

_DELETES_AT_ONCE = 1000


def checked_url(text: str) -> str:
    scheme, _, rest = text.partition("://")
    bucket, *folders = rest.rstrip("/").split("/")
    if scheme.lower() != "s3":
        named = f"{quote(scheme + '://')} " if re.fullmatch(r"[a-zA-Z0-9+]{1,10}", scheme) else "such "
        raise RequestError(f"{named}URLs aren't supported. Give a local path or an s3:// URL.")
    if re.search("[@:]", bucket) or re.search(r"[?&#][\w-]+=", rest):
        raise RequestError(
            "an s3:// URL can't hold credentials, a port or options. "
            "Set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL instead."
        )
    if not re.fullmatch(r"[\w.-]{3,255}", bucket, re.ASCII) or {"", ".", ".."} & set(folders):
        raise RequestError('an S3 URL has the form s3://bucket/path, with no part that is empty, "." or "..".')
    return "/".join([f"s3://{bucket}", *folders])


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


def _request(url: str, operation: str, **fields: Any) -> dict[str, Any]:
    return call(url, "call_s3", operation, Bucket=_split(url)[0], **fields)


def _pages(folder: str, **fields: str) -> Iterator[dict[str, Any]]:
    while True:
        yield (page := _request(folder, "list_objects_v2", Prefix=_split(f"{folder}/")[1], **fields))
        if not page.get("IsTruncated"):
            return
        fields["ContinuationToken"] = page["NextContinuationToken"]


def _stat(size: int, found: dict[str, Any]) -> Stat:
    return Stat(size, found["ETag"], found["LastModified"].timestamp())


def stat(url: str) -> Stat | None:
    if key := _split(url)[1]:
        with suppress(FileNotFoundError):
            found = _request(url, "head_object", Key=key)
            return _stat(found["ContentLength"], found)
    return None


def walk(folder: str) -> dict[str, Stat]:
    root = f"s3://{_split(folder)[0]}/"
    objects = (found for page in _pages(folder) for found in page.get("Contents", ()))
    # Consoles mark a folder with an empty object whose key ends in a slash.
    return {root + found["Key"]: _stat(found["Size"], found) for found in objects if found["Key"][-1] != "/"}


def sizes(folder: str) -> dict[str, int]:
    return {url[len(folder) + 1 :]: found.size for url, found in walk(folder).items()}


def names(folder: str) -> list[str]:
    keys = []
    for page in _pages(folder, Delimiter="/"):
        keys += [found["Prefix"][:-1] for found in page.get("CommonPrefixes", ())]
        keys += [found["Key"] for found in page.get("Contents", ())]
    return [name for key in keys if (name := key.rpartition("/")[2])]


def glob(pattern: str) -> list[str]:
    from fsspec.utils import glob_translate

    if not (wild := re.search(r"[*?[]", pattern)):
        return [pattern] if stat(pattern) or names(pattern) else []
    folder = pattern[: wild.start()].rpartition("/")[0]
    paths, matches = sizes(folder), re.compile(glob_translate(pattern[len(folder) + 1 :])).match
    return [f"{folder}/{path}" for path in {*paths, *folders_of(paths)} if matches(path)]


class _Reader(io.RawIOBase):
    """Fetches just the bytes that are asked for: Parquet readers choose their own ranges."""

    def __init__(self, url: str) -> None:
        if not (found := stat(url)):
            raise FileNotFoundError(f"there is no file {quote(url)}")
        self._url, self._size, self._at = url, found.size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._at + size, self._size)
        data = read_range(self._url, self._at, end) if end > self._at else b""
        self._at += len(data)
        return data


def open_file(url: str) -> pa.NativeFile:
    import pyarrow as pa

    return pa.PythonFile(_Reader(url), "r")


def read(url: str) -> bytes:
    return call(url, "cat_file", url)


def read_range(url: str, start: int, stop: int) -> bytes:
    return call(url, "cat_file", url, start=start, end=stop)


def write(url: str, data: Data, _to_keep: bool = False) -> None:
    call(url, "pipe_file", url, bytes(data))


def replace(url: str, data: bytes, _scratch: str) -> None:
    write(url, data)


def create(url: str, data: bytes, _scratch: str) -> bool:
    try:
        call(url, "pipe_file", url, data, mode="create")
    except StaleRunError:
        return read(url) == data  # an earlier attempt may have succeeded, and its answer been lost
    return True


def flush(_folder: str, _paths: Collection[str]) -> None:
    """An object is durable once it has been written."""


def move(folder: str, paths: list[str], target: str) -> None:
    def copy(path: str) -> None:
        bucket, key = _split(f"{folder}/{path}")
        url = f"{target}/{path}"
        _request(url, "copy_object", Key=_split(url)[1], CopySource={"Bucket": bucket, "Key": key})

    for start in range(0, len(paths) - 1, 10_000):
        list(in_threads(copy, paths[start : min(start + 10_000, len(paths) - 1)], CONNECTIONS))
    copy(paths[-1])


def remove(url: str) -> None:
    with suppress(FileNotFoundError):
        _request(url, "delete_object", Key=_split(url)[1])


def remove_files(folder: str, paths: Collection[str]) -> None:
    keys = [{"Key": _split(f"{folder}/{path}")[1]} for path in paths]
    for start in range(0, len(keys), _DELETES_AT_ONCE):
        batch = {"Objects": keys[start : start + _DELETES_AT_ONCE], "Quiet": True}
        for failed in _request(folder, "delete_objects", Delete=batch).get("Errors", ()):
            remove(f"s3://{_split(folder)[0]}/{failed['Key']}")  # alone, it is retried or explained


def remove_tree(folder: str) -> None:
    remove_files(folder, sizes(folder))
