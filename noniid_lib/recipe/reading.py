"""The recipe key `read`: what a source's files can't say themselves."""

from pydantic import Field

from noniid_lib.settings import Count, Settings


class Read(Settings):
    version: Count | None = Field(None, description="The version of a Delta table, if not its latest.")
