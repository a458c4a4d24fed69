"""Which of the files in a folder or glob are read, and which of the others could be data."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from noniid_lib.errors import counted, listing
from noniid_lib.notes import Note
from noniid_lib.source.footer import MAGIC
from noniid_lib.storage.location import Entry

PARQUET = re.compile(r"\.(parquet|parq|pq)(\.(gzip|gz|snappy|zstd?|lz4|brotli))?$", re.IGNORECASE)
_SIDE_FILE = re.compile(
    r"""(^|/)(
        \.(git|dvc|cache/huggingface)/.*
        | _(success|(common_)?metadata|(started|committed)_[^/]*|manifest\.json)
        | \.(_[^/]*|ds_store|\w*ignore|git\w*)
        | (readme|licen[cs]e|notice|citation|changelog)(\.\w+)?
        | (dataset_infos?|dataset_dict|state|metadata|schema)\.json
        | [^/]*\.(crc|md5|sha\d+(sum)?|md|rst|pdf|html|py|pyc|ipynb|sh|sql|ya?ml|toml|lock|log|dvc)
    )$""",
    re.IGNORECASE | re.VERBOSE,
)


def is_data(name: str, entry: Entry, patterns: Sequence[str], matched: bool) -> bool:
    """`patterns` are the parts of a glob, and `matched` says that it matched the file and not just a folder above."""
    *parents, file = name.split("/")
    for part in (file, *(parent for parent in parents if "=" not in parent)):
        if part[:1] in "._" and not any(one[:1] == part[:1] and fnmatchcase(part, one) for one in patterns):
            return False
    if PARQUET.search(file):
        return True
    if ("." in file and not matched) or not could_be_data(name, entry):
        return False
    return entry.location.read_range(0, min(len(MAGIC), entry.size)) == MAGIC  # Hive and Trino give no suffix


def could_be_data(name: str, entry: Entry) -> bool:
    return entry.size > 0 and not _SIDE_FILE.search(name)


def skipped_notes(names: Collection[str]) -> tuple[Note, ...]:
    if not names:
        return ()
    shown = (re.sub("=[^/]*/", "=*/", name) for name in names)  # a Hive value may be an id, a group or an owner
    text = (
        f"Skipped {counted(len(names), 'file')} that could be data: {listing(shown, most=10)}. To read such a file, "
        "list it in the source, after converting it if it isn't Parquet."
    )
    return (Note("skipped", text),)
