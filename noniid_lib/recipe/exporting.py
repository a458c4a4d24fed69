"""The recipe key `export`: the folders that each run keeps in step with the latest version."""

Exports = dict[str, str]
