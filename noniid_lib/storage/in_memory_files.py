"""Handing a file's bytes to Arrow."""

import pyarrow as pa


def arrow_file(data: bytes) -> pa.BufferReader:
    """With a copy that Arrow owns. A thread of Arrow's that frees Python's bytes as Python exits aborts the process."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return pa.BufferReader(buffer)
