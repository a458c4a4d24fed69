"""Just enough of Thrift's compact protocol to read and replace the schema in a Parquet footer."""

from collections.abc import Sequence

Struct = dict[int, tuple[int, bytes]]
"""Each field's type and encoded value, by its number."""

_BYTE, _I16, _I32, _I64, _BINARY, _STRUCT = 3, 4, 5, 6, 8, 12
_SCHEMA = 2


def schema_elements(file: memoryview) -> tuple[list[Struct], slice]:
    """The schema's groups and leaves, depth first, and where they lie in a file that Arrow wrote."""
    reader = _ThriftReader(file, len(file) - 8 - _footer_size(file))
    number, kind = reader.header(0)
    while number != _SCHEMA:
        reader.value(kind)
        number, kind = reader.header(number)
    size, _ = reader.list_header()
    start = reader.at
    return [reader.struct() for _ in range(size)], slice(start, reader.at)


def with_elements(file: memoryview, elements: Sequence[Struct], place: slice) -> bytes:
    """The file with as many other elements in that place."""
    encoded = b"".join(map(_encoded, elements))
    size = _footer_size(file) + len(encoded) - (place.stop - place.start)
    return b"".join([file[: place.start], encoded, file[place.stop : -8], size.to_bytes(4, "little"), file[-4:]])


def integer(encoded: bytes) -> int:
    """The value of a field that is never negative."""
    return _ThriftReader(memoryview(encoded), 0).varint() >> 1


def _footer_size(file: memoryview) -> int:
    return int.from_bytes(file[-8:-4], "little")


def _encoded(element: Struct) -> bytes:
    """An element has under 16 fields, so the step from one number to the next fits a header's four bits."""
    parts, last = [], 0
    for number, (kind, value) in sorted(element.items()):
        parts += [bytes([(number - last) << 4 | kind]), value]
        last = number
    return b"".join([*parts, b"\0"])


class _ThriftReader:
    def __init__(self, data: memoryview, at: int) -> None:
        self._data, self.at = data, at

    def _byte(self) -> int:
        self.at += 1
        return self._data[self.at - 1]

    def varint(self) -> int:
        byte = self._byte()
        return byte if byte < 128 else byte - 128 | self.varint() << 7

    def header(self, last: int) -> tuple[int, int]:
        """A field's number and type. Type 0 ends a struct."""
        step, kind = divmod(self._byte(), 16)
        return last + step if step or not kind else self.varint() >> 1, kind

    def list_header(self) -> tuple[int, int]:
        size, kind = divmod(self._byte(), 16)
        return self.varint() if size == 15 else size, kind

    def struct(self) -> Struct:
        fields: Struct = {}
        number, kind = self.header(0)
        while kind:
            fields[number] = kind, self.value(kind)
            number, kind = self.header(number)
        return fields

    def value(self, kind: int) -> bytes:
        """A boolean is all in its header, and a schema has no doubles or lists."""
        start = self.at
        if kind == _STRUCT:
            self.struct()
        elif kind == _BYTE:
            self._byte()
        elif kind in (_I16, _I32, _I64):
            self.varint()
        elif kind == _BINARY:
            size = self.varint()
            self.at += size
        return bytes(self._data[start : self.at])
