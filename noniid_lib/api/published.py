"""The versions that the API returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from noniid_lib.lake.operations import Status
from noniid_lib.lake.version import Version

if TYPE_CHECKING:
    from noniid_lib.exports.installing import Export


@dataclass(frozen=True)
class ShownVersion(Version):
    """A version that a notebook can display."""

    def _repr_html_(self) -> str:
        from noniid_lib.report.pages import notebook_html

        return notebook_html(self)


@dataclass(frozen=True, kw_only=True)
class Published(ShownVersion):
    """A version, with what one run did about it."""

    status: Status
    exports: tuple[Export, ...] = field(default=(), compare=False)
    """Those of the recipe's key `export`."""

    @classmethod
    def of(cls, version: Version, status: Status) -> Published:
        return cls(version.id, version.location, version.manifest, status=status)
