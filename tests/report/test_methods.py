import pytest

import noniid_lib
from noniid_lib.report.methods import methods
from noniid_lib.schemes.base import BaseScheme
from noniid_lib.schemes.registry import SCHEMES
from tests.report.sample import made
from tests.samples import DIRICHLET, HORIZONTAL_SCHEMES, recipe, sample

QP, CLASSES, OWNER = (HORIZONTAL_SCHEMES[name] for name in ("qp", "classes", "owner"))
VERTICAL = {"kind": "vertical", "devices": 2}


def test_every_scheme_has_its_sentences():
    assert not [kind for kind, scheme in SCHEMES.items() if scheme.describe is BaseScheme.describe]


@pytest.mark.parametrize("name", HORIZONTAL_SCHEMES)
def test_the_paragraph_gives_the_measured_result(name):
    partition = made(HORIZONTAL_SCHEMES[name], seed=5)
    text = methods(partition.summary)
    assert f"1,200 rows in 5 classes (column “y”) among {partition.devices} devices" in text
    assert "seed 5" in text
    assert f"{partition.matrix().sum(axis=1).max():,} train rows" in text
    assert f"Hellinger distance is {partition.summary.splits['train'].hellinger:.3f}" in text


@pytest.mark.parametrize(
    ("scheme", "words"),
    [
        ({**QP, "spread": 2, "target_shares": "random"}, "random target shares, whose distance from even shares was"),
        ({**QP, "min_per_class": 7}, "7 train rows of each class"),
        ({"kind": "qp", "classes_per_device": [1, 2], "copies": 2}, "of 1 or 2 classes was given to 2 devices"),
        ({**DIRICHLET, "cap": True}, "α = 0.1. A device that had reached the mean size"),
        ({"kind": "dirichlet", "devices": 8, "hellinger": 0.6}, "The search found that alpha"),
        ({**DIRICHLET, "kind": "dirichlet-mix", "concentration": "prior"}, "Dir(α·p)"),
        ({**CLASSES, "choice": "rotation", "alpha": 3}, "consecutive ones, in rotation"),
        ({**CLASSES, "choice": "first-fixed"}, "class i for device i and any others at random"),
        ({"kind": "sorted-blocks", "devices": 4, "blocks_per_device": 3}, "3 blocks"),
        ({"kind": "iid", "sizes": [3, 1]}, "in the ratio 3:1"),
        *(
            ({"kind": "iid", "devices": 3, "sizes": law}, "Planned device sizes were")
            for law in ("linear", "square", "exponential", "power", "lognormal", "dirichlet")
        ),
        ({**OWNER, "devices": 3, "packing": "owners"}, "their numbers of owners"),
        ({**OWNER, "sample": 0.5}, "50% of the owners"),
        ({**OWNER, "min_owner_rows": 90}, "fewer than 90 rows"),
        (HORIZONTAL_SCHEMES["feature"], "“x”, blurred by noise to a strength of 0.8"),
        ({**VERTICAL, "label_device": 1}, "The label is held by device 1."),
        ({**VERTICAL, "label_device": "none", "shared_columns": ["id"]}, "hold “id”. The label is held by no device."),
        (VERTICAL, "We partitioned 1,200 rows"),
    ],
)
def test_a_schemes_keys_are_stated(scheme, words):
    assert words in methods(made(scheme).summary)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"where": "id < 1000"}, "1,000 of 1,200 rows"),
        ({"label": "x", "bins": 4}, "4 quantile bins"),
        ({"min_rows": 100}, "was 100 train rows. To meet the floors, we moved"),
        ({"assignment": "multinomial"}, "only on average"),
        ({"holdout": {"test": 0.2, "validation": 0.1}}, "20% for test and 10% for validation"),
        ({"holdout_devices": 0.25}, "2 of the devices out of training"),
        ({"server_holdout": 0.1}, "120 rows for the server"),
        ({"folds": 3}, "3 folds"),
        ({"id_column": "id"}, "identified by “id”"),
        ({"group_column": "patient"}, "same “patient” were kept together"),
    ],
)
def test_a_recipes_keys_are_stated_only_when_set(keys, words):
    assert words in methods(made(**keys).summary)
    assert words not in methods(made().summary)


def test_a_reused_or_extended_plan_is_stated(tmp_path):
    first = noniid_lib.run(recipe(tmp_path, sample(), id_column="id"))
    reused = methods(made(proportions_from=tmp_path / "lake").summary)
    assert "proportions were reused from an earlier partition" in reused
    second = noniid_lib.run(recipe(tmp_path, sample(1300), id_column="id"))
    assert f"earlier version {first.id} kept their places" in methods(second.manifest)
