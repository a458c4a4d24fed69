"""Everything random comes from the recipe's seed, through this module."""

import numpy as np
import xxhash
from numpy.typing import NDArray

from noniid_lib.arrays import Ints, blocks, stable_order

Hashes = NDArray[np.uint64]

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_DRAWS_AT_ONCE = 2**15


def _key(seed: int, purpose: str) -> int:
    return xxhash.xxh64_intdigest(f"{seed}:{purpose}".encode())


def stream(seed: int, purpose: str) -> np.random.Generator:
    """A generator for one purpose, so that one step's draws never shift another's."""
    return np.random.default_rng(_key(seed, purpose))


def shuffled_by(keys: Ints, rng: np.random.Generator) -> Ints:
    """Positions sorted by key, with those of one key in random order."""
    order = rng.permutation(len(keys))
    return order[stable_order(keys[order])]


def scramble(positions: Ints, seed: int, purpose: str) -> NDArray[np.uint32]:
    """A seeded one-to-one map of 32-bit integers, to sort by.

    It is two keyed rounds of MurmurHash3's finaliser. Unlike NumPy's streams it is fixed for good, so
    stored versions can depend on it.
    """
    mixed = positions.astype(np.uint32)
    for key in divmod(_key(seed, purpose), 2**32):
        mixed += np.uint32(key)
        mixed ^= mixed >> 16
        mixed *= np.uint32(0x85EBCA6B)
        mixed ^= mixed >> 13
        mixed *= np.uint32(0xC2B2AE35)
        mixed ^= mixed >> 16
    return mixed


def mix(numbers: Hashes) -> Hashes:
    """A step of SplitMix64: a one-to-one map of 64-bit integers, in which each bit affects all others."""
    mixed = numbers + _GOLDEN_RATIO
    mixed ^= mixed >> 30
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> 27
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> 31
    return mixed


def salted(rows: Hashes, seed: int, purpose: str) -> Hashes:
    """Random bits for each row, which depend on its entry of `rows` alone."""
    bits, key = np.empty_like(rows), np.uint64(_key(seed, purpose))
    for block in blocks(len(rows)):
        bits[block] = mix(rows[block] * _GOLDEN_RATIO + key)
    return bits


def fill_normal(out: NDArray[np.floating], rows: Hashes, seed: int, purpose: str) -> None:
    """Fill a matrix with standard normal draws. A row's depend on its entry of `rows`, and on no other row.

    Each row has a SplitMix64 sequence of its own, which is fixed for good.
    """
    from scipy.special import ndtri  # slow to import, and most runs never need it

    starts = mix(mix(rows) + np.uint64(_key(seed, purpose)))
    steps = np.arange(out.shape[1], dtype=np.uint64) * _GOLDEN_RATIO
    length = _DRAWS_AT_ONCE // max(len(steps), 1) + 1
    for first in range(0, len(rows), length):
        bits = mix(starts[first : first + length, None] + steps) >> 12
        out[first : first + length] = ndtri((bits + 0.5) / 2**52)
