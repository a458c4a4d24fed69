"""Flags from a model's fields, and their values back as a recipe's."""

import argparse
import os
import re
from collections.abc import Collection, Mapping
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from noniid_lib.errors import RequestError, quote
from noniid_lib.recipe.recipe_file import parse

_PAIR = re.compile(r"\s*([A-Za-z_][\w.-]*)\s*=(.*)", re.DOTALL)
_MARK = re.compile(r"(\w+)=([,\s])")
"""A value that would be lost between the commas, as in decimal=,"""
_NAMED_SOURCES = re.compile(r"\{.*:.*\}$|(.*,)?(train|test|validation)=", re.IGNORECASE)


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def add_options(
    parser: argparse.ArgumentParser, title: str, model: type[BaseModel], skip: Collection[str], required: bool = True
) -> None:
    """Without `required`, the flags only replace values given elsewhere, so the help names no default."""
    group = parser.add_argument_group(title)
    for key, field in model.model_fields.items():
        if key in skip:
            continue
        default = "" if field.is_required() or field.default in (None, False) else f" Default: {field.default}."
        ending = "" if not required else " Required." if field.is_required() else default
        text = f"{field.description or ''}{ending}".lstrip().replace("%", "%%")
        if bool in _forms(field.annotation):
            group.add_argument(flag(key), action=argparse.BooleanOptionalAction, help=text)
        else:
            group.add_argument(flag(key), action="append", metavar=key.rpartition("_")[2].upper(), help=text)


def read_options(arguments: argparse.Namespace, model: type[BaseModel], skip: Collection[str]) -> dict[str, Any]:
    """The keys that were given. Values stay text, for the model to convert."""
    given = {key: getattr(arguments, key, None) for key in model.model_fields if key not in skip}
    return {
        key: value if isinstance(value, bool) else read_value(key, model.model_fields[key], value)
        for key, value in given.items()
        if value is not None
    }


def read_value(key: str, field: FieldInfo, texts: list[str]) -> Any:
    """Lists are written 3,2,1 and mappings test=0.2,validation=0.1; YAML in brackets also serves for both."""
    forms = _forms(field.annotation)
    # A path may well hold brackets, commas and equals signs.
    named = key != "source" or any(_NAMED_SOURCES.match(text) and not os.path.exists(text) for text in texts)
    values: list[Any] = [_read_text(key, text, tuple in forms, dict in forms) if named else text for text in texts]
    if len(values) == 1:
        return values[0]
    if all(isinstance(value, dict) for value in values):
        return _mapping(key, [pair for value in values for pair in value.items()])
    if tuple in forms:
        return [item for value in values for item in (value if isinstance(value, list) else [value])]
    raise RequestError(f"{flag(key)} is given {len(values)} times. Give it once, or use --sweep for several values.")


def _read_text(key: str, text: str, takes_list: bool, takes_mapping: bool) -> Any:
    if not (takes_list or takes_mapping):
        return text
    if text.lstrip().startswith(("[", "{")):
        return parse(os.fsencode(text), flag(key)).value
    if takes_mapping and (mark := _MARK.fullmatch(text)):
        return {mark[1]: mark[2]}
    items = [item.strip() for item in text.split(",")]
    if not (takes_mapping and _PAIR.fullmatch(items[0])):
        return items if takes_list and len(items) > 1 else text
    pairs: list[tuple[str, list[str]]] = []
    for item in items:
        if pair := _PAIR.fullmatch(item):
            pairs.append((pair[1], [pair[2]]))
        else:
            pairs[-1][1].append(item)
    return _mapping(key, [(name, values[0] if len(values) == 1 else values) for name, values in pairs])


def _mapping(key: str, pairs: list[tuple[str, Any]]) -> Mapping[str, Any]:
    mapping: dict[str, Any] = {}
    for name, value in pairs:
        if name in mapping:
            raise RequestError(f"{flag(key)} gives {quote(name)} twice. Keep one.")
        mapping[name] = value
    return mapping


def _forms(annotation: Any) -> set[Any]:
    """The outermost types that an annotation admits. A model is written as a mapping."""
    origin = get_origin(annotation)
    if origin in (tuple, list):
        return {tuple}
    if origin is dict or (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {dict}
    if origin is None:
        return {annotation} if isinstance(annotation, type) else set()
    return set().union(*map(_forms, get_args(annotation)))
