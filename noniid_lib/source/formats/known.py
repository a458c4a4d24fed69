"""The formats that a source may have, besides Parquet."""

from collections.abc import Callable

from noniid_lib.recipe.reading import Read
from noniid_lib.source.formats.list_columns import WithLists
from noniid_lib.source.formats.original import FileFormat, Original, WholeFormat
from noniid_lib.source.formats.text_formats import CSV, JSON

FILE_FORMATS: list[FileFormat] = [CSV, JSON]
"""A folder without Parquet is read in the format that takes the keys of `read` and has the most files there."""

WHOLE_FORMATS: list[WholeFormat] = []

COLUMN_KEYS: dict[str, Callable[[Original, Read], Original]] = {"lists": WithLists}
"""The keys of `read` that change columns of any format, each with what wraps the data if it is given."""
