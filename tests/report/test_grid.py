import numpy as np
import polars as pl

import noniid_lib
from noniid_lib.report.grid import clip, make_grid
from tests.report.sample import made
from tests.samples import DIRICHLET


def grid_of(partition, room, split="train", **options):
    return make_grid(partition.summary, partition.outcome.counts[split], split, room, **options)


def test_a_small_table_is_shown_whole_and_in_order():
    partition = made()
    grid = grid_of(partition, (20, 20))
    assert np.array_equal(grid.values, partition.matrix())
    assert grid.device_names == list("01234567")


def test_many_devices_are_sampled_with_their_true_counts_in_order_of_largest_class():
    partition = made({"kind": "dirichlet", "devices": 100, "alpha": 0.1})
    grid = grid_of(partition, (25, 20))
    assert len({*grid.devices}) == 25
    assert np.array_equal(grid.values, partition.matrix()[grid.devices])
    clear = (grid.values == grid.values.max(axis=1, keepdims=True)).sum(axis=1) == 1
    largest = grid.values[clear].argmax(axis=1).tolist()
    assert largest == sorted(largest)
    assert {*largest} == {*range(5)}
    assert grid.device_caption.startswith("25 of 100 devices")
    assert grid_of(partition, (100, 20), order="device").devices.tolist() == [*range(100)]


def test_runs_of_classes_are_added_up_apart_from_unlabelled_rows():
    partition = noniid_lib.partition(pl.DataFrame({"y": [0, 1, 2, 3, 4, None] * 50}), "y", scheme=DIRICHLET)
    grid = grid_of(partition, (20, 3))
    assert grid.names == ["0 – 1", "2 – 3", "4", "no label"]
    assert grid.values.sum(axis=0).tolist() == [100, 100, 50, 50]


def test_a_split_shows_only_the_devices_that_hold_it():
    partition = made(holdout_devices=2, server_holdout=100)
    train, unseen = (grid_of(partition, (20, 20), split).devices for split in ("train", "unseen"))
    assert len(unseen) == 2
    assert sorted([*train, *unseen]) == [*range(8)]
    assert grid_of(partition, (20, 20), "server").device_names == ["server"]


def test_a_vertical_partition_shows_who_holds_each_column():
    partition = made({"kind": "vertical", "devices": 3, "columns_per_device": 2})
    grid = grid_of(partition, (20, 20))
    held = [{name for name, cell in zip(grid.names, row, strict=True) if cell} for row in grid.values]
    assert held == [{*columns} for columns in partition.summary.device_columns]


def test_clipped_names_keep_their_ends():
    assert clip("a long name, number 1", 10) == "a long…r 1"
