"""A column's values as text, including those that Python's own types can't hold."""

import numpy as np
import polars as pl

_CALENDAR_DAYS = 95_000_000
"""polars can't print a time that is much further from 1970."""


def texts(values: pl.Series) -> tuple[str, ...]:
    """Values as text. Those that differ stay different, and each one's text doesn't depend on the others."""
    if values.dtype == pl.Binary:
        return tuple(value.replace(b"\\", b"\\\\").decode(errors="backslashreplace") for value in values)
    if values.dtype.is_float():
        return tuple(str(int(value) if value.is_integer() else value) for value in values)
    if values.dtype in (pl.Date, pl.Datetime):
        return _time_texts(values)
    return tuple((values.dt.to_string("iso") if values.dtype.is_temporal() else values.cast(pl.String)).to_list())


def _time_texts(times: pl.Series) -> tuple[str, ...]:
    """Spark's farthest times and DuckDB's infinities are left to NumPy."""
    unit = times.dtype.time_unit if isinstance(times.dtype, pl.Datetime) else "D"
    ticks = times.to_physical().to_numpy()
    near = np.abs(ticks / (np.timedelta64(1, "D") / np.timedelta64(1, unit))) < _CALENDAR_DAYS
    texts = np.datetime_as_string(ticks.astype(f"datetime64[{unit}]")).astype(object)
    texts[near] = times.filter(near).dt.to_string("iso").to_list()
    return tuple(texts)
