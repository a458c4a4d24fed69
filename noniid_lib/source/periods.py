"""pandas periods, which are stored as counts from 1970, as pandas shows them. pandas may not be installed."""

import json
import re

import numpy as np
import pyarrow as pa

from noniid_lib.arrays import Ints

_PERIOD = "pandas.period"
_UNITS = {"A": "Y", "H": "h", "T": "m", "min": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
"""NumPy's names for those of pandas, old and new, that differ."""
_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_FREQUENCY = re.compile(rf"\d*([YAQMWBDHhTSLUN]|min|[mun]?s)(?:-({'|'.join(_DAYS)})|-[A-Z]{{3}})?")


def period_frequency(field: pa.Field) -> str | None:
    """A field of periods has their type only once pandas has registered it. Until then its metadata says so."""
    if getattr(field.type, "extension_name", None) == _PERIOD:
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == _PERIOD.encode():
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return None


def period_texts(counts: Ints, frequency: str) -> tuple[str, ...]:
    if not (match := _FREQUENCY.fullmatch(frequency)):
        return tuple(map(str, counts))
    unit = _UNITS.get(match[1], match[1])
    if unit == "Q":
        return tuple(f"{1970 + count // 4}Q{count % 4 + 1}" for count in counts)
    if unit == "W":
        ends = (7 * counts - 4 + _DAYS.index(match[2] or "SUN")).astype("datetime64[D]")
        return tuple(f"{start}/{end}" for start, end in zip(ends - np.timedelta64(6, "D"), ends, strict=True))
    times = (
        np.busday_offset(np.array(0, "datetime64[D]"), counts) if unit == "B" else counts.astype(f"datetime64[{unit}]")
    )
    return tuple(str(time).replace("T", " ") + (":00" if unit == "h" else "") for time in times)
