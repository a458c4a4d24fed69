"""The command that writes a source as Parquet."""

from typing import Any


def add_command(commands: Any) -> None:
    """Add its grammar, with a function for `handler`."""
