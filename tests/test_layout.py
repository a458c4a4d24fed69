"""What keeps the code easy to find one's way in. lint-imports checks the layers."""

import ast
import re
from collections import Counter

import noniid_lib
from noniid_lib.schemes.registry import SCHEMES
from tests.samples import CHECKOUT

FILES = [path for root in ("noniid_lib", "flows", "tasks") for path in (CHECKOUT / root).rglob("*.py")]


def repeated(names):
    return [name for name, times in Counter(names).items() if times > 1]


def test_no_two_modules_or_types_share_a_name():
    assert repeated(path.parent.name if path.stem == "__init__" else path.stem for path in FILES) == []
    nodes = (node for path in FILES for node in ast.parse(path.read_text()).body)
    assert repeated(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef)) == []


def test_nothing_outside_schemes_asks_which_scheme_it_has():
    classes = "|".join([*(scheme.__name__ for scheme in SCHEMES.values()), "LabelScheme", "RowScheme"])
    asking = re.compile(rf"isinstance\([^)]*\b({classes})\b|scheme\.kind (==|!=|in|not in) ")
    assert [path.name for path in FILES if path.parent.name != "schemes" and asking.search(path.read_text())] == []


def test_type_checkers_see_every_exported_name():
    imported = re.findall(r"import (\w+) as \1", (CHECKOUT / "noniid_lib/__init__.py").read_text())
    assert sorted(imported) == noniid_lib.__all__
