"""Categoricals whose row groups or chunks have dictionaries of their own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from noniid_lib.arrow import Path, leaf_arrays, leaf_types, with_leaves
from noniid_lib.source.metadata import with_entry
from noniid_lib.source.pandas_record import PANDAS, with_categories


def with_joined_categories(schema: pa.Schema, chunks_of: Callable[[str], Iterable[pa.Array]]) -> pa.Schema:
    """Give each categorical codes for the categories of all its chunks, and no order on which they differ."""
    found = {path: _Categories() for path, kind in leaf_types(schema) if _needs_a_look(kind)}
    for name in dict.fromkeys(str(path[0]) for path in found):
        for chunk in chunks_of(name):
            for path, leaf in leaf_arrays(chunk, (name,)):
                if path in found and pa.types.is_dictionary(leaf.type):
                    found[path].add(leaf.dictionary)
    if not (found := {path: categories for path, categories in found.items() if categories.differ}):
        return schema

    def fitted(path: Path, kind: pa.DataType) -> pa.DataType:
        return found[path].fit(kind) if path in found else kind

    schema = with_leaves(schema, fitted)
    flat = {str(path[0]): (len(its.seen), its.one_order) for path, its in found.items() if len(path) == 1}
    flat = {name: (count, one_order and schema.field(name).type.ordered) for name, (count, one_order) in flat.items()}
    return with_entry(schema, PANDAS, lambda record: with_categories(record, flat))


def _needs_a_look(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind) and (kind.ordered or kind.index_type.bit_width < 32))


@dataclass
class _Categories:
    """Those of one categorical, in the order in which they first appear."""

    seen: dict[Any, None] = field(default_factory=dict)
    last: pa.Array | None = None
    differ: bool = False
    one_order: bool = True
    """Whether each dictionary is the start of the whole list. Only then does merging them keep every order."""

    def add(self, dictionary: pa.Array) -> None:
        if self.last is None or not dictionary.equals(self.last):
            values = dictionary.to_pylist()
            self.seen |= dict.fromkeys(values)
            self.one_order &= all(value == known for value, known in zip(values, self.seen, strict=False))
            self.differ, self.last = self.last is not None, dictionary

    def fit(self, kind: pa.DictionaryType) -> pa.DictionaryType:
        codes = kind.index_type
        room = 2 ** (codes.bit_width - pa.types.is_signed_integer(codes)) - 1
        codes = codes if len(self.seen) <= room else pa.int32()
        return pa.dictionary(codes, kind.value_type, kind.ordered and self.one_order)
