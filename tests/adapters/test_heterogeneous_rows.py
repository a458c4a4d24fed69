import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import noniid_lib
from noniid_lib import FeatureNoise, RequestError
from tests.adapters.lakes import IID, NAMES, pictures, published
from tests.heterogeneity.tables import table

FRAME = table(300)


def test_y_is_the_observed_label_and_no_key_is_in_x(tmp_path):
    frame = FRAME.drop("text", "tags").with_columns(y=pl.format("class {}", "y"))
    keys = {"skew_by": "topic", "within": "site", "time_column": "t", "phases": 2, "relabel": 0.5, "id_column": "id"}
    rows = published(tmp_path, frame.to_arrow(), **keys).rows()
    x, y = rows.to_numpy()
    assert x.tolist() == rows.to_polars().select("x", "patient").to_numpy().tolist()
    assert [f"class {number}" for number in y] == rows.table["y_observed"].to_pylist() != rows.table["y"].to_pylist()
    with pytest.raises(RequestError, match="transform dropped it"):
        noniid_lib.open_shards(tmp_path / "lake").rows(0, transform=lambda t, _: t.drop("y_observed")).to_numpy()


def test_the_columns_that_were_clustered_stay_in_x(tmp_path):
    rows = published(tmp_path, FRAME.select("x").to_arrow(), label=None, skew_by={"clusters": 3, "of": "x"}).rows(0)
    assert rows.table.column_names == ["x", "cluster"]
    assert rows.to_numpy()[0].shape == (100, 1) and rows.to_numpy()[1] is None


@pytest.mark.parametrize(("first", "later", "columns"), [("bc", "abc", "bca"), ([1, 3], [1, 2, 3], range(4))])
def test_lists_are_multi_hot_and_keep_their_columns_in_an_extension(tmp_path, first, later, columns):
    lists = [[], None, [first[0], None, first[0]], [*first], [first[1]]] * 6
    for tags in (lists, lists + [[*later]] * 6):
        source = pa.table({"id": range(len(tags)), "x": range(len(tags)), "y": tags})
        shards = published(tmp_path, source, id_column="id")
    x, y = shards.rows().to_numpy()
    assert shards.version.manifest.parent and y.dtype == np.float32
    wanted = [[-1 if tags[int(at)] is None else name in tags[int(at)] for name in columns] for at in x[:, 0]]
    assert y.tolist() == wanted


@pytest.mark.parametrize("device", [2, None])
def test_a_phase_has_the_noise_that_its_rows_have_anyway(tmp_path, device):
    shards, noise = published(tmp_path, FRAME.select("x", "y").to_arrow(), phases=3), FeatureNoise(1)
    one = shards.rows(device, phase=2, transform=noise).to_polars()
    assert one.height > 30 and one.equals(shards.rows(device, transform=noise).to_polars().filter(phase=2))
    with pytest.raises(RequestError, match="numbered 0 to 2"):
        shards.rows(device, phase=3)


def test_a_phase_may_be_empty_and_needs_phases(tmp_path):
    source, scheme = FRAME.select("x", "y").to_arrow(), {"kind": "classes", "devices": 5, "classes_per_device": 1}
    shards = published(tmp_path, source, scheme, phases={"count": 2, "by": "label"})
    shapes = sorted(shards.rows(0, phase=phase).to_numpy()[0].shape for phase in (0, 1))
    assert shapes == [(0, 1), (len(shards.rows(0)), 1)]
    with pytest.raises(RequestError, match="has no phases"):
        published(tmp_path, source).rows(0, phase=0)


@pytest.mark.extra
def test_hugging_face_and_flower_name_the_observed_classes(tmp_path):
    import datasets

    keys = {"relabel": 0.5, "phases": 2, "skew_by": {"clusters": 2, "of": "id"}, "folds": 2, "holdout_devices": 1}
    shards = published(tmp_path, pictures(), **keys)
    partitioner = noniid_lib.FlowerPartitioner("y", scheme=IID, **keys)
    partitioner.dataset = datasets.Dataset(pictures())
    for device in range(3):
        ours, flowers = shards.rows(device).to_huggingface(), partitioner.load_partition(device)
        assert ours.features["y_observed"].names == flowers.features["y_observed"].names == NAMES
        assert ours.remove_columns("image").to_dict() == flowers.remove_columns("image").to_dict()


@pytest.mark.extra
def test_lists_feed_torch_and_cross_validation(tmp_path):
    from sklearn.model_selection import cross_val_score
    from sklearn.tree import DecisionTreeClassifier
    from torch.utils.data import DataLoader

    rows = published(tmp_path, FRAME.select("y", "tags").to_arrow(), label="tags", phases=2).rows(phase=1)
    assert next(iter(DataLoader(rows.to_torch(), batch_size=7)))[1].shape == (7, 3)
    scores = cross_val_score(DecisionTreeClassifier(), *rows.to_numpy(), cv=noniid_lib.DeviceKFold(rows.device, 3))
    assert len(scores) == 3 and scores.min() > 0.3
