"""(x, y) and PyTorch's datasets, in memory."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from noniid_lib import RequestError, open_shards, partition

SCHEME = {"kind": "dirichlet", "devices": 3, "alpha": 1}
Y = np.arange(24) % 3
NUMBERS = np.random.default_rng(0).normal(size=(24, 2, 3, 4))


@pytest.mark.parametrize(
    "x",
    [NUMBERS, NUMBERS.astype(">f4").transpose(0, 3, 1, 2), NUMBERS[:, 0] > 0, list(NUMBERS), NUMBERS[:, 0].tolist()],
    ids=["plain", "strided", "boolean", "arrays", "lists"],
)
def test_x_comes_back_in_its_shape_beside_its_label(x, tmp_path):
    split = partition(x, Y, scheme=SCHEME)
    assert np.array_equal(split.device, partition(Y, scheme=SCHEME).device)
    split.publish(tmp_path)
    got_x, got_y = open_shards(tmp_path).rows(1).to_numpy()
    assert np.array_equal(got_x, np.asarray(x)[split.indices(1)])
    assert np.array_equal(got_y, Y[split.indices(1)])


def test_a_dictionary_of_pairs_names_splits_and_a_table_keeps_its_columns(tmp_path):
    frame = pd.DataFrame({"a": np.arange(24.0), "b": 1.0}, index=np.arange(24)[::-1])
    split = partition({"train": (frame, pd.Series(Y)), "test": (frame[:12], Y[:12])}, "kind", scheme=SCHEME)
    split.publish(tmp_path)
    table = open_shards(tmp_path).rows(0, "test").table
    assert table.column_names == ["a", "b", "kind"]
    assert table["kind"].to_pylist() == [a % 3 for a in table["a"].to_pylist()]
    assert table["a"].to_pylist() == split.indices(0, "test").tolist()


@pytest.mark.parametrize("x", [[f"text {i}" for i in range(24)], [list(range(i)) for i in range(24)]])
def test_text_and_uneven_rows_are_kept(x, tmp_path):
    split = partition((x, list(Y)), scheme=SCHEME)
    split.publish(tmp_path)
    assert open_shards(tmp_path).rows(2).table["x"].to_pylist() == [x[i] for i in split.indices(2)]


def test_another_x_is_another_version(tmp_path):
    ids = [partition(x, Y, scheme=SCHEME).publish(tmp_path).id for x in (NUMBERS, NUMBERS.copy(), NUMBERS + 1)]
    assert ids[0] == ids[1] != ids[2]


def test_a_tuple_of_two_labels_is_no_pair():
    assert len(partition(("cat", "dog"), scheme={"kind": "iid", "devices": 2}).device) == 2


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (NUMBERS[:5], Y, "x has 5 rows, but y has 24"),
        (NUMBERS, np.eye(3)[Y], "argmax"),
        ({"train": NUMBERS}, Y, "each split its own labels"),
        (scipy.sparse.eye(24), Y, "dense array"),
        (pd.DataFrame({"label": Y}), Y, "another name"),
    ],
)
def test_a_bad_pair_is_refused(x, y, message):
    with pytest.raises(RequestError, match=message):
        partition(x, y, scheme=SCHEME)


class Pictures:
    targets = Y.tolist()

    def __len__(self):
        return 24

    def __getitem__(self, at):
        raise AssertionError("a sample was loaded")


def test_only_a_datasets_targets_are_read():
    assert np.array_equal(partition(Pictures(), scheme=SCHEME).device, partition(Y, scheme=SCHEME).device)


@pytest.mark.extra
def test_torch_tensors_and_datasets(tmp_path):
    import torch
    from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

    x, y = torch.tensor(NUMBERS, dtype=torch.bfloat16, requires_grad=True), torch.tensor(Y)
    split = partition(TensorDataset(x, y), scheme=SCHEME)
    split.publish(tmp_path)
    sample, label = open_shards(tmp_path).rows(0).to_torch()[0]
    assert torch.equal(sample, x[split.indices(0)[0]].float())
    assert label == y[split.indices(0)[0]]
    chosen = [0, 3, 6, 1, 4, 2, 24, 27]
    assert partition(Subset(ConcatDataset([Pictures()] * 2), chosen), scheme=SCHEME).matrix().sum(0).tolist() == [
        5,
        2,
        1,
    ]
    with pytest.raises(RequestError, match="no `targets`"):
        partition(Dataset(), scheme=SCHEME)
