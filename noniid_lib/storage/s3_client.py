"""Calling S3 through s3fs: one client, one policy for retries, and errors that hold no secrets."""

import errno
import os
import time
from functools import lru_cache
from random import SystemRandom
from threading import Lock
from typing import Any

from noniid_lib.errors import RequestError, StaleRunError, needing, printable, quote

CONNECTIONS = 32
PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)
"""The most seconds to wait before each further attempt."""

_PASSING_STATUSES = (408, 409, 429)
_PASSING_CODES = ("RequestTimeout", "BadDigest", "IncompleteBody", "XAmzContentSHA256Mismatch")
_SETTINGS = "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY or AWS_PROFILE, AWS_REGION and AWS_ENDPOINT_URL."
_connecting = Lock()


def call(url: str, method: str, *args: Any, **kwargs: Any) -> Any:
    """Call a method of the file system, again while it fails in a way that may pass."""
    pauses = iter(PAUSES)
    while True:
        with _connecting:
            files = _file_system(os.getpid(), *(item for item in os.environ.items() if item[0][:4] == "AWS_"))
        try:
            return getattr(files, method)(*args, **kwargs)
        except Exception as error:
            # The store's own words may repeat a key or a signed URL, so they stay out of the traceback too.
            cause = error.__cause__ if hasattr(error.__cause__, "response") else error
            if lasting := _lasting(url, cause):
                raise lasting from None
            if (pause := next(pauses, None)) is None:
                text = f"S3 failed {len(PAUSES) + 1} times for {quote(url)} ({_code(cause)})"
                raise OSError(errno.EIO, text) from None
        time.sleep(SystemRandom().uniform(pause / 2, pause))


@lru_cache(maxsize=1)
def _file_system(*_process_and_settings: object) -> Any:
    with needing("s3", "an s3:// location"):
        from s3fs import S3FileSystem
    files = S3FileSystem(
        skip_instance_cache=True,
        use_listings_cache=False,
        max_concurrency=1,  # callers bring their own threads; more costs a HEAD before each GET
        client_kwargs={"region_name": os.environ.get("AWS_REGION") or None},
        config_kwargs={
            "max_pool_connections": 2 * CONNECTIONS,
            "read_timeout": 120,
            "retries": {"total_max_attempts": 1},
        },
    )
    files.retries = 1
    return files


def _answer(error: BaseException | None) -> dict[str, Any]:
    return getattr(error, "response", None) or {}


def _code(error: BaseException | None) -> str:
    return printable(str(_answer(error).get("Error", {}).get("Code") or type(error).__name__)[:60])


def _lasting(url: str, error: BaseException | None) -> Exception | None:
    """What to raise if trying again won't help."""
    from botocore import exceptions as boto

    code, status = _code(error), _answer(error).get("ResponseMetadata", {}).get("HTTPStatusCode")
    if code == "NoSuchBucket":
        return RequestError(f"there is no bucket {quote(url.split('/')[2])}. Create it, or check the name.")
    if status == 404:
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)
    if status in (412, 416):
        return StaleRunError(f"{quote(url)} changed while it was being read.")
    if status is not None:
        if (status >= 500 and status != 501) or status in _PASSING_STATUSES or code in _PASSING_CODES:
            return None
        return RequestError(f"S3 refused the request for {quote(url)} ({code}). {_SETTINGS}")
    if isinstance(error, boto.ConnectionError | boto.HTTPClientError | boto.IncompleteReadError):
        return None
    if isinstance(error, boto.BotoCoreError | ValueError):
        return RequestError(f"the AWS settings don't give access to {quote(url)} ({code}). {_SETTINGS}")
    return None
