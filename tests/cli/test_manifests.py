"""Every command that reads a version, on manifests that were edited at random."""

import json
import random
from pathlib import Path

import pytest

from noniid_lib import run
from noniid_lib.cli.main import main
from tests.samples import recipe, sample

VALUES = [None, 0, 1, -1, 2**40, 0.5, "", "..", "/etc", "train", "id", [], ["x"], [[]], {}, {"train": 1}, True]


def spots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from spots(value[key])


@pytest.mark.parametrize("cases", [25, pytest.param(120, marks=pytest.mark.extra)])
def test_an_edited_manifest_is_served_or_refused(tmp_path, capsys, cases):
    keys = {"id_column": "id", "holdout": 0.2, "columns": ["id", "y"], "scheme": {"kind": "iid", "devices": 2}}
    folder = run(recipe(tmp_path, sample(60), **keys)).location.url
    path, rng, codes = Path(folder, "manifest.json"), random.Random(0), set()
    text, lake = path.read_text(), str(tmp_path / "lake")
    for case in range(cases):
        manifest = json.loads(text)
        holder, key = rng.choice(list(spots(manifest)))
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = rng.choice(VALUES)
        path.write_text(json.dumps(manifest))
        again = ["partition", "iid", f"{tmp_path}/source.parquet", "--devices", "2", "--label", "y", "--dry-run"]
        for words in (
            ["show", lake],
            ["versions", lake],
            ["verify", lake, "--source"],
            ["diff", lake, lake],
            ["replay", lake, f"{tmp_path}/copy{case}"],
            [*again[:3], f"{tmp_path}/other", *again[3:], "--proportions-from", lake],
            [*again[:3], lake, *again[3:], "--id-column", "id", "--holdout", "0.2", "--extend"],
        ):
            codes.add(main(words))
            capsys.readouterr()
    assert {0, 2} <= codes
