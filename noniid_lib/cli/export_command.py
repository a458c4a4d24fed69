"""The command that writes a version in a trainer's format."""

from typing import Any


def add_command(commands: Any) -> None:
    """Add its grammar, with a function for `handler`."""
