"""A version's manifest."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypedDict

from noniid_lib.counts.skew import Skew
from noniid_lib.notes import Note

FORMAT = 1


class FileRecord(TypedDict):
    rows: int
    bytes: int
    checksum: str
    """XXH3-64 of the file, in hexadecimal."""


class Summary(BaseModel):
    """What is known of a partition before any file is written."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    recipe: dict[str, Any]
    """As JSON, with column names as the source spells them."""
    source_rows: dict[str, int]
    devices: int
    partition_key: str
    splits: dict[str, Skew]
    """Train first. The order gives the split numbers of an assignment."""
    classes: list[str]
    """Each class's label as text: in the labels' own order, unless class_numbers says otherwise."""
    class_names: list[str]
    class_numbers: list[int] | None = None
    """For the labels of the count table, sorted, their positions in `classes`. None if those are 0, 1, 2 and so on.

    An extension keeps its parent's numbers, those of classes that are gone too, and adds new classes at the end.
    """
    first_devices: int | None = None
    """How many devices the lineage began with, if new owners have added some since."""
    device_columns: list[list[str]] | None = None
    """Under the vertical scheme, where every device holds every row, the columns of each."""
    parent: str | None = None
    notes: list[Note]
    fingerprint: str
    """A digest of the assignment."""

    @property
    def present_classes(self) -> list[str]:
        """The classes that have rows in the source, in the labels' own order."""
        return self.classes if self.class_numbers is None else [self.classes[number] for number in self.class_numbers]


class Manifest(Summary):
    format: int = FORMAT
    version: str
    algorithm: int
    source_digest: str
    request: str
    """A digest of all that decides the partition, bar the parent. If it matches, a run has no work."""
    files: dict[str, FileRecord]
    """Every file of the version but the manifest, by its path within the version."""
