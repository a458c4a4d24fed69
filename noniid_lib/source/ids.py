"""Putting rows in the order of their ids."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from noniid_lib.arrays import Bools, Ints, blocks, run_starts, stable_order
from noniid_lib.errors import RequestError, listing
from noniid_lib.texts import texts


def order_by_ids(ids: pl.DataFrame, origin: Ints, splits: Sequence[str]) -> tuple[Ints | None, pl.DataFrame]:
    """The order that sorts the ids, or None if they are sorted, and the sorted ids. Repeats are refused."""
    first = ids.to_series()
    if ids.width == 1 and not first.dtype.is_nested() and _ascends(first):
        return None, ids
    if ids.width == 1 and first.dtype.is_integer() and first.dtype not in (pl.Int128, pl.UInt128):
        order, numbers = _sort_numbers(first.to_numpy())
        ids = pl.Series(first.name, numbers).to_frame()
    else:
        numbered = pl.DataFrame({str(at): column for at, column in enumerate(ids)})  # a name may be a pattern
        order = numbered.select(pl.arg_sort_by(numbered.columns)).to_series().to_numpy().view(np.int32)
        ids = ids[order]
    repeats = np.logical_and.reduce([(column[1:] == column[:-1]).to_numpy() for column in ids])
    if repeats.any():
        raise _repeated(ids, repeats, origin[order], splits)
    return None if (order[1:] > order[:-1]).all() else order, ids


def _ascends(ids: pl.Series) -> bool:
    chunks = [chunk for chunk in (ids.head(1000), *ids.get_chunks()) if len(chunk)]
    if not all((chunk[1:] > chunk[:-1]).all() for chunk in chunks):
        return False
    starts = run_starts(np.array([len(chunk) for chunk in chunks[1:]]))[1:-1]
    return bool((ids.gather(starts) > ids.gather(starts - 1)).all())


def _sort_numbers(numbers: Ints) -> tuple[Ints, Ints]:
    """The order that sorts whole numbers, and the sorted numbers."""
    low = numbers.min()
    offsets = (numbers - low).view(f"u{numbers.itemsize}")
    if int(offsets.max()) == len(numbers) - 1:
        # Row numbers in another order: each says where its row goes, unless one is repeated.
        order = np.full(len(numbers), -1, np.int32)
        for block in blocks(len(numbers)):
            order[offsets[block].astype(np.intp)] = np.arange(block.start, block.stop, dtype=np.int32)
        if order.min() >= 0:
            return order, np.arange(int(low), int(low) + len(numbers), dtype=numbers.dtype)
    return stable_order(offsets), np.sort(numbers)


def _repeated(ids: pl.DataFrame, repeats: Bools, origin: Ints, splits: Sequence[str]) -> RequestError:
    crossing = repeats & (origin[1:] != origin[:-1])
    guilty = ids[1:].filter(crossing if crossing.any() else repeats).unique(maintain_order=True)
    examples = listing(map(", ".join, zip(*map(texts, guilty.head(6)), strict=True)))
    counted = f"{len(guilty):,} {'id is' if len(guilty) == 1 else 'ids are'}"
    if not crossing.any():
        return RequestError(
            f"id_column: {counted} on more than one row: {examples}. Remove the repeats, or add a column that "
            "tells the rows apart. To keep rows with one value together, use group_column."
        )
    at = int(crossing.argmax())
    one, other = (splits[split] for split in sorted(origin[at : at + 2]))
    return RequestError(
        f"id_column: {counted} in more than one source, such as both {one} and {other}: {examples}. Remove those "
        "rows from one. If each source numbers its own rows, add a column that tells them apart, or leave out "
        "id_column."
    )
