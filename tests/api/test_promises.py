"""What holds for every horizontal scheme."""

import random

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import noniid_lib
from noniid_lib.api.audit import audit
from tests.heterogeneity.tables import KINDS, split, table
from tests.samples import HORIZONTAL_SCHEMES, LABEL_SCHEMES, placed, places, recipe, sample, shards

every_scheme = pytest.mark.parametrize("scheme", HORIZONTAL_SCHEMES.values(), ids=HORIZONTAL_SCHEMES)
EVERY_KEY = {
    "holdout": {"test": 0.2, "validation": 0.1},
    "holdout_devices": 1,
    "server_holdout": 0.1,
    "folds": 3,
    "id_column": "id",
    "min_rows": 5,
}

every_kind = pytest.mark.parametrize("keys", KINDS.values(), ids=KINDS)


@every_scheme
@pytest.mark.parametrize(
    "keys", [{}, EVERY_KEY, {**EVERY_KEY, "group_column": "patient"}], ids=["plain", "all", "groups"]
)
def test_the_files_hold_every_row_once_as_the_manifest_says(tmp_path, scheme, keys):
    frame = sample().with_columns(y=pl.when(pl.col("id") % 17 > 0).then("y"))
    version = noniid_lib.run(recipe(tmp_path, frame, scheme=scheme, **keys))
    written = shards(version)

    assert_frame_equal(written.select(frame.columns).sort("id"), frame)
    recount = written.group_by("split", "device", label="y").agg(rows=pl.len())
    stored = pl.read_parquet(f"{version.location}/counts.parquet")
    assert_frame_equal(recount, stored, check_row_order=False, check_dtypes=False)
    for name, skew in version.manifest.splits.items():
        sizes = written.filter(split=name).group_by("device").len()["len"]
        assert (skew.rows, skew.devices, skew.sizes.least) == (sizes.sum(), len(sizes), sizes.min())
    assert audit(version, against_source=True) == []

    in_memory = placed(frame, noniid_lib.partition(frame, label="y", scheme=scheme, **keys))
    assert places(version)["device"].fill_null(-1).to_list() == in_memory["device"].to_list()
    assert places(version)["split"].to_list() == in_memory["split"].to_list()


@every_scheme
@settings(max_examples=25)
@given(
    rows=st.integers(10, 600),
    seed=st.integers(0, 2**64 - 1),
    train=st.integers(1, 12),
    test=st.integers(0, 4),
    share=st.sampled_from([0.01, 0.25, 0.9]),
    group=st.sampled_from([None, None, "patient"]),
)
def test_floors_hold_or_the_run_is_refused(scheme, rows, seed, train, test, share, group):
    frame = sample(rows, seed=seed % 100)
    assume(frame["y"].n_unique() == 5)
    keys = {"min_rows": {"train": train, "test": test}, "holdout": {"test": share}, "group_column": group}
    try:
        partition = noniid_lib.partition(frame, label="y", scheme=scheme, seed=seed, **keys)
    except noniid_lib.InfeasibleError as error:
        assert any(character.isdigit() for character in str(error))
        if scheme["kind"] in ("dirichlet", "dirichlet-mix", "iid", "feature") and not group:
            assert rows < 8 * (train + test)
        return
    assert (partition.device >= 0).all()
    assert partition.matrix("train").sum(axis=1).min() >= train
    assert partition.matrix("test").sum(axis=1).min() >= test


@pytest.mark.parametrize("name", ["qp", "dirichlet", "dirichlet-mix", "iid", "feature"])
@pytest.mark.parametrize("unlabelled", [0, 240])
def test_sizes_that_the_user_set_hold_exactly(name, unlabelled):
    frame = sample().with_columns(y=pl.when(pl.col("id") % 5 * 240 >= unlabelled).then("y"))
    scheme = {**HORIZONTAL_SCHEMES[name], "sizes": [3, 2, 2, 1, 1, 1, 1, 1]}
    partition = noniid_lib.partition(frame, label="y", scheme=scheme)
    assert np.bincount(partition.device).tolist() == [300, 200, 200, 100, 100, 100, 100, 100]


@every_scheme
def test_the_seed_alone_decides_and_no_global_random_state_is_touched(scheme):
    def devices(seed, noise):
        random.seed(noise)
        np.random.seed(noise)  # noqa: NPY002
        before = random.getstate(), str(np.random.get_state())  # noqa: NPY002
        partition = noniid_lib.partition(sample(), label="y", scheme=scheme, seed=seed, holdout=0.2)
        assert before == (random.getstate(), str(np.random.get_state()))  # noqa: NPY002
        return partition.summary.fingerprint

    assert devices(1, noise=1) == devices(1, noise=2) != devices(2, noise=1)


@every_scheme
def test_rows_in_a_shard_are_not_ordered_by_label(tmp_path, scheme):
    version = noniid_lib.run(recipe(tmp_path, sample(4000), scheme=scheme))
    rising = shards(version).select((pl.col("id").diff().over("device") > 0).mean()).item()
    assert 0.46 < rising < 0.54


@every_scheme
def test_with_ids_the_order_of_rows_and_files_changes_nothing(tmp_path, scheme):
    frame, keys = sample(), {**EVERY_KEY, "scheme": scheme}
    first = noniid_lib.run(recipe(tmp_path / "one", frame, **keys))
    (tmp_path / "parts").mkdir()
    for number, part in enumerate(frame.sample(fraction=1, shuffle=True, seed=1).iter_slices(500)):
        part.write_parquet(tmp_path / "parts" / f"{number}.parquet")
    second = noniid_lib.run({**keys, "source": tmp_path / "parts", "dest": tmp_path / "two", "label": "y"})
    assert_frame_equal(shards(first), shards(second))


@pytest.mark.parametrize("scheme", LABEL_SCHEMES.values(), ids=LABEL_SCHEMES)
def test_the_multinomial_draw_places_every_row(scheme):
    partition = noniid_lib.partition(sample(), label="y", scheme=scheme, assignment="multinomial", holdout=0.2)
    assert (partition.device >= 0).all()


def test_the_multinomial_draw_meets_the_sizes_only_on_average():
    scheme = {"kind": "qp", "classes_per_device": 2, "copies": 2, "sizes": [3, 2, 2, 1, 1, 1]}
    labels = np.repeat([0, 1, 2], 50)
    sizes = np.array(
        [
            np.bincount(noniid_lib.partition(labels, scheme=scheme, assignment="multinomial", seed=seed).device)
            for seed in range(100)
        ]
    )
    assert np.abs(sizes.mean(axis=0) - [45, 30, 30, 15, 15, 15]).max() < 1.5
    assert sizes.std(axis=0).min() > 2


def test_rounding_favours_no_device():
    labels, scheme = np.repeat([0, 1, 2], [11, 7, 5]), {"kind": "iid", "devices": 4}
    tables = [noniid_lib.partition(labels, scheme=scheme, seed=seed).matrix() for seed in range(400)]
    assert np.abs(np.mean(tables, axis=0) - [11 / 4, 7 / 4, 5 / 4]).max() < 0.1


@pytest.mark.parametrize(
    "scheme", [{"kind": "dirichlet"}, {"kind": "dirichlet-mix"}, {"kind": "qp", "classes_per_device": 4}]
)
@pytest.mark.parametrize("keys", [{}, {"holdout": 0.2, "min_rows": 10}])
def test_a_hellinger_distance_that_is_asked_for_is_reached(scheme, keys):
    scheme = {**scheme, "devices": 30, "hellinger": 0.6}
    partition = noniid_lib.partition(sample(6000), label="y", scheme=scheme, **keys)
    assert partition.summary.splits["train"].hellinger == pytest.approx(0.6, abs=0.01)


@every_kind
def test_under_each_kind_of_heterogeneity_the_seed_alone_decides_and_floors_hold(keys):
    frame = table(900)
    keys = {"id_column": "id", "holdout": 0.2, **keys}
    keys["min_rows"] = {"train": 8, "test": 2} if keys["holdout"] else 8
    before = random.getstate(), str(np.random.get_state())  # noqa: NPY002
    found, rows = split(frame, **keys)
    assert before == (random.getstate(), str(np.random.get_state()))  # noqa: NPY002
    assert_frame_equal(split(frame.sample(fraction=1, shuffle=True, seed=0), **keys)[1].sort("id"), rows)
    assert not split(frame, seed=1, **keys)[1].equals(rows)
    assert (found.device >= 0).all() or "subsample" in keys
    for name, floor in {"train": 8, "test": 2 if keys["holdout"] else 0}.items():
        assert np.bincount(rows.filter(split=name)["device"], minlength=found.devices).min() >= floor
