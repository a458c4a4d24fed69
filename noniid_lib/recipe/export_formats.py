"""The list of export formats. To add one, enter it here and write its file, as exports/draft.py describes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExportFormat:
    module: str
    """Its file in exports/, which is imported only when it is used."""
    reads: str
    """A regular expression for the paths within OUT that its reader would read. SPLIT stands for any split's name.

    Such a file that isn't the export's own is refused, even if nothing would overwrite it.
    """
    options: tuple[str, ...] = ()
    """Those of `features` and `image` that it takes."""
    has_log: bool = False
    """Its folders are tables with a history of their own, so earlier files stay."""


FORMATS = {
    "flower": ExportFormat("flower_folders", r"SPLIT/partition_\d+/(state\.json|data-.*)", ("features", "image")),
    "jsonl": ExportFormat("json_lines", r"SPLIT/[^/]+\.jsonl", ("features",)),
    "delta": ExportFormat("delta_commits", r"SPLIT/.*", ("features", "image"), has_log=True),
    "indices": ExportFormat("split_file", r"split\.json"),
    "pfllib": ExportFormat("pfllib", r"(?:train|test)/\d+\.npz", ("features", "image")),
    "fl-bench": ExportFormat("fl_bench", r"partition\.pkl|args\.json", ("features", "image")),
    "nvflare": ExportFormat("nvflare", r"site-\d+\.npy"),
    "leaf": ExportFormat("leaf", r"(?:train|test|val)/[^/]*\.json", ("features", "image")),
}
