"""The recipes of examples/papers, on labels with the shape of Fashion-MNIST's."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml

import noniid_lib
from noniid_lib.recipe.load import load_recipe
from tests.schemes.tables import skew_of

ROOT = Path(__file__).parents[1]
RECIPES = sorted((ROOT / "examples/papers").glob("*.yaml"))
TABLE = pa.table({"label": np.arange(60_000) % 10})


def matrices(name, seed=0, table=TABLE):
    keys = yaml.safe_load((ROOT / f"examples/papers/{name}.yaml").read_text(encoding="utf-8"))
    del keys["source"], keys["dest"]
    partition = noniid_lib.partition(table, seed=seed, **keys)
    return [partition.matrix(split) for split in partition.splits]


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_each_recipe_loads_places_every_row_and_is_documented(path):
    assert Path(str(load_recipe(path).dest)).name == path.stem
    assert (sum(matrices(path.stem)).sum(axis=0) == 6000).all()
    assert path.name in (ROOT / "docs/papers.md").read_text(encoding="utf-8")


def test_fedavg_gives_a_hundred_devices_two_blocks_of_three_hundred():
    (train,) = matrices("fedavg")
    assert train.sum(axis=1).tolist() == [600] * 100
    assert not (train % 300).any()


def test_fedprox_has_two_classes_a_device_and_sizes_as_uneven_as_the_log_normal_gives():
    train, test = matrices("fedprox")
    device = np.arange(1000)[:, None]
    assert np.count_nonzero(train + test) == 2000
    assert train[device, (device + np.arange(2)) % 10].min() >= 5
    assert test.sum() / 60_000 == pytest.approx(0.1, abs=0.01)
    parts = np.random.default_rng(0).lognormal(0, 2, (50, 10, 200))
    rows = 5 + 5000 * parts / parts.sum(axis=2, keepdims=True)
    sizes = rows[:, :, :100] + np.roll(rows[:, :, 100:], 1, axis=1)
    expected = np.mean([skew_of(np.rint(draw).astype(int).reshape(-1, 1)).size_gini for draw in sizes])
    assert skew_of(train + test).size_gini == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(("name", "devices"), [("niid-bench-dirichlet", 10), ("pfllib", 20)])
def test_capped_recipes_stop_feeding_full_devices(name, devices):
    rows = sum(matrices(name))
    full = rows.cumsum(axis=1) - rows > 60_000 / devices + 10
    assert len(rows) == devices and full.any() and not rows[full].any()


def test_pfllib_tests_on_a_quarter_of_each_device():
    train, test = (matrix.sum(axis=1) for matrix in matrices("pfllib"))
    assert np.abs(test - (train + test) / 4).max() <= 1


def test_pfllib_gives_every_device_forty_rows_of_which_ten_are_for_testing():
    for seed in range(10):
        train, test = (matrix.sum(axis=1) for matrix in matrices("pfllib", seed, TABLE[:6000]))
        assert train.min() >= 30 and test.min() >= 10


def test_niid_bench_skews_classes_or_sizes_alone():
    (classes,), (quantity,) = matrices("niid-bench-classes"), matrices("niid-bench-quantity")
    assert np.diag(classes).all() and ((classes > 0).sum(axis=1) == 2).all()
    assert np.ptp(quantity, axis=1).max() <= 1 and skew_of(quantity).size_gini > 0.3


def test_hsus_alpha_of_one_is_a_tenth_for_each_class():
    (train,) = matrices("hsu")
    assert train.sum(axis=1).tolist() == [600] * 100
    mixes = np.random.default_rng(0).dirichlet([0.1] * 10, 5000)
    assert skew_of(train).hellinger == pytest.approx(skew_of(np.rint(mixes * 600).astype(int)).hellinger, abs=0.02)
