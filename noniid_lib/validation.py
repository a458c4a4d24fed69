"""Validating settings, with one plain message for what is wrong."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from noniid_lib.errors import RequestError, printable, quote

Model = TypeVar("Model", bound=BaseModel)
KeyPath = tuple[str | int, ...]

_OTHER_FORM = ("_type", "literal_error")


def validate(
    model: type[Model], given: Any, origin: str = "", lines: Mapping[KeyPath, int] = {}, elsewhere: Collection[str] = ()
) -> Model:
    """The model, or a RequestError. `origin` is the file with these lines, which lacks the keys from elsewhere."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise refusal(error, given, origin, lines, elsewhere) from None


def refusal(
    error: ValidationError,
    given: Any,
    origin: str = "",
    lines: Mapping[KeyPath, int] = {},
    elsewhere: Collection[str] = (),
) -> RequestError:
    faults = [(_key_path(fault, given), fault) for fault in error.errors(include_url=False)[:200]]
    # A key that takes several forms fails once for each. The form that got furthest is the one meant.
    first = faults[0][0]
    path, fault = max(
        ((path, fault) for path, fault in faults if path[: len(first)] == first),
        key=lambda found: (len(found[0]), not found[1]["type"].endswith(_OTHER_FORM)),
    )
    origin = "" if path and path[0] in elsewhere else origin
    line = next((lines[path[:n]] for n in range(len(path), 0, -1) if path[:n] in lines), None)
    where = f"{origin}, line {line}: " if line else f"{origin}: " if origin else ""
    return RequestError(where + _describe(path, fault))


def _key_path(fault: ErrorDetails, given: Any) -> KeyPath:
    """The keys that lead to the fault in what the user wrote, without pydantic's names for union members."""
    path: list[str | int] = []
    for position, step in enumerate(fault["loc"], 1):
        is_tag = isinstance(given, dict) and step == given.get("kind") and position < len(fault["loc"])
        if is_tag and step not in given:
            continue
        if step in (given if isinstance(given, dict) else range(len(given)) if isinstance(given, list | tuple) else ()):
            path.append(step)
            given = given[step]
    if fault["type"] == "missing":
        path.append(fault["loc"][-1])
    if fault["type"] == "unknown_key":
        path.append(fault["ctx"]["key"])
    return tuple(path)


def _describe(path: KeyPath, fault: ErrorDetails) -> str:
    if fault["type"] == "unknown_key":
        path = path[:-1]
    key = printable("".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in path)[1:])
    if fault["type"] == "missing":
        return f"{key} is required."
    text = printable(fault["msg"].removeprefix("Value error, ")[:2000])
    if fault["type"] not in ("value_error", "unknown_key"):
        text = text[0].lower() + text[1:].replace("tuple", "list").replace("dictionary", "mapping")
        value = fault["input"]
        if value is None:
            text += ", but it is empty"
        elif isinstance(value, str | int | float) and "@" not in str(value):  # which may mark credentials
            text += f", not {quote(value, 60)}"
    return (f"{key}: " if key else "") + text + ("" if text.endswith((".", "?")) else ".")
