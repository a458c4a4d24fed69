"""Without floors, each scheme has the statistics of its counterpart in Flower Datasets."""

import numpy as np
import pytest

from noniid_lib.schemes.classes import Classes
from noniid_lib.schemes.dirichlet import Dirichlet
from noniid_lib.schemes.dirichlet_mix import DirichletMix
from noniid_lib.schemes.iid import Iid
from noniid_lib.schemes.own_table import CountTable
from noniid_lib.schemes.sorted_blocks import SortedBlocks
from tests.schemes.tables import matrix_of, skew_of

pytestmark = pytest.mark.extra

DEVICES, CLASSES, EACH, SEEDS = 20, 5, 600, 25


def flower_matrix(name, **keys):
    from datasets import Dataset
    from flwr_datasets import partitioner

    theirs = getattr(partitioner, f"{name}Partitioner")(**keys)
    theirs.dataset = Dataset.from_dict({"y": np.repeat(np.arange(CLASSES), EACH)})
    shards = (theirs.load_partition(device).with_format("arrow")[:]["y"] for device in range(DEVICES))
    return np.array([np.bincount(shard.to_numpy(), minlength=CLASSES) for shard in shards])


def figures(matrix):
    skew = skew_of(matrix)
    return skew.hellinger, skew.total_variation, skew.size_gini


def pathological(ours, theirs):
    keys = {"num_classes_per_partition": 2, "class_assignment_mode": theirs}
    return Classes(devices=DEVICES, classes_per_device=2, choice=ours), "Pathological", keys


@pytest.mark.parametrize(
    ("scheme", "name", "keys"),
    [
        (Dirichlet(devices=DEVICES, alpha=0.5), "Dirichlet", {"alpha": 0.5, "min_partition_size": 0}),
        (
            Dirichlet(devices=DEVICES, alpha=0.5, cap=True),
            "Dirichlet",
            {"alpha": 0.5, "min_partition_size": 0, "self_balancing": True},
        ),
        (DirichletMix(devices=DEVICES, alpha=0.5), "InnerDirichlet", {"alpha": 0.5}),
        pathological("random", "random"),
        pathological("rotation", "deterministic"),
        pathological("first-fixed", "first-deterministic"),
        (SortedBlocks(devices=DEVICES), "Shard", {"num_shards_per_partition": 2}),
    ],
)
def test_mean_skew_agrees(scheme, name, keys):
    devices = {"partition_sizes": [150] * DEVICES} if name == "InnerDirichlet" else {"num_partitions": DEVICES}
    ours = np.array([figures(matrix_of(scheme, [EACH] * CLASSES, seed, min_rows=0)) for seed in range(SEEDS)])
    theirs = np.array(
        [figures(flower_matrix(name, partition_by="y", seed=seed, **devices, **keys)) for seed in range(SEEDS)]
    )
    error = np.sqrt((ours.var(axis=0) + theirs.var(axis=0)) / SEEDS)
    assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 3 * error + 0.005).all()


@pytest.mark.parametrize(("law", "name"), [(None, "Iid"), ("linear", "Linear"), ("square", "Square")])
def test_sizes_agree_but_for_the_remainder_that_flower_gives_the_last_device(law, name):
    ours = matrix_of(Iid(devices=DEVICES, sizes=law), [EACH] * CLASSES).sum(axis=1)
    assert np.abs(ours - flower_matrix(name, num_partitions=DEVICES).sum(axis=1))[:-1].max() <= 1


def test_a_table_gives_what_the_distribution_partitioner_does():
    weights = np.tile([10, 20, 30, 40, 50, 100, 150, 200], (CLASSES, 1))
    theirs = flower_matrix(
        "Distribution",
        distribution_array=weights,
        num_partitions=DEVICES,
        num_unique_labels_per_partition=2,
        partition_by="y",
        preassigned_num_samples_per_label=0,
    )
    proportions = np.zeros((CLASSES, DEVICES))
    proportions[(np.arange(DEVICES) - np.arange(CLASSES)[:, None] + 1) % CLASSES < 2] = weights.ravel()
    assert np.abs(matrix_of(CountTable(proportions=proportions.T), [EACH] * CLASSES) - theirs).max() <= 1
