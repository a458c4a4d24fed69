"""A digest of a source's files."""

import errno
import json
from collections.abc import Sequence

import xxhash

from noniid_lib.source.footer import check_unchanged, reading
from noniid_lib.source.listing import Listed, io_threads
from noniid_lib.storage.location import Entry
from noniid_lib.threads import Map

_BLOCK = 32 * 2**20
"""Blocks are hashed apart, so this size is part of every digest."""
_BLOCKS_AT_ONCE = 32
_LOCAL_READ = 2**19
"""Small enough to be hashed while still in the processor's cache."""
_REMOTE_READ = 4 * 2**20


def digest_files(listed: Sequence[Listed], known: Sequence[bytes | None], run: Map) -> str:
    """XXH3-128 of each file's split, Hive values and size, and then of the XXH3-128 of each block.

    `known` has the digests of files of one block that have been read already.
    """
    described = [(file.split, list(file.hive.items()), file.entry.size) for file in listed]
    digest = xxhash.xxh3_128(json.dumps(described).encode())
    starts = [range(0, file.entry.size, _BLOCK) for file in listed]
    blocks = [(file.entry, at) for file, its, done in zip(listed, starts, known, strict=True) if not done for at in its]
    threads = io_threads(listed)
    share = min(len(blocks) // (8 * threads) + 1, _BLOCKS_AT_ONCE)
    runs = [blocks[start : start + share] for start in range(0, len(blocks), share)]
    found = iter([one for part in (run(_digest_blocks, runs, threads) if runs else ()) for one in part])
    digest.update(b"".join(done or next(found) for its, done in zip(starts, known, strict=True) for _ in its))
    return digest.hexdigest()


def _digest_blocks(blocks: Sequence[tuple[Entry, int]]) -> list[bytes]:
    local = all(entry.location.is_local for entry, _ in blocks)
    buffer = memoryview(bytearray(_LOCAL_READ if local else _REMOTE_READ))
    digests = []
    for entry, start in blocks:
        digest, left = xxhash.xxh3_128(), min(_BLOCK, entry.size - start)
        with reading(entry) as file:
            file.seek(start)
            while left:
                if not (count := file.readinto(buffer[:left])):
                    raise OSError(errno.EIO, "the file ended early", str(entry.location))
                digest.update(buffer[:count])
                left -= count
        check_unchanged(entry)
        digests.append(digest.digest())
    return digests
