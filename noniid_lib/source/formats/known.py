"""The formats that a source may have, besides Parquet."""

from collections.abc import Callable

from noniid_lib.recipe.reading import Read
from noniid_lib.source.formats.class_folders import AUDIO, IMAGES
from noniid_lib.source.formats.delta_tables import DELTA
from noniid_lib.source.formats.hub_datasets import HUB_DATASET
from noniid_lib.source.formats.list_columns import WithLists
from noniid_lib.source.formats.named_files import WithFiles
from noniid_lib.source.formats.npz_files import NPZ, NPZ_FILES
from noniid_lib.source.formats.original import FileFormat, Original, WholeFormat
from noniid_lib.source.formats.saved_datasets import SAVED_DATASET
from noniid_lib.source.formats.text_formats import CSV, JSON

FILE_FORMATS: list[FileFormat] = [CSV, JSON, NPZ_FILES, IMAGES, AUDIO]
"""A folder without Parquet is read in the format that takes the keys of `read` and has the most files there."""

WHOLE_FORMATS: list[WholeFormat] = [HUB_DATASET, DELTA, SAVED_DATASET, NPZ]

COLUMN_KEYS: dict[str, Callable[[Original, Read], Original]] = {"lists": WithLists, "files": WithFiles}
"""The keys of `read` that change columns of any format, each with what wraps the data if it is given."""
