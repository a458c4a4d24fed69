"""Importing Prefect, which reads its settings and profiles as it loads."""

import io
import os
import re
import sys
import tomllib
import warnings
from contextlib import redirect_stderr
from importlib import import_module

from pydantic import ValidationError

from noniid_lib.errors import RequestError


def import_prefect() -> None:
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "120")
    # Only a local server needs the folder, and local_server says so if it is unusable.
    warnings.filterwarnings("ignore", "Failed to create the Prefect home directory")
    warnings.filterwarnings("ignore", "Failed to load profiles")  # an error follows
    try:
        # Before it fails, Prefect prints the same error with the setting's value.
        with redirect_stderr(io.StringIO()) as printed:
            import_module("prefect")
        import_module("prefect.main")
    except Exception as error:  # each source of settings fails in its own way
        raise RequestError(
            f"Prefect can't load its settings: {without_credentials(_cause(error))}\nMend or remove that among the "
            "PREFECT_* variables, in profiles.toml in PREFECT_HOME, or in this folder's .env, prefect.toml or "
            "pyproject.toml."
        ) from None
    sys.stderr.write(printed.getvalue())


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):  # its own text repeats the value, which may be a secret
        first = error.errors()[0]
        key = str(first["loc"][0]) if first["loc"] else error.title
        variables = [name for name in os.environ if re.fullmatch(f"PREFECT_(.*_)?{re.escape(key.upper())}", name)]
        return f"{' or '.join(variables) or key}: {first['msg']}"
    return f"a TOML file is damaged: {error}" if isinstance(error, tomllib.TOMLDecodeError) else str(error)


def without_credentials(text: str) -> str:
    """With no user, password or query in any URL. A password may hold any character, so all up to the last @ goes."""
    start, query = r"(?:(?<=://)|^(?!.*://))", r"[?#][\w-]+=\S*"
    # An @ within what looks like a query leaves it unclear where the host is, so nothing is kept.
    return re.sub(rf"{start}(\S*{query}@\S*|.*@)|{query}", "", text)
