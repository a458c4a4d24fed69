from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from noniid_lib import DirichletLabelBasedAllocation as Allocation

LABELS = np.repeat(np.arange(4), 101)
ROWS = np.arange(len(LABELS))


@dataclass
class TensorDataset:
    data: object
    targets: object
    transform: str = "kept"


def counts(parts):
    return np.array([np.bincount(np.ravel(part), minlength=4) for part in parts])


@pytest.mark.parametrize(
    ("dataset", "columns"),
    [
        (TensorDataset(ROWS, LABELS[:, None]), lambda part: (part.data, part.targets[:, 0])),
        (TensorDataset({"x": list(ROWS)}, list(LABELS)), lambda part: (part.data["x"], part.targets)),
        ((ROWS[:, None], LABELS), lambda part: (part[0][:, 0], part[1])),
        *(
            (make({"x": ROWS, "label": LABELS}), lambda part: (part["x"], part["label"]))
            for make in (pd.DataFrame, pl.DataFrame, pa.table)
        ),
    ],
)
def test_partitions_have_the_datasets_type_and_hold_every_row_once(dataset, columns):
    parts, proportions = Allocation(7, range(4), beta=1.0).partition_dataset(dataset)
    assert [type(part) for part in parts] == [type(dataset)] * 7
    assert all(part.transform == "kept" for part in parts if isinstance(part, TensorDataset))
    rows, labels = ([np.asarray(column) for column in side] for side in zip(*map(columns, parts), strict=True))
    assert np.array_equal(np.sort(np.concatenate(rows)), ROWS)
    assert np.array_equal(LABELS[np.concatenate(rows)], np.concatenate(labels))
    assert np.abs(counts(labels) - 101 * np.column_stack(list(proportions.values()))).max() < 1
    assert (np.diff(max(labels, key=len)) < 0).any()


def test_labels_may_be_text_in_a_named_column_or_stand_beside_an_array():
    names = np.array(list("abcd"))[LABELS]
    frames, _ = Allocation(3, "abcd", beta=1).partition_dataset(pl.DataFrame({"x": ROWS, "y": names}), label="y")
    arrays, _ = Allocation(3, "abcd", beta=1).partition_dataset(ROWS, label=names)
    assert [frame["x"].to_list() for frame in frames] == [array.tolist() for array in arrays]


def test_the_seed_decides_the_result():
    first, again, other = (
        counts(Allocation(5, range(4), beta=1, seed=s).partition_dataset(LABELS)[0]) for s in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_returned_proportions_give_a_test_set_the_same_skew_and_overrule_the_minimum():
    train, prior = Allocation(5, range(4), beta=0.1).partition_dataset(np.tile(LABELS, 10))
    with pytest.warns(UserWarning, match="min_label_examples is ignored"):
        allocation = Allocation(5, range(4), 50, prior_distribution={k: 3 * v for k, v in prior.items()})
    test, _ = allocation.partition_dataset(LABELS)
    assert np.abs(counts(test) - counts(train) / 10).max() < 1.1


def test_one_labels_indices_are_all_shared_out():
    parts, fewest, shares = Allocation(6, [0], beta=2).partition_label_indices(0, ROWS + 1000)
    assert np.array_equal(np.sort(np.concatenate(parts)), ROWS + 1000)
    assert fewest == min(map(len, parts))
    assert [len(part) for part in parts] == pytest.approx(shares * len(ROWS), abs=1)


def test_draws_are_made_again_until_the_minimum_is_met_or_the_retries_run_out():
    parts, _ = Allocation(5, range(4), 5, beta=1).partition_dataset(LABELS, max_retries=100)
    assert counts(parts).min() >= 5
    with pytest.raises(ValueError, match="Max Retries: 1 reached"):
        Allocation(5, range(4), 5, beta=1).partition_dataset(LABELS, max_retries=1)


def test_without_a_limit_on_retries_a_hopeless_draw_is_repaired():
    with pytest.warns(UserWarning, match=r"Moved \d+ rows"):
        parts, proportions = Allocation(10, [0], 10, beta=0.01).partition_dataset(LABELS[:101], max_retries=None)
    assert sorted(map(len, parts)) == [10] * 9 + [11]
    assert proportions[0] * 101 == pytest.approx([len(part) for part in parts])


@pytest.mark.parametrize(
    ("keys", "dataset", "message"),
    [
        ({}, LABELS, "either beta or prior_distribution"),
        ({"beta": 1, "prior_distribution": {}}, LABELS, "either beta or prior_distribution"),
        ({"beta": 0}, LABELS, "positive"),
        ({"prior_distribution": {0: [1, 1]}}, LABELS, 'only one of .* has "1", "2", "3"'),
        ({"prior_distribution": {0: [1]}}, LABELS, "must be 2 weights"),
        ({"beta": 1, "min_label_examples": 51}, LABELS, "has 101 rows, but 2 partitions need 102"),
        ({"beta": 1}, LABELS + 1, 'unique_labels lacks "4"'),
        ({"beta": 1}, [0, None], "missing"),
        ({"beta": 1}, TensorDataset(ROWS, None), "one label"),
        ({"beta": 1}, (ROWS[1:], LABELS), "one label"),
        ({"beta": 1}, pa.table({"labels": LABELS}), 'Did you mean "labels"'),
    ],
)
def test_bad_requests_are_refused_at_once(keys, dataset, message):
    with pytest.raises(ValueError, match=message):
        Allocation(2, range(4), **keys).partition_dataset(dataset, max_retries=None)


@pytest.mark.extra
def test_hugging_face_datasets_keep_their_features():
    from datasets import Dataset

    dataset = Dataset.from_dict({"label": LABELS}).class_encode_column("label").shuffle(0)
    parts, _ = Allocation(3, range(4), 20, beta=100).partition_dataset(dataset)
    assert all(part.features == dataset.features for part in parts)
    assert counts([part["label"][:] for part in parts]).min() >= 20


@pytest.mark.extra
def test_torch_tensors_stay_tensors():
    import torch

    dataset = TensorDataset(torch.arange(len(LABELS)), torch.tensor(LABELS)[:, None])
    allocation = Allocation(3, dataset.targets.unique(), beta=1)
    parts, proportions = allocation.partition_dataset(dataset)
    assert list(proportions) == [0, 1, 2, 3]
    assert all(torch.equal(dataset.targets[part.data], part.targets) for part in parts)
    assert torch.equal(torch.cat(allocation.partition_label_indices(0, dataset.data)[0]).sort()[0], dataset.data)
