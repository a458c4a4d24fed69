"""Saying why a Prefect server can't be used."""

import re

import httpx

from noniid_flows.startup import without_credentials
from noniid_lib.errors import RequestError, quote

_CHECK_URL = "Check PREFECT_API_URL, which is like http://127.0.0.1:4200/api, or unset it to use a temporary server."
_CHECK_DATABASE = (
    "If its database is damaged or from another release, move prefect.db out of PREFECT_HOME, or check "
    "PREFECT_SERVER_DATABASE_CONNECTION_URL. Or set PREFECT_API_URL to a running server."
)


def explained(error: Exception, url: str | None) -> Exception:
    """The error's own text is used only where it can't hold the URL."""
    server = f"the Prefect server at {quote(without_credentials(url))}" if url else "the temporary Prefect server"
    way_out = _CHECK_URL if url else _CHECK_DATABASE
    if isinstance(error, httpx.HTTPStatusError):
        status = error.response.status_code
        if status in (401, 403):
            way_out = "Check PREFECT_API_KEY or PREFECT_API_AUTH_STRING."
        elif status >= 500 and url:
            way_out = f"See its log, or try again later. {way_out}"
        kind = OSError if status >= 500 or status == 429 else RequestError
        return kind(f"{server} answered {status} {httpx.codes.get_reason_phrase(status)}. {way_out}")
    if isinstance(error, httpx.TransportError) and not isinstance(error, httpx.UnsupportedProtocol):
        cause = error if isinstance(error, httpx.NetworkError) and str(error) else type(error).__name__
        return OSError(f"{server} can't be reached ({cause}). {way_out}")
    if isinstance(error, OSError):
        return RequestError(f"{server} can't be reached ({error}). Check PREFECT_API_SSL_CERT_FILE and SSL_CERT_FILE.")
    if versions := re.search(r"client: (\S+), server: (\S+)\. ", str(error)):
        return RequestError(
            f"{server} has version {versions[2]}, but ours is {versions[1]}. Use a server of the same major version, "
            "or unset PREFECT_API_URL."
        )
    return RequestError(f"{server} has an invalid URL, or doesn't answer as Prefect does. {way_out}")


def not_started(exit_code: int | None, log: str) -> OSError:
    if exit_code is None:
        return OSError(
            "the temporary Prefect server did not start in time. Raise "
            "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS, or set PREFECT_API_URL to a running server."
        )
    # The last exception of its traceback, or else its last words.
    causes = re.findall(r"^[\w.]+(?:Error|Exception): (.+)", log, re.MULTILINE) or log.strip().splitlines()
    cause = without_credentials(causes[-1]) if causes else f"exit code {exit_code}"
    return OSError(f"the temporary Prefect server did not start: {quote(cause)}. {_CHECK_DATABASE}")
