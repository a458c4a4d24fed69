"""Requests that are feasible by construction, so that a refusal is a fault."""

import numpy as np
import polars as pl
import pytest

from noniid_lib import InfeasibleError, partition
from tests.samples import HORIZONTAL_SCHEMES, LABEL_SCHEMES, placed

FREE = {name: LABEL_SCHEMES[name] for name in ("dirichlet", "dirichlet-cap", "dirichlet-mix", "iid")}
RARE = np.concatenate([np.arange(1200) % 4, np.arange(4, 44), np.repeat(np.arange(44, 84), 2)])


@pytest.mark.parametrize("name", ["dirichlet", "dirichlet-mix", "iid", "sorted-blocks", "owner", "feature"])
@pytest.mark.parametrize("keys", [{}, {"server_holdout": 0.3}, {"group_column": "patient", "server_holdout": 0.2}])
def test_every_class_keeps_a_train_row(name, keys):
    row = np.arange(len(RARE))
    frame = pl.DataFrame({"y": RARE, "patient": row // 2, "site": row // 2 % 8, "x": row * 37 % 101})
    for seed in range(4):
        holdout = {"test": 0.3, "validation": 0.2}
        found = partition(frame, "y", scheme=HORIZONTAL_SCHEMES[name], holdout=holdout, seed=seed, **keys)
        assert found.matrix("train").sum(axis=0).min() >= 1
        server = found.matrix("server").sum() if keys else 0
        assert server == pytest.approx(keys.get("server_holdout", 0) * len(RARE), abs=6 if len(keys) > 1 else 0.5)
        assert found.matrix("test").sum() == pytest.approx(0.3 * (len(RARE) - server), rel=0.15)


def test_where_each_group_is_a_class_the_holdout_keeps_its_share():
    frame = pl.DataFrame({"speaker": np.arange(1000) // 5})
    found = partition(frame, "speaker", scheme=LABEL_SCHEMES["dirichlet"], group_column="speaker", holdout=0.2)
    assert found.matrix("test").sum() == pytest.approx(200, abs=30)


@pytest.mark.parametrize("name", FREE)
@pytest.mark.parametrize(("positive", "floor"), [(100, 1), (100, 8), (8, 1)])
def test_a_floor_for_a_rare_class_holds_with_groups(name, positive, floor):
    patient = np.repeat(np.arange(1500), np.random.default_rng(0).integers(1, 8, 1500))
    frame = pl.DataFrame({"patient": patient, "y": patient < positive})
    for seed in range(5):
        scheme = FREE[name] | {"min_per_class": floor}
        found = partition(
            frame, "y", scheme=scheme, group_column="patient", holdout=0.2 if seed % 2 else None, seed=seed
        )
        assert found.matrix("train").min() >= floor
        assert placed(frame, found).select("patient", "device", "split").n_unique() == 1500


@pytest.mark.parametrize("scheme", [*FREE.values(), HORIZONTAL_SCHEMES["feature"]], ids=[*FREE, "feature"])
@pytest.mark.parametrize("holdout", [None, 0.5])
def test_floors_that_only_an_exact_packing_meets_hold_with_groups(scheme, holdout):
    sizes = [9, 1] * (16 if holdout else 8)
    patient = np.repeat(np.arange(len(sizes)), sizes)
    frame = pl.DataFrame({"patient": patient, "y": patient // 2 % 2, "x": np.repeat(sizes, sizes)})
    floors = {"train": 10, "test": 10} if holdout else {"train": 10}
    for seed in range(5):
        found = partition(
            frame, "y", scheme=scheme, group_column="patient", holdout=holdout, min_rows=floors, seed=seed
        )
        assert all(found.matrix(split).sum(axis=1).tolist() == [10] * 8 for split in floors)


@pytest.mark.parametrize("name", ["dirichlet", "dirichlet-mix", "iid", "classes", "qp"])
@pytest.mark.parametrize("labelled", [5, 40, 790])
def test_kept_unlabelled_rows_count_towards_the_floors(name, labelled):
    labels = [row % 5 if row < labelled else None for row in range(800)]
    keys = {"scheme": LABEL_SCHEMES[name], "holdout": 0.1}
    found = partition(labels, min_rows={"train": 90, "test": 10}, **keys)
    assert np.bincount(found.device[found.split == "train"]).tolist() == [90] * 8
    with pytest.raises(InfeasibleError, match="need 808 rows, but there are 800"):
        partition(labels, min_rows={"train": 91, "test": 10}, **keys)
