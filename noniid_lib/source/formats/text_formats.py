"""The text formats. Their readers load only when a file needs them."""

import re
from collections.abc import Sequence

from noniid_lib.recipe.reading import Read
from noniid_lib.source.finding.listing import Listed
from noniid_lib.source.formats.original import FileFormat, Original


def _open_csv(files: Sequence[Listed], read: Read) -> Original:
    from noniid_lib.source.formats.csv_files import CsvFiles

    return CsvFiles(files, read)


def _open_json(files: Sequence[Listed], read: Read) -> Original:
    from noniid_lib.source.formats.json_files import JsonFiles

    return JsonFiles(files, read)


CSV = FileFormat(
    "CSV",
    re.compile(r"\.(csv|tsv)(\.gz)?$", re.IGNORECASE),
    ("delimiter", "quote", "decimal", "encoding", "skip", "header", "missing", "types"),
    _open_csv,
)
JSON = FileFormat("JSON", re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE), ("encoding", "types"), _open_json)
